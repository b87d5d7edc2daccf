"""Keeps one member's counts for all of a wave's demands right, as the wave takes room from it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from moorage.api.quantity import MAX_AMOUNT
from moorage.estimate.member.fit_matrix import FitMatrix
from moorage.estimate.member.free_room import FreeRoom, NodeChange
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod, through
from moorage.estimate.pods.shape import Demand
from moorage.estimate.pods.traits import EVERY_POD
from moorage.estimate.room.counting import RoomCounter
from moorage.estimate.room.node_fit import NodeFit, count_pods

UNKNOWN = -1
"""In a ledger's matrix: the tally has to count this room when it is asked for."""

# Each needs a mask as long as the nodes. Demands with rarer claims are counted afresh instead.
_MOST_CLAIMS = 32
# Keeps a thousand demands on thousands of changed nodes small in memory.
_NODES_AT_ONCE = 128


class Table:
    """A wave's demands as arrays. Members with the same policies and resources share one.

    A *plain* demand is one pod whose count is a sum over the nodes, so a change to one node
    changes it by an amount that can be worked out for all plain demands at once.
    """

    def __init__(self, space: FreeRoom, demands: Sequence[Demand]) -> None:
        self.demands = demands
        pods = [_lone_pod(space, demand) for demand in demands]
        common = Counter(pod.claim for pod in pods if pod).most_common(_MOST_CLAIMS)
        rows = {claim: row for row, (claim, _) in enumerate(common)}
        self.claims = list(rows)
        self.plain = {i: pod for i, pod in enumerate(pods) if pod and pod.claim in rows}
        pods = [self.plain.get(index) for index in range(len(demands))]
        self.claim_rows = np.array([rows[pod.claim] if pod else 0 for pod in pods], np.int64)
        self.irregular = np.array([pod is None for pod in pods], bool)
        self.sizes = FitMatrix(space.nodes.resources, [pod.size if pod else None for pod in pods])
        self.by_mark: dict[str, list[int]] = {}
        namespaces: dict[str, dict[int, AdmittedPod]] = {}
        for index, pod in self.plain.items():
            namespaces.setdefault(pod.traits.namespace, {})[index] = pod
            for mark in (*pod.marks, EVERY_POD):
                self.by_mark.setdefault(mark, []).append(index)
        self.by_namespace = {
            namespace: (np.array(list(alike)), tuple(alike.values()))
            for namespace, alike in namespaces.items()
        }


class MemberCounts:
    """`rooms` is this member's row of the ledger's matrix, and starts as the given counts.

    A plain demand's room is the lesser of its count on the nodes and its ceiling: what the
    plugins, and a graded summary's totals, allow.
    """

    def __init__(
        self, counter: RoomCounter, space: FreeRoom, table: Table, rooms: IntArray
    ) -> None:
        self.space = space
        self._counter, self._table, self._rooms = counter, table, rooms
        self._on_nodes = rooms.copy()
        self._allowed = np.full(len(rooms), MAX_AMOUNT)
        self._irregular = table.irregular.copy()
        """The demands that are counted afresh after every change."""
        self._at_least = np.zeros(len(rooms), bool)
        """Where the given count was the ceiling, the nodes may take more than `_on_nodes`."""
        self._masks: BoolArray | None = None
        self._simple = self._begun = False

    def room(self, index: int) -> int:
        if self._rooms[index] == UNKNOWN:
            self.recount(index)
        return int(self._rooms[index])

    def recount(self, index: int) -> None:
        space = self.space
        if self._irregular[index] or not self._begun:
            count = self._counter.count(space, self._table.demands[index])
            self._rooms[index] = self._on_nodes[index] = count
            return
        pod = self._table.plain[index]
        count = NodeFit(space, pod).count() if space.layout.graded else count_pods(space, pod)
        self._on_nodes[index], self._at_least[index] = count, False
        self._rooms[index] = min(count, self._ceilings()[index])

    @staticmethod
    def set_holds(
        binding: str, demand: Demand, holds: Mapping["MemberCounts", Hold | None]
    ) -> None:
        """Change one binding's holds in several members, with one vector step for them all."""
        by_table: dict[Table, list[tuple[MemberCounts, NodeChange]]] = {}
        for tally, hold in holds.items():
            for change in tally._debit(binding, hold):
                by_table.setdefault(tally._table, []).append((tally, change))
        for table, changes in by_table.items():
            for start in range(0, len(changes), _NODES_AT_ONCE):
                some = changes[start : start + _NODES_AT_ONCE]
                fits = table.sizes.fits([free for _, (_, *ends) in some for free in ends])
                for (tally, (column, _, _)), gains in zip(
                    some, fits[1::2] - fits[::2], strict=True
                ):
                    tally._gain(column, gains)
        for tally, hold in holds.items():
            tally._update_rooms(demand, hold)

    def _debit(self, binding: str, hold: Hold | None) -> list[NodeChange]:
        if not self._begun:
            self._begin()
        return self.space.set_hold(binding, hold)

    def _gain(self, column: int, gains: IntArray) -> None:
        """Note how many more pods of each plain demand fit on a node than before."""
        if self._masks is not None:
            gains = gains * self._masks[column, self._table.claim_rows]
        self._on_nodes += gains

    def _update_rooms(self, demand: Demand, hold: Hold | None) -> None:
        if hold and hold.watches:
            by_mark = self._table.by_mark
            self._irregular[[i for mark in hold.watches for i in by_mark.get(mark, ())]] = True
            self._simple = False
        # A given count may be older than the nodes, and so fall below zero.
        np.maximum(self._on_nodes, 0, out=self._rooms)
        if not self._simple:
            self._ask_plugins({shape.namespace for shape, _ in demand.parts})
            ceilings = self._ceilings()
            unknown = self._irregular | (self._at_least & (self._on_nodes < ceilings))
            np.minimum(self._rooms, ceilings, out=self._rooms)
            self._rooms[unknown] = UNKNOWN

    def _begin(self) -> None:
        """Until the first change, the counts that the wave was given all stand."""
        space, table, graded = self.space, self._table, self.space.layout.graded
        self._begun = True
        concerned = self._ask_plugins(table.by_namespace)
        if graded:
            self._irregular[[i for i, pod in table.plain.items() if len(pod.size) == 1]] = True
        elif space.has_watchers:
            self._irregular[[i for i, p in table.plain.items() if space.watches(p.marks)]] = True
        self._at_least = self._on_nodes >= self._ceilings()
        self._simple = not (concerned or graded or self._irregular.any())
        # A summary without grades takes no notice of node claims.
        masks = [space.nodes.eligible(claim) for claim in table.claims]
        if (graded or not space.layout.summary) and any(mask is not None for mask in masks):
            everywhere = np.ones(len(space.nodes), bool)
            self._masks = np.array([everywhere if mask is None else mask for mask in masks]).T

    def _ask_plugins(self, namespaces: Iterable[str]) -> bool:
        """Bring what they allow up to date, and say whether any of them has a say."""
        concerned = False
        for namespace in self._table.by_namespace.keys() & namespaces:
            indexes, pods = self._table.by_namespace[namespace]
            if (allowed := self._counter.allowed(self.space, namespace, pods)) is not None:
                self._allowed[indexes], concerned = allowed, True
        return concerned

    def _ceilings(self) -> IntArray:
        if not self.space.layout.graded:
            return self._allowed
        free = self.space.account_free(SUMMARY)
        totals = self._table.sizes.fits([[free.get(r, 0) for r in self.space.nodes.resources]])
        ceilings: IntArray = np.minimum(self._allowed, totals[0])
        return ceilings


def _lone_pod(space: FreeRoom, demand: Demand) -> AdmittedPod | None:
    pod = None if demand.is_set else through(space.inventory.gate, demand.parts[0][0].key)
    return pod if isinstance(pod, AdmittedPod) and not pod.has_rules else None
