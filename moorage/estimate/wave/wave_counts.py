"""Each demand's room in each member, kept right while a wave takes room."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.estimate.holds.held_member import Member
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.pods.admitted import identity_of
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.batch import UNKNOWN, Batch, is_costly
from moorage.estimate.room.counting import RoomCounter, admit_unit
from moorage.estimate.room.sets.counting import sets_at_most
from moorage.estimate.wave.fleet_nodes import FleetNodes

SILENT = -1
UNCOUNTED = -2
"""In an answer, a demand that the wave is left to count."""

_NEVER = -1
# Laying the fleet's nodes end to end costs about as much as this many counts in each member.
_COUNTS_A_MEMBER = 2
# Packing so many sets takes long, and only one is ever placed. Placing it proves that it fits.
_PLENTY_OF_SETS = 32


@dataclass(slots=True)
class _Row:
    """One demand in every member. A moment is a member's number of changes."""

    counts: IntArray
    exact_at: IntArray
    bounds: IntArray
    """What no room exceeds for as long as holds only grow."""
    bound_at: IntArray
    is_costly: bool | None = None


class WaveCounts:
    """A member's answer is exact until the wave changes the member, and then an upper bound.

    `answers[cluster][i]` is for `demands[i]`, with `None` where counting it failed. Whatever an
    answer leaves out is counted here. The answers of `outdated` members were counted on other
    facts, so they only rank. A member is a position in `names`, and a demand has an index.
    """

    def __init__(
        self,
        counter: RoomCounter,
        member: Callable[[str], Member],
        demands: Sequence[Demand],
        answers: Mapping[str, Sequence[int | None]],
        outdated: Collection[str] = (),
        silent: Collection[str] = (),
    ) -> None:
        self._counter, self._member, self._batch = counter, member, Batch(demands)
        self.names = list(answers)
        self.members = {name: member for member, name in enumerate(self.names)}
        answered = max(map(len, answers.values()), default=0)
        self._answers = np.full((answered + 1, len(answers)), UNCOUNTED)
        for position, row in enumerate(answers.values()):
            self._answers[: len(row), position] = [SILENT if n is None else n for n in row]
        self._is_current = np.array([name not in outdated for name in self.names], bool)
        self._speaks = {self.members[name]: False for name in silent}
        self._changes = np.zeros(len(answers), np.int64)
        self._grown_at = np.zeros(len(answers), np.int64)
        self._rows: dict[int, _Row] = {}
        self._masks: dict[tuple[str, ...], BoolArray] = {}
        self._rooms: dict[int, FreeRoom] = {}
        self._fleet: FleetNodes | None = None
        self._recounts = 0

    def index(self, demand: Demand) -> int:
        if (index := self._batch.indexes.get(demand)) is None:
            index = self._batch.add(demand)
            if self._fleet:
                self._fleet.add(index)
        return index

    def speaks(self, member: int) -> bool:
        if member not in self._speaks:
            self._speaks[member] = self._member(self.names[member]).answers
        return self._speaks[member]

    def answered(self, member: int, index: int) -> bool:
        return self.speaks(member) and self._row(index).counts.item(member) != SILENT

    def mask(self, names: Sequence[str]) -> BoolArray:
        """Those of these members that answer."""
        if (key := tuple(names)) not in self._masks:
            mask = self._masks[key] = np.zeros(len(self.names), bool)
            positions = (self.members[name] for name in names if name in self.members)
            mask[list(filter(self.speaks, positions))] = True
        return self._masks[key]

    def room(self, member: int) -> FreeRoom:
        """The wave's own copy. Change it only through `set_hold`."""
        if member not in self._rooms:
            self._rooms[member] = self._member(self.names[member]).room.fork()
        return self._rooms[member]

    def changes_to(self, name: str) -> int:
        return int(self._changes.item(self.members[name]))

    def set_hold(self, member: int, binding: str, hold: Hold | None) -> None:
        room = self.room(member)
        old = room.hold(binding)
        columns = room.set_hold(binding, hold)
        self._changes[member] += 1
        if old:
            self._grown_at[member] = self._changes[member]
        if self._fleet:
            self._fleet.note(member, columns, old, hold)

    def column(self, index: int, among: BoolArray, bounded: bool = False) -> IntArray:
        """The demand's room in these members. For a set, only the roomiest is sure to be exact."""
        row, demand = self._row(index), self._batch.demands[index]
        among = among & (row.counts != SILENT)
        outdated = among & (row.exact_at != self._changes)
        if demand.is_set:
            return self._set_column(index, among, outdated)
        if fleet := self._fleet_for(outdated):
            quick = fleet.count(index)
            known = outdated & (quick != UNKNOWN)
            np.copyto(row.counts, quick, where=known)
            np.copyto(row.exact_at, self._changes, where=known)
            outdated &= ~known
        for member in outdated.nonzero()[0].tolist():
            if bounded and self._is_bounded(member, index):
                row.counts[member] = row.bounds[member]
            else:
                self.recount(member, index)
        return np.where(among, row.counts, SILENT)

    def exact(self, member: int, index: int) -> int:
        self.settle(member, index)
        return int(self._row(index).counts.item(member))

    def settle(self, member: int, index: int) -> bool:
        """Make the last figure exact. Returns whether that changed it.

        Room for plenty of sets stays a bound.
        """
        row = self._row(index)
        if row.exact_at.item(member) == self._changes.item(member):
            return False
        before = row.counts.item(member)
        if (bound := self._plenty(member, index)) is None:
            self.recount(member, index)
        else:
            row.counts[member], row.exact_at[member] = bound, self._changes[member]
        return bool(row.counts.item(member) != before)

    def recount(self, member: int, index: int) -> None:
        row, demand, moment = self._row(index), self._batch.demands[index], self._changes[member]
        count = self._counter.count(self.room(member), demand)
        row.counts[member], row.exact_at[member] = count, moment
        if not demand.is_set:  # The search for sets is cut short, so its count bounds nothing.
            row.bounds[member], row.bound_at[member] = count, moment

    def _row(self, index: int) -> _Row:
        if (row := self._rows.get(index)) is None:
            counts = self._answers[min(index, len(self._answers) - 1)].copy()
            given = np.where(counts >= 0, 0, _NEVER)
            # A set's answer is only a bound.
            is_exact = self._is_current & (not self._batch.demands[index].is_set)
            exact_at = np.where(is_exact, given, _NEVER)
            row = self._rows[index] = _Row(counts, exact_at, counts.copy(), given)
        return row

    def _fleet_for(self, outdated: BoolArray) -> FleetNodes | None:
        if not (recounts := int(np.count_nonzero(outdated))):
            return None
        self._recounts += recounts
        if self._fleet is None and self._recounts > _COUNTS_A_MEMBER * len(self.names):
            rooms = [self.room(member) for member in range(len(self.names))]
            self._fleet = FleetNodes(self._counter, self._batch, rooms)
        return self._fleet

    def _is_bounded(self, member: int, index: int) -> bool:
        """Whether a costly demand's last count can stand in. A held peer may have raised it."""
        row, demand = self._row(index), self._batch.demands[index]
        if row.bound_at.item(member) < self._grown_at.item(member):
            return False
        if row.is_costly is None:
            row.is_costly = is_costly(self._counter, self.room(member), demand)
        watches = identity_of(demand.parts[0][0].key).watches
        return row.is_costly and not (watches and self.room(member).bears_any(watches))

    def _set_column(self, index: int, among: BoolArray, outdated: BoolArray) -> IntArray:
        """Tighten the greatest bound, and count it only if it is then the greatest still."""
        row, tightened = self._row(index), set()
        row.bounds[row.bound_at < self._grown_at] = MAX_COUNT
        np.copyto(row.counts, row.bounds, where=outdated)
        column: IntArray = np.where(among, row.counts, SILENT)
        while len(column) and column[top := int(column.argmax())] > 0 and outdated[top]:
            if top in tightened:
                column[top], outdated[top] = self.exact(top, index), False
            else:
                tightened.add(top)
                bound = self._bound(top, index)
                column[top] = row.counts[top] = row.bounds[top] = bound
                row.bound_at[top] = self._changes[top]
                if bound >= _PLENTY_OF_SETS and self.room(top).source.knows_nodes:
                    row.exact_at[top], outdated[top] = self._changes[top], False
        return column

    def _plenty(self, member: int, index: int) -> int | None:
        """A set's bound, where that is so high that it ranks the member as well as the count."""
        if not (self._batch.demands[index].is_set and self.room(member).source.knows_nodes):
            return None
        return bound if (bound := self._bound(member, index)) >= _PLENTY_OF_SETS else None

    def _bound(self, member: int, index: int) -> int:
        room = self.room(member)
        unit = admit_unit(room.facts, self._batch.demands[index])
        if isinstance(unit, Limit):
            return 0
        return (
            min(self._counter.allowed(room, unit), sets_at_most(room, unit)) if unit else MAX_COUNT
        )
