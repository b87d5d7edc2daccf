"""Keeps one member's counts for all of a wave's demands right, as the wave takes room from it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from moorage.api.quantity import MAX_AMOUNT
from moorage.estimate.counter import RoomCounter
from moorage.estimate.hold import Hold
from moorage.estimate.newcomer import Newcomer, through
from moorage.estimate.nodes import BoolArray, IntArray
from moorage.estimate.prospect import count_pods
from moorage.estimate.shape import Demand
from moorage.estimate.space import NodeChange, Space
from moorage.estimate.traits import EVERY_POD

# Each needs a mask as long as the nodes. Demands with rarer claims are counted afresh instead.
_MOST_CLAIMS = 32


class Table:
    """A wave's demands as arrays. Members with the same policies and resources share one.

    A *plain* demand is one pod whose count is a sum over the nodes, so a change to one node
    changes it by an amount that can be worked out for all plain demands at once.
    """

    def __init__(self, space: Space, demands: Sequence[Demand]) -> None:
        self.demands = demands
        pods = [_lone_pod(space, demand) for demand in demands]
        common = Counter(pod.claim for pod in pods if pod).most_common(_MOST_CLAIMS)
        self.claims = [claim for claim, _ in common]
        rows = {claim: row for row, claim in enumerate(self.claims)}
        self.pods = [pod if pod and pod.claim in rows else None for pod in pods]
        self.plain: BoolArray = np.array([pod is not None for pod in self.pods], bool)
        self.claim_rows = np.array([rows[pod.claim] if pod else 0 for pod in self.pods], np.int64)

        # A size that never fits leaves the count alone.
        never = dict.fromkeys(space.nodes.resources, MAX_AMOUNT)
        sizes = space.nodes.matrix(
            [pod.size if pod and pod.size.keys() <= never.keys() else never for pod in self.pods]
        )
        self._divisors = np.maximum(sizes, 1)
        self._unrequested = np.where(sizes == 0, MAX_AMOUNT, 0)

        self.by_namespace: dict[str, list[int]] = {}
        self.by_mark: dict[str, list[int]] = {}
        for index, pod in enumerate(self.pods):
            if pod:
                self.by_namespace.setdefault(pod.traits.namespace, []).append(index)
                for mark in (*pod.marks, EVERY_POD):
                    self.by_mark.setdefault(mark, []).append(index)

    def gains(self, changes: list[NodeChange]) -> IntArray:
        """Changes by demands: how many more pods fit on the node afterwards."""
        free = np.array([(before, after) for _, before, after in changes], np.int64)
        fits = np.maximum(free, 0)[..., None] // self._divisors
        fits |= self._unrequested
        fits = np.minimum.reduce(fits, axis=2)
        gains: IntArray = fits[:, 1] - fits[:, 0]
        return gains


class Tally:
    """`counts` and `indirect` are this member's rows of the ledger's matrices."""

    def __init__(
        self,
        counter: RoomCounter,
        space: Space,
        table: Table,
        counts: IntArray,
        indirect: BoolArray,
    ) -> None:
        self.space = space
        self._counter, self._table, self._counts = counter, table, counts
        self._indirect = indirect
        """The demands whose room is not simply their entry in `counts`."""
        self._summed = table.plain.copy()
        """The demands whose count on the nodes follows from each change to a node."""
        self._recounted: set[int] = set()
        self._rooms: dict[int, int] = {}
        self._masks: BoolArray | None = None
        self._begun = False

    def room(self, index: int) -> int:
        if not self._indirect[index]:
            return int(self._counts[index])
        if index not in self._rooms:
            pod = self._table.pods[index]
            if pod and self._summed[index]:
                self._rooms[index] = self._narrowed(index, pod)
            else:
                self._rooms[index] = self._counter.count(self.space, self._table.demands[index])
        return self._rooms[index]

    def correct(self, index: int) -> None:
        """Replace a count that was made on an older state of the member."""
        self._counts[index] = self._counter.count(self.space, self._table.demands[index])
        self._recounted.discard(index)
        self._rooms.pop(index, None)

    def set_hold(self, binding: str, hold: Hold | None) -> None:
        if not self._begun:
            self._begin()
        changes = self.space.set_hold(binding, hold)
        self._rooms.clear()
        if hold and hold.watches:
            self._unsum([i for mark in hold.watches for i in self._table.by_mark.get(mark, ())])
        # In slices, so that a thousand demands on thousands of nodes stay small in memory.
        for start in range(0, len(changes), 128):
            some = changes[start : start + 128]
            gains = self._table.gains(some)
            if self._masks is not None:
                gains *= self._masks[[column for column, _, _ in some]][:, self._table.claim_rows]
            self._counts += gains[0] if len(gains) == 1 else gains.sum(axis=0)
        np.maximum(self._counts, 0, out=self._counts)

    def _begin(self) -> None:
        """Until the first change, the counts that the wave was given all stand."""
        space, table = self.space, self._table
        self._begun = True
        self._indirect |= ~table.plain
        for namespace, indexes in table.by_namespace.items():
            if self._counter.concerns(space, namespace):
                self._indirect[indexes] = True
        if space.layout.graded:
            self._unsum(list(range(len(table.pods))))
        if space.layout.summary:
            return
        if space.has_watchers:
            self._unsum([i for i, pod in enumerate(table.pods) if pod and space.watches(pod.marks)])
        masks = [space.nodes.eligible(claim) for claim in table.claims]
        if any(mask is not None for mask in masks):
            everywhere = np.ones(len(space.nodes), bool)
            self._masks = np.array([everywhere if mask is None else mask for mask in masks]).T

    def _unsum(self, indexes: list[int]) -> None:
        self._summed[indexes], self._indirect[indexes] = False, True

    def _narrowed(self, index: int, pod: Newcomer) -> int:
        """The count that was given may have been a plugin's, and then says little of the nodes."""
        opinion = self._counter.opinion(self.space, [(pod, 1)])
        if opinion and opinion[0] <= self._counts[index]:
            return opinion[0]
        if index not in self._recounted:
            self._recounted.add(index)
            self._counts[index] = count_pods(self.space, pod)
        count = int(self._counts[index])
        return min(count, opinion[0]) if opinion else count


def _lone_pod(space: Space, demand: Demand) -> Newcomer | None:
    pod = None if demand.is_set else through(space.inventory.gate, demand.parts[0][0].key)
    return pod if isinstance(pod, Newcomer) and not pod.has_rules else None
