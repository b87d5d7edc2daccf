"""Where a member's room comes from: its nodes, or failing those its grades or its summary.

Each source presents itself as nodes, so counting and packing are the same for all of them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.quantity import PODS, Amounts, format_amount
from moorage.estimate.facts import LOAD, POOL, less, requested, scarcest
from moorage.estimate.limit import Limit
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import BoolArray, IntArray, Nodes, Profile
from moorage.estimate.member.summary import SUMMARY, Summary


class Source:
    """The member's real nodes. The other sources say how they differ."""

    knows_nodes = True
    """Whether labels, taints and pods are known. If not, all pods are held on `SUMMARY`."""
    pours_holds = False
    """Whether its nodes have no accounts, so that `pour` must put held pods on them."""
    known = "nodes"
    """What is known, for notes."""

    def __init__(self, nodes: Nodes, free: IntArray) -> None:
        self.nodes = nodes
        self.free = usable(free)
        """Resources by nodes. Not net of holds, and never negative."""
        self.staying: IntArray = np.zeros_like(free)
        """What DaemonSets and the like take, who are there even when nothing else runs."""

    def has(self, account: str) -> bool:
        """Whether pods can be held on this account of a node or a summary."""
        return account in self.nodes.columns

    def counted(self, size: Amounts) -> Amounts:
        """The part of a pod's size that it can count."""
        return size

    def most(self, held: Amounts, size: Amounts, is_set: bool) -> int:
        """A bound beside that of the nodes, given what is held on `SUMMARY`."""
        return MAX_COUNT * max(len(self.nodes), 1)

    def limit(self, held: Amounts, size: Amounts, is_set: bool, count: int) -> Limit | None:
        """What stops the next unit, unless it takes a look at the nodes to tell."""
        if len(self.nodes):
            return None
        return Limit("NoCapacity", "", "the member reports neither nodes nor a resource summary")

    def emptied(self) -> "Source":
        return Source(self.nodes, self.nodes.allocatable - self.staying)

    def pour(self, free: IntArray, holds: Iterable[Hold]) -> None:
        raise NotImplementedError


class Totals(Source):
    """A resource summary, as one large node."""

    knows_nodes = False
    known = "a summary"

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        super().__init__(*self._lay_out())

    def has(self, account: str) -> bool:
        return account == SUMMARY

    def counted(self, size: Amounts) -> Amounts:
        return requested(size)

    def most(self, held: Amounts, size: Amounts, is_set: bool) -> int:
        return scarcest(self._left(held, is_set), requested(size))[0]

    def limit(self, held: Amounts, size: Amounts, is_set: bool, count: int) -> Limit:
        left = self._left(held, is_set)
        _, resource = scarcest(left, requested(size))
        free = format_amount(resource, max(left.get(resource, 0), 0))
        message = f"needs {worded(resource, size[resource])}; the cluster's summary has {free} free"
        return Limit("Summary", resource, message)

    def emptied(self) -> Source:
        whole = self.summary.allocatable
        return Totals(replace(self.summary, free=whole, spare=whole, grades=[]))

    def _left(self, held: Amounts, is_set: bool) -> Amounts:
        return less(self.summary.free, held)

    def _lay_out(self) -> tuple[Nodes, IntArray]:
        nodes = Nodes([""], [SUMMARY], [Profile(self.summary.allocatable, {})])
        return nodes, nodes.matrix([self.summary.free])


class Grades(Totals):
    """Nodes that hold each grade's minimums. Of any other resource the summary alone decides."""

    pours_holds = True
    known = "a count of nodes by resource grade"

    def limit(self, held: Amounts, size: Amounts, is_set: bool, count: int) -> Limit:
        bound, resource = scarcest(self._left(held, is_set), requested(size))
        graded = {r: value for r, value in size.items() if r in self._graded}
        if not graded or (count == bound and resource not in graded):
            return super().limit(held, size, is_set, count)
        _, resource = scarcest(self._left(held, is_set), graded)
        needs, nodes = worded(resource, size[resource]), len(self.nodes) - 1
        message = f"needs {needs}; the {nodes} nodes of the resource grades fit no more"
        return Limit("Grades", resource, message)

    def without(self, pods: Iterable[tuple[Amounts, int]]) -> "Grades":
        """Wherever a pod ran, it leaves at least a node of its own size beside the grades'."""
        grades, graded = self.summary.grades, self.summary.grades[0][0]
        freed = [(graded | {r: size.get(r, 0) for r in graded if r != PODS}, n) for size, n in pods]
        return Grades(replace(self.summary, grades=[*grades, *freed]))

    def pour(self, free: IntArray, holds: Iterable[Hold]) -> None:
        """First fit, the largest pods first."""
        pods: Counter[tuple[tuple[str, int], ...]] = Counter()
        for hold in holds:
            for part in hold.parts:
                pods[tuple(sorted(requested(part.size).items()))] += part.spots.get(SUMMARY, 0)
        for size, count in sorted(pods.items(), reverse=True):
            room = fits(self.nodes.rows, free, dict(size))
            placed = np.minimum(room, np.maximum(count - (room.cumsum() - room), 0))
            free -= self.nodes.matrix([dict(size)]) * placed

    def _left(self, held: Amounts, is_set: bool) -> Amounts:
        """As in Karmada, sets must fit the summary too, and replicas only the grades."""
        free, spare = self.summary.free, self.summary.spare
        return less({r: min(n, spare.get(r, 0)) for r, n in free.items()} if is_set else free, held)

    def _lay_out(self) -> tuple[Nodes, IntArray]:
        grades = self.summary.grades
        self._graded = {resource for size, _ in grades for resource in size} - {PODS}
        others = {r: max(n, 0) for r, n in self.summary.free.items() if r not in self._graded}
        # The first node is for pods that ask for nothing that is graded.
        profiles = [Profile(others, {})]
        for size, count in grades:
            profiles += [Profile(others | size, {})] * count
        nodes = Nodes([""] * len(profiles), [], profiles)
        return nodes, nodes.allocatable


def source_of(summary: Summary) -> Source:
    return Grades(summary) if summary.grades else Totals(summary)


def is_node(account: str) -> bool:
    """Whether pods are held on the account itself, as they are not on a quota."""
    return account == SUMMARY or account.startswith((LOAD, POOL))


def fits(rows: Mapping[str, int], free: IntArray, size: Amounts) -> IntArray:
    """How many pods of this size each column has the resources for. Row 0 is pod slots."""
    if not size.keys() <= rows.keys():
        return np.zeros(free.shape[1:], np.int64)
    count: IntArray = free[0].copy()
    for resource, value in size.items():
        if row := rows[resource]:
            np.minimum(count, free[row] // value, out=count)
    return np.maximum(count, 0, out=count)


def usable(free: IntArray) -> IntArray:
    matrix: IntArray = np.maximum(free, 0)
    # Pod slots bound every count, so with this no sum of counts can overflow.
    np.minimum(matrix[0], MAX_COUNT, out=matrix[0])
    return matrix


def total_free(free: IntArray, among: BoolArray) -> int:
    """Summed in two halves, since 64 bits may not hold it."""
    amounts = np.maximum(free, 0) * among
    return (int((amounts >> 32).sum()) << 32) + int((amounts & 0xFFFFFFFF).sum())


def worded(resource: str, value: int) -> str:
    if resource == PODS:
        return "a pod slot" if value == 1 else f"{value} pod slots"
    return f"{format_amount(resource, value)} {resource}"
