"""Keeps a member charged for held pods that fit on none of its nodes.

Smaller pods that land on a held node leave their own holds' nodes free. That room is too broken up
for the pod that they displaced, yet it is all that the member has for it.
"""

import numpy as np

from moorage.api.quantity import Amounts
from moorage.estimate.facts import POOL, Debits, add_to, merge
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.sources import is_node


def owed(room: FreeRoom) -> Amounts:
    """What is held beyond what its nodes have, or on nodes that are gone."""
    overdrafts = (-sum(row[row < 0].tolist()) for row in room.free)
    total = {r: n for r, n in zip(room.nodes.resources, overdrafts, strict=True) if n}
    for account, held in room.held.items():
        if is_node(account) and not account.startswith(POOL):
            add_to(total, held)
    return total


def withhold(room: FreeRoom, debt: Amounts) -> Hold | None:
    """As much as is owed, from the emptiest nodes. It is never stored."""
    debits: Debits = {}
    for resource in debt.keys() & room.nodes.rows.keys():
        free, left = room.free[room.nodes.rows[resource]], debt[resource]
        for column in np.argsort(-free, kind="stable"):
            if (taken := min(left, int(free[column]))) <= 0:
                break
            merge(debits, {room.nodes.accounts[column]: {resource: taken}})
            left -= taken
    return Hold("", debits, []) if debits else None
