"""How many complete sets of a multi-component workload fit, and where their pods go."""

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Part
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.member.sources import fits
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import Unit
from moorage.estimate.room.debits import compose
from moorage.estimate.room.picking import choose
from moorage.estimate.room.sets.packing import best_sets, first_fit_sets
from moorage.estimate.rules.table import node_fit, rules_for

# Sets whose pods have rules about peers are tried one by one, and only one is ever placed.
MOST_SETS_TRIED = 16


def count_sets(room: FreeRoom, unit: Unit, most: int) -> int:
    most = min(most, MAX_COUNT, room.source.most(room.held.get(SUMMARY, {}), size_of(unit), True))
    if (eligible := _eligible(room, unit)) is None:
        return _try_sets(room.fork(), unit, min(most, MOST_SETS_TRIED))
    if room.source.knows_nodes and _fit_part_by_part(room, unit, eligible, most):
        return most
    return int(_packed(room, unit, eligible, most)[0].sum()) // unit[0][1]


def is_tried_set_by_set(room: FreeRoom, unit: Unit) -> bool:
    return _eligible(room, unit) is None


def sets_at_most(room: FreeRoom, unit: Unit) -> int:
    """A quick bound on `count_sets`: each part alone, and what is free on the nodes of any."""
    alone = [room.fits(pod.size) for pod, _ in unit]
    if room.source.knows_nodes:
        masks = [room.nodes.eligible(pod.selection) for pod, _ in unit]
        alone = [n if mask is None else n * mask for n, mask in zip(alone, masks, strict=True)]
    most = min(int(n.sum()) // pods for n, (_, pods) in zip(alone, unit, strict=True))
    if not most:
        return 0
    free = np.maximum(room.free, 0).astype(float) @ np.any(alone, axis=0)
    # Rounding must never take the bound below the truth.
    size = room.source.counted(size_of(unit))
    shares = (free[room.nodes.rows[r]] / value * (1 + 1e-9) for r, value in size.items())
    return min(most, int(min(shares)))


def size_of(unit: Unit) -> Amounts:
    size: Amounts = {}
    for pod, pods in unit:
        add_to(size, pod.size, pods)
    return size


def place_one_set(room: FreeRoom, unit: Unit) -> list[dict[str, int]] | None:
    """Each part's pods by account, for a set that fits only when it is packed with care."""
    if not room.source.knows_nodes:
        return [{SUMMARY: pods} for _, pods in unit] if count_sets(room, unit, 1) else None
    eligible = _eligible(room, unit)
    if eligible is None or not (placed := _packed(room, unit, eligible, 1)).any():
        return None
    accounts = room.nodes.accounts
    return [{accounts[i]: int(row[i]) for i in np.flatnonzero(row)} for row in placed]


def _eligible(room: FreeRoom, unit: Unit) -> BoolArray | None:
    """Parts by nodes, or `None` if the pods share more than resources and so cannot be packed."""
    if room.source.knows_nodes and any(pod.has_rules or rules_for(pod, "takes") for pod, _ in unit):
        return None
    found = [node_fit(room, pod) for pod, _ in unit]
    for fit in found:
        capped = any(not cap.closes and (cap.most <= fit.caps).any() for cap in fit.applied)
        if capped or fit.domains or fit.ceiling:
            return None
    return np.array([fit.caps > 0 for fit in found])


def _fit_part_by_part(room: FreeRoom, unit: Unit, eligible: BoolArray, sets: int) -> bool:
    """Where a quota allows far fewer sets than the nodes, a careless packing will do."""
    free = room.free.copy()
    for (pod, each), allowed in zip(unit, eligible, strict=True):
        room_for = fits(room.nodes.rows, free, pod.size) * allowed
        if room_for.sum() < sets * each:
            return False
        placed = np.clip(sets * each - (room_for.cumsum() - room_for), 0, room_for)
        free -= room.nodes.matrix([pod.size]) * placed
    return True


def _packed(room: FreeRoom, unit: Unit, eligible: BoolArray, most: int) -> IntArray:
    """Parts by nodes: a packing of whole sets. Without real nodes it is Karmada's first fit."""
    sizes = room.nodes.matrix([pod.size for pod, _ in unit]).T
    counts = np.array([pods for _, pods in unit], np.int64)
    pack = best_sets if room.source.knows_nodes else first_fit_sets
    return pack(room.free, sizes, counts, eligible, most)


def _try_sets(room: FreeRoom, unit: Unit, most: int) -> int:
    for sets in range(most):
        for index, (pod, pods) in enumerate(unit):
            part = Part(pod.shape, pod.size, pods, choose(room, pod, pods), 0)
            if part.pods < pods:
                return sets
            room.set_hold(f"/{sets}/{index}", compose(room.facts, "", [part]))
    return most
