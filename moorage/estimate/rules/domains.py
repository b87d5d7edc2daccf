"""Rules under which a pod's own copies close nodes to it, and how many copies they let in.

Topology spread is such a rule, and so is anti-affinity to itself. With several of them the count
can depend on the order in which kube-scheduler fills the nodes. The counts here hold for any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from math import prod

import numpy as np

from moorage.estimate.member.nodes import BoolArray, IntArray

# Counting under two rules takes time by the pod, and no workload needs to know of more.
_PLENTY = 10_000
# Work on crossing domains is bounded by counting, so the answer never depends on a clock.
_MOST_CROSSINGS = 64
_MOST_CELLS = 200_000
_MOST_PODS_SEARCHED = 256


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
    bounds = (_arranged, _until_full, _unhindered, _node_by_node, _searched)
    return max(bound(caps, rules) for bound in bounds)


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


def _arranged(caps: IntArray, rules: Sequence[DomainRule]) -> int:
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


def _crossings(caps: IntArray, rules: Sequence[DomainRule]) -> tuple[IntArray, IntArray]:
    """Nodes that share every domain are as one: their domains by rule, and their room."""
    codes = np.array([rule.codes for rule in rules])[:, caps > 0]
    crossings, which = np.unique(codes, axis=1, return_inverse=True)
    return crossings, sum_by(which.reshape(-1), caps[caps > 0], 0)


def _until_full(caps: IntArray, rules: Sequence[DomainRule]) -> int:
    """Each rule's lowest domain is open, so pods come until the nodes that are in all of those
    are full. By then each floor has risen by that much, and every other domain with it.
    """
    levels = [np.flatnonzero(rule.levelled) for rule in rules if rule.levelled is not None]
    crossings, room = _crossings(caps, rules)
    in_use = [
        rule.levelled is not None and rule.levelled[c]
        for rule, c in zip(rules, crossings, strict=True)
    ]
    counted = np.all(in_use, axis=0) if len(levels) == len(rules) else np.zeros(len(room), bool)
    if not counted.any() or counted.sum() < prod(map(len, levels)) or len(room) ** 2 > _MOST_CELLS:
        return 0
    risen = [
        np.maximum((rule.pods[codes] + room)[:, None] - rule.pods[level], 0).sum(axis=1)
        for rule, codes, level in zip(rules, crossings, levels, strict=True)
    ]
    return int(min(np.max(risen, axis=0)[counted].min(), room.sum()))


def _unhindered(caps: IntArray, rules: Sequence[DomainRule]) -> int:
    """The loosest rule has no say until as many pods have come as its fullest domain allows."""
    slack = []
    for rule in rules:
        allowance = rule.allowance(rule.floor())
        slack.append(int(allowance[allowance < rule.by_domain(caps)].min(initial=caps.sum())))
    loosest = slack.index(max(slack))
    return min(slack[loosest], sure_count(caps, [*rules[:loosest], *rules[loosest + 1 :]]))


def _node_by_node(caps: IntArray, rules: Sequence[DomainRule]) -> int:
    """A rule over single nodes is only a cap on each, until all those at its floor have a pod."""
    for rule in rules:
        if rule.by_domain(np.sign(caps)).max() == 1:
            capped = np.minimum(caps, rule.allowance(rule.floor())[rule.codes])
            count = sure_count(capped, [other for other in rules if other is not rule])
            if rule.levelled is None or rule.floor(rule.by_domain(caps)) == rule.floor():
                return count
            return min(count, int(np.count_nonzero(rule.pods[rule.levelled] == rule.floor())))
    return 0


def _searched(caps: IntArray, rules: Sequence[DomainRule]) -> int:
    """Try every order of arrival, a pod at a time, until one is stuck or the work runs out."""
    crossings, room = _crossings(caps, rules)
    if len(room) > _MOST_CROSSINGS:
        return 0
    within = [c[:, None] == np.arange(len(r.pods)) for r, c in zip(rules, crossings, strict=True)]
    width = len(room) + sum(len(rule.pods) for rule in rules)
    states, cells = np.zeros((1, len(room)), np.int16), 0
    for placed in range(_MOST_PODS_SEARCHED):
        cells += len(states) * width
        if cells > _MOST_CELLS:
            return placed
        takes = states < room
        for rule, codes, domains in zip(rules, crossings, within, strict=True):
            pods = rule.pods + states @ domains
            floor = 0 if rule.levelled is None else pods[:, rule.levelled].min(axis=1)[:, None]
            takes &= pods[:, codes] < floor + rule.skew
        if not takes.any(axis=1).all():
            return placed
        state, crossing = takes.nonzero()
        states = states[state]
        states[np.arange(len(states)), crossing] += 1
        # As bytes, rows are sorted several times as fast.
        states = np.unique(states.view(f"V{2 * len(room)}")).view(np.int16).reshape(-1, len(room))
    return _MOST_PODS_SEARCHED
