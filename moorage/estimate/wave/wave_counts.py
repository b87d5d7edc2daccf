"""Each demand's room in each member, kept right while a wave takes room."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.estimate.holds.held_member import Member
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.room.batch import UNKNOWN, Batch
from moorage.estimate.room.counting import RoomCounter, admit_unit
from moorage.estimate.room.sets.counting import sets_at_most
from moorage.estimate.wave.fleet_nodes import FleetNodes

SILENT = -1

# Laying the fleet's nodes end to end costs about as much as this many counts in each member.
_COUNTS_A_MEMBER = 2


class WaveCounts:
    """A member's answer stands until the wave changes the member. Then it is counted here.

    A member is a position in `names`, and a demand an index in the batch.
    """

    def __init__(
        self,
        counter: RoomCounter,
        member: Callable[[str], Member],
        batch: Batch,
        answers: Mapping[str, Sequence[int | None]],
        lane: int,
    ) -> None:
        self._counter, self._member, self._batch, self._lane = counter, member, batch, lane
        self.names = list(answers)
        rows = [[SILENT if n is None else n for n in row] for row in answers.values()]
        self._counts = np.array(rows, np.int64).reshape(len(rows), len(batch.demands)).T.copy()
        self._bounds = {int(i): self._counts[i].copy() for i in np.flatnonzero(batch.sets)}
        """For each set, what no member's room exceeds."""
        self._changes = np.zeros(len(rows), np.int32)
        self._counted_at = np.zeros(self._counts.shape, np.int32)
        """A count is exact while this is the member's number of changes."""
        self._counted_at[batch.sets] = -1
        self._rooms: dict[int, FreeRoom] = {}
        self._at_first: dict[int, IntArray] = {}
        self._fleet: FleetNodes | None = None
        self._recounts = 0

    def answered(self, member: int, index: int) -> bool:
        return bool(self._counts.item(index, member) != SILENT)

    def room(self, member: int) -> FreeRoom:
        """The wave's own copy. Change it only through `set_hold`."""
        if member not in self._rooms:
            shared = self._member(self.names[member]).room
            self._rooms[member], self._at_first[member] = shared.fork(self._lane), shared.free
        return self._rooms[member]

    def set_hold(self, member: int, binding: str, hold: Hold | None) -> None:
        room = self.room(member)
        old = room.hold(binding)
        columns = room.set_hold(binding, hold)
        self._changes[member] += 1
        if self._fleet:
            self._fleet.note(member, columns, old, hold)
        for index, bounds in self._bounds.items() if old else ():
            if self.answered(member, index):
                bounds[member] = MAX_COUNT

    def column(self, index: int) -> IntArray:
        """The demand's room in each member. For a set, only the roomiest is sure to be exact."""
        if index in self._bounds:
            return self._set_column(index)
        counts: IntArray = self._counts[index]
        outdated = self._counted_at[index] != self._changes
        outdated &= counts != SILENT
        if self._fleet is None:
            self._recounts += int(np.count_nonzero(outdated))
            if self._recounts > _COUNTS_A_MEMBER * len(self.names):
                rooms = [self.room(member) for member in range(len(self.names))]
                at_first = [self._at_first[member] for member in range(len(rooms))]
                self._fleet = FleetNodes(self._counter, self._batch, rooms, at_first)
        if self._fleet:
            as_answered = not self._counted_at[index].any() and counts.min() != SILENT
            quick = self._fleet.count(index, counts if as_answered else None)
            np.copyto(counts, quick, where=outdated)
            outdated &= quick == UNKNOWN
        for member in outdated.nonzero()[0].tolist():
            self.recount(member, index)
        self._counted_at[index] = self._changes
        return counts.copy()

    def exact(self, member: int, index: int) -> int:
        if self._counted_at.item(index, member) != self._changes.item(member):
            self.recount(member, index)
        return int(self._counts.item(index, member))

    def is_bound(self, member: int, index: int) -> bool:
        """Whether `column` gives only a bound."""
        outdated = self._counted_at.item(index, member) != self._changes.item(member)
        return index in self._bounds and outdated and self.answered(member, index)

    def recount(self, member: int, index: int) -> None:
        count = self._counter.count(self.room(member), self._batch.demands[index])
        self._counts[index, member], self._counted_at[index, member] = count, self._changes[member]

    def _set_column(self, index: int) -> IntArray:
        """Tighten the greatest bound, and count it only if it is then the greatest still."""
        bounds, tightened = self._bounds[index], set()
        exact = self._counted_at[index] == self._changes
        column: IntArray = np.where(exact, self._counts[index], bounds)
        while len(column) and column[top := int(column.argmax())] > 0 and self.is_bound(top, index):
            if top in tightened:
                column[top] = self.exact(top, index)
            else:
                tightened.add(top)
                column[top] = bounds[top] = min(bounds[top], self._bound(top, index))
        return column

    def _bound(self, member: int, index: int) -> int:
        room = self.room(member)
        unit = admit_unit(room.facts, self._batch.demands[index])
        if isinstance(unit, Limit):
            return 0
        return (
            min(self._counter.allowed(room, unit), sets_at_most(room, unit)) if unit else MAX_COUNT
        )
