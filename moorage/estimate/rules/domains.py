"""Rules under which a pod's own copies close nodes to it, and how many copies they let in.

Topology spread is such a rule, and so is anti-affinity to itself. With several of them the count
can depend on the order in which kube-scheduler fills the nodes. The counts here hold for any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from moorage.estimate.member.nodes import BoolArray, IntArray

# Counting under two rules takes time by the pod, and no workload needs to know of more.
_PLENTY = 10_000


@dataclass(frozen=True, slots=True)
class DomainRule:
    """A domain takes a pod while it has fewer than the floor plus `skew`."""

    kind: str
    key: str
    reason: str
    codes: IntArray
    """Each node's domain."""
    pods: IntArray
    """Each domain's pods."""
    skew: int
    levelled: BoolArray | None
    """The domains whose fewest pods make the floor. With `None` the floor stays at 0."""

    def floor(self, added: IntArray | int = 0) -> int:
        return 0 if self.levelled is None else int((self.pods + added)[self.levelled].min())

    def allowance(self, floor: int) -> IntArray:
        return np.maximum(floor + self.skew - self.pods, 0)

    def open_nodes(self) -> BoolArray:
        return (self.allowance(self.floor()) > 0)[self.codes]

    def by_domain(self, by_node: IntArray) -> IntArray:
        return sum_by(self.codes, by_node, len(self.pods))


def sum_by(codes: IntArray, values: IntArray, length: int) -> IntArray:
    return np.bincount(codes, values, length).astype(np.int64)


def sure_count(caps: IntArray, rules: Sequence[DomainRule]) -> int:
    """How many pods get in, if each node takes at most its cap."""
    if not rules or not caps.any():
        return int(caps.sum())
    if len(rules) == 1:
        return int(_taken(rules[0], rules[0].by_domain(caps)).sum())
    if len(rules) == 2:
        for fine, coarse in permutations(rules):
            if (parents := _parents(fine, coarse, caps > 0)) is not None:
                return _nested(fine, coarse, parents, caps)
    return _crossing(caps, rules)


def _taken(rule: DomainRule, room: IntArray) -> IntArray:
    """Pods by domain. They come until the lowest domain is full, which fixes the floor."""
    return np.minimum(room, rule.allowance(rule.floor(room)))


def _parents(fine: DomainRule, coarse: DomainRule, usable: BoolArray) -> IntArray | None:
    """The coarse domain that each fine one lies in, unless one lies in several."""
    parents = np.zeros(len(fine.pods), np.int64)
    parents[fine.codes[usable]] = coarse.codes[usable]
    return parents if (parents[fine.codes] == coarse.codes)[usable].all() else None


def _nested(fine: DomainRule, coarse: DomainRule, parents: IntArray, caps: IntArray) -> int:
    """Raise the fine floor until some order of arrival could leave it where it is."""
    room = fine.by_domain(caps)
    floor, highest = fine.floor(), fine.floor(room)
    while True:
        each = np.minimum(room, fine.allowance(floor))
        offered = sum_by(parents, each, len(coarse.pods))
        allowed = coarse.allowance(coarse.floor(offered))
        total = int(np.minimum(offered, allowed).sum())
        if fine.levelled is None or floor >= highest or total >= _PLENTY:
            return total
        # A domain stays at the floor if its neighbours can use up their parent's allowance.
        forgone = each - (floor - fine.pods)
        left_behind = offered[parents] - forgone >= allowed[parents]
        if (left_behind & fine.levelled & (fine.pods <= floor)).any():
            return total
        floor += 1


def _crossing(caps: IntArray, rules: Sequence[DomainRule]) -> int:
    """One arrangement under today's floors. A pod placed otherwise shuts out one of it per rule."""
    left = [rule.allowance(rule.floor()).tolist() for rule in rules]
    usable = np.flatnonzero(caps)
    domains = zip(*(rule.codes[usable].tolist() for rule in rules), strict=True)
    total = 0
    for cap, codes in zip(caps[usable].tolist(), domains, strict=True):
        pairs = list(zip(left, codes, strict=True))
        pods = min(cap, *(allowance[code] for allowance, code in pairs))
        for allowance, code in pairs:
            allowance[code] -= pods
        total += pods
    return -(-total // len(rules))
