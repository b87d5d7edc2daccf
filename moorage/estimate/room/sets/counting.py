"""How many complete sets of a multi-component workload fit, and where their pods go."""

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to, less
from moorage.estimate.member.debits import compose
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Part
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import Unit
from moorage.estimate.room.node_fit import NodeFit, scarcest
from moorage.estimate.room.picking import choose
from moorage.estimate.room.sets.packing import best_sets, first_fit_sets

# Sets whose pods have rules about peers are tried one by one, and only one is ever placed.
_MOST_SETS_TRIED = 16


def count_sets(space: FreeRoom, unit: Unit) -> int:
    most = MAX_COUNT
    if space.layout.summary:
        most, _ = summary_bound(space, unit)
        if not space.layout.graded:
            return most
    elif any(pod.has_rules for pod, _ in unit):
        return _try_sets(space.fork(), unit)
    return int(packed(space, unit, most)[0].sum()) // unit[0][1]


def summary_bound(space: FreeRoom, unit: Unit) -> tuple[int, str]:
    """How many sets the summary's totals allow, and the resource that stops the next."""
    size: Amounts = {}
    for pod, pods in unit:
        add_to(size, pod.size, pods)
    bound = scarcest(space.account_free(SUMMARY), size)
    if (summary := space.layout.summary) and summary.grades:
        return min(bound, scarcest(less(summary.spare, space.held.get(SUMMARY, {})), size))
    return bound


def packed(space: FreeRoom, unit: Unit, most: int) -> IntArray:
    """Parts by nodes: a packing of whole sets. Pods' rules about each other play no part."""
    eligible = np.array([NodeFit(space, pod).caps > 0 for pod, _ in unit])
    sizes = space.nodes.matrix([pod.size for pod, _ in unit]).T
    counts = np.array([pods for _, pods in unit], np.int64)
    pack = first_fit_sets if space.layout.graded else best_sets
    return pack(space.free, sizes, counts, eligible, most)


def place_one_set(space: FreeRoom, unit: Unit) -> list[dict[str, int]] | None:
    """Each part's pods by account, for a set that fits only when it is packed with care."""
    if space.layout.summary:
        return [{SUMMARY: pods} for _, pods in unit] if count_sets(space, unit) else None
    if any(pod.has_rules for pod, _ in unit) or not (placed := packed(space, unit, 1)).any():
        return None
    accounts = space.nodes.accounts
    return [{accounts[i]: int(row[i]) for i in np.flatnonzero(row)} for row in placed]


def _try_sets(space: FreeRoom, unit: Unit) -> int:
    for sets in range(_MOST_SETS_TRIED):
        for index, (pod, pods) in enumerate(unit):
            part = Part(pod.shape, pod.size, pods, choose(space, pod, pods), 0)
            if part.pods < pods:
                return sets
            space.set_hold(f"/{sets}/{index}", compose(space.inventory, "", [part]))
    return _MOST_SETS_TRIED
