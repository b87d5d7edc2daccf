"""Held pods that have lost their place, because the member's scheduler picks the real nodes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from moorage.estimate.facts import less
from moorage.estimate.holds.kept_room import reserve
from moorage.estimate.holds.stranded import owed, withhold
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold, Part
from moorage.estimate.member.sources import is_node
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.room.debits import compose, released, with_more
from moorage.estimate.room.patterns import is_alone
from moorage.estimate.room.picking import choose
from moorage.estimate.rules.table import admit


def troubled(room: FreeRoom) -> list[str]:
    """The bindings with pods held on a node that is overdrawn, gone or closed to them."""
    accounts = {account for account, held in room.held.items() if held and _gone(room, account)}
    if room.source.knows_nodes and room.free.min(initial=0) < 0:
        overdrawn = np.flatnonzero((room.free < 0).any(axis=0)).tolist()
        accounts.update(room.nodes.accounts[column] for column in overdrawn)
    bindings = set(room.totals.stranded)
    if accounts:
        bindings.update(b for b, h in room.holds().items() if not accounts.isdisjoint(h.debits))
    return sorted(bindings)


def displaced_pods(room: FreeRoom, hold: Hold, part: Part) -> dict[str, int]:
    """The part's pods that must go from each account."""
    leaving = {}
    for account, pods in part.spots.items():
        if account in hold.stranded or _gone(room, account):
            leaving[account] = pods
        elif account != SUMMARY:
            free = room.account_free(account)
            if (excess := max(-(free.get(r, 0) // value) for r, value in part.size.items())) > 0:
                leaving[account] = min(pods, excess)
    return leaving


def rehouse(room: FreeRoom, bindings: Iterable[str]) -> None:
    """Move these bindings' displaced pods to nodes where they fit. The others stay."""
    no_room: set[str] = set()
    for binding in bindings:
        for index in range(len(hold.parts) if (hold := room.hold(binding)) else 0):
            _move(room, binding, index, no_room)


def make_up_for_displaced(room: FreeRoom) -> None:
    """Take from the rest of the member what its displaced pods will need.

    The holds themselves stay as they are: only `settle` moves them.
    """
    bindings = troubled(whole := room.with_pools())
    if not bindings:
        return
    scratch = whole.fork()
    rehouse(scratch, bindings)
    debt, homeless = owed(scratch), Counter[str]()
    for binding in bindings:
        old, new = room.hold(binding), scratch.hold(binding)
        if old and new:
            if new is not old:
                arrivals = list(map(_arrivals, old.parts, new.parts))
                room.set_hold(f"/moved/{binding}", compose(room.facts, "", arrivals))
            for index, part in enumerate(new.parts):
                homeless[part.shape] += sum(_lift(scratch, binding, index).values())
    for shape, pods in sorted(homeless.items()):
        if pods and isinstance(pod := admit(room.facts, shape), AdmittedPod):
            room.set_hold(f"/homeless/{shape}", kept := reserve(room, pod, pods, on_quotas=False))
            for amounts in kept.debits.values() if kept else ():
                debt = less(debt, amounts)
    if room.source.knows_nodes:
        room.set_hold("/owed", withhold(room, debt))


def with_part(room: FreeRoom, hold: Hold, index: int, part: Part) -> Hold | None:
    parts = [*hold.parts[:index], part, *hold.parts[index + 1 :]]
    return compose(room.facts, hold.owner, parts, hold.replacing, hold.stranded)


def _move(room: FreeRoom, binding: str, index: int, no_room: set[str]) -> None:
    hold = room.hold(binding)
    if hold is None or (part := hold.parts[index]).shape in no_room:
        return
    pod = admit(room.facts, part.shape)
    if not isinstance(pod, AdmittedPod) or not (leaving := _lift(room, binding, index)):
        return
    wanted = sum(leaving.values())
    spots = choose(room, pod, wanted)
    moved = sum(spots.values())
    if moved < wanted and not pod.has_rules and is_alone(room, pod):
        no_room.add(part.shape)
    if moved:
        part = with_more(released(part, part.pods - moved, leaving.items()), spots)
        part = part._replace(uncharged=hold.parts[index].uncharged)
    room.set_hold(binding, with_part(room, hold, index, part) if moved else hold)


def _lift(room: FreeRoom, binding: str, index: int) -> dict[str, int]:
    """Take one part's displaced pods out of the room, and say where they were."""
    hold = room.hold(binding)
    if hold is None:
        return {}
    part = hold.parts[index]
    if leaving := displaced_pods(room, hold, part):
        staying = released(part, part.pods - sum(leaving.values()), leaving.items())
        room.set_hold(binding, with_part(room, hold, index, staying))
    return leaving


def _arrivals(old: Part, new: Part) -> Part:
    spots = {account: pods for account, pods in less(new.spots, old.spots).items() if pods > 0}
    return new._replace(spots=spots, uncharged=0)


def _gone(room: FreeRoom, account: str) -> bool:
    return is_node(account) and not room.source.has(account)
