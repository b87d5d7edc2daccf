"""Counts one demand in all members at once, on arrays that span the nodes of the whole fleet."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.member.sources import fits
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.batch import UNKNOWN, Batch, off_nodes
from moorage.estimate.room.counting import RoomCounter
from moorage.estimate.room.lone import likeness, lone
from moorage.estimate.room.patterns import UNBOUNDED, Pattern, pattern_in

# The most numbers that are kept of patterns, and as many again of sums.
_MOST_CELLS = 4_000_000


@dataclass(slots=True)
class _Sums:
    """How many pods of one size and pattern the nodes of each domain take."""

    by_domain: IntArray
    seen: int
    """How much of the log of changed nodes that covers."""


class _FleetPattern:
    """One pattern in every member, end to end. Domains are numbered through the fleet."""

    def __init__(self, rooms: Sequence[FreeRoom], pod: AdmittedPod) -> None:
        found = [pattern_in(room, pod) for room in rooms]
        self.unknown = [row for row, pattern in enumerate(found) if pattern is None]
        patterns = [p or Pattern(r.free[0] * 0) for p, r in zip(found, rooms, strict=True)]
        self._domains = np.array([len(pattern.allowance) for pattern in patterns])
        self._starts = self._domains.cumsum() - self._domains
        self.has_rules = any(pattern.rule for pattern in patterns)
        nodes = np.array([len(room.nodes) for room in rooms])
        self._firsts = nodes.cumsum() - nodes if nodes.all() and not self.has_rules else None
        """Where each member starts, if that is where its one domain does."""
        self.most = np.concatenate([pattern.most for pattern in patterns])
        firsts = self._starts.tolist()
        self.domain = np.concatenate([p.domain + n for p, n in zip(patterns, firsts, strict=True)])
        self.allowance = np.concatenate([pattern.allowance for pattern in patterns])
        self._levelled: BoolArray = np.concatenate([pattern.levelled for pattern in patterns])

    def by_domain(self, pods: IntArray, columns: IntArray | None = None) -> IntArray:
        """Sums for all the nodes, or for these."""
        if columns is None and self._firsts is not None:
            return np.add.reduceat(pods, self._firsts)
        domains = self.domain if columns is None else self.domain[columns]
        return np.bincount(domains, pods, len(self.allowance)).astype(np.int64)

    def by_member(self, by_domain: IntArray) -> IntArray:
        counts = by_domain.copy()
        if self.has_rules:
            floors = np.minimum.reduceat(np.where(self._levelled, counts, UNBOUNDED), self._starts)
            floors[floors == UNBOUNDED] = 0
            np.minimum(counts, floors.repeat(self._domains) + self.allowance, out=counts)
            counts = np.add.reduceat(counts, self._starts)
        if self.unknown:
            counts[self.unknown] = UNKNOWN
        return counts


class FleetNodes:
    """It must be told of every change to these rooms. A member is a position in `rooms`."""

    def __init__(
        self,
        counter: RoomCounter,
        batch: Batch,
        rooms: Sequence[FreeRoom],
    ) -> None:
        self._counter, self._batch, self._rooms = counter, batch, rooms
        resources = list(dict.fromkeys(r for room in rooms for r in room.nodes.resources))
        self._resources = resources
        self._rows = {resource: row for row, resource in enumerate(resources)}
        self._firsts = np.cumsum([0, *(len(room.nodes) for room in rooms)]).tolist()
        self._free = np.zeros((len(resources), self._firsts[-1]), np.int64)
        for room, first in zip(rooms, self._firsts, strict=False):
            rows = [self._rows[resource] for resource in room.nodes.resources]
            self._free[rows, first : first + len(room.nodes)] = room.free
        # The log: for each change to a node, its column and what it had free before and after.
        self._columns = np.zeros(256, np.int64)
        self._ends = np.zeros((len(resources), 2, 256), np.int64)
        self._logged = 0
        self._unlogged: dict[int, list[int]] = {}
        self._patterns: dict[Hashable, _FleetPattern] = {}
        self._sums: dict[Hashable, _Sums] = {}
        self._accounts: dict[str, dict[str, IntArray]] = defaultdict(dict)
        self._alike: dict[str, list[IntArray]] = {}
        self._involved: dict[int, set[int]] = defaultdict(set)
        for member, room in enumerate(rooms):
            self._involve(member, batch.involved(room))

    def add(self, index: int) -> None:
        """The batch has gained this demand."""
        alone = Batch([self._batch.demands[index]])
        self._involved[index].update(
            m for m, room in enumerate(self._rooms) if alone.involved(room)
        )

    def note(self, member: int, columns: Iterable[int], old: Hold | None, new: Hold | None) -> None:
        """One hold has changed in the member, and with it these of its nodes."""
        room, first = self._rooms[member], self._firsts[member]
        for column in columns:
            self._unlogged[first + column] = self._in_fleet_rows(member, column)
        for hold in filter(None, (old, new)) if self._accounts else ():
            for account in hold.debits.keys() & self._accounts.keys():
                free = room.account_free(account)
                for key, by_member in self._accounts[account].items():
                    by_member[member] = left if (left := free.get(key, 0)) > 0 else 0
        if new and (new.marks or new.watches) and room.source.knows_nodes:
            self._involve(member, self._batch.concerned(new.marks, new.watches))

    def count(self, index: int) -> IntArray:
        """A replica's room in each member, or `UNKNOWN` where there is no shortcut."""
        demand = self._batch.demands[index]
        groups = self._like_members(demand.parts[0][0].namespace)
        counts = self._count(self._rooms[groups[0][0]], demand)
        for members in groups[1:]:
            counts[members] = self._count(self._rooms[members[0]], demand)[members]
        if involved := self._involved.get(index):
            counts[list(involved)] = UNKNOWN
        return counts

    def _count(self, like: FreeRoom, demand: Demand) -> IntArray:
        """As if every member were like this one."""
        found = lone(self._counter, like, demand)
        if found is None or found.pattern is None:
            return np.full(len(self._rooms), UNKNOWN if found else 0)
        charges = off_nodes(like, found)
        counts = self._on_nodes(found.pattern, found.unit[0][0])
        for account, each in charges.items():
            for name, amount in each.items():
                np.minimum(counts, self._account(account, name) // amount, out=counts)
        for account, each in found.once.items():
            for name, amount in each.items():
                counts[self._account(account, name) < amount] = 0
        return counts

    def _on_nodes(self, key: Hashable, pod: AdmittedPod) -> IntArray:
        self._log()
        if key not in self._patterns:
            _make_room(self._patterns, self._free.shape[1])
            self._patterns[key] = _FleetPattern(self._rooms, pod)
        pattern, form = self._patterns[key], (key, *pod.size.items())
        sums = self._sums.get(form)
        if sums is None or 2 * (self._logged - sums.seen) > self._free.shape[1]:
            pods = fits(self._rows, self._free, pod.size)
            np.minimum(pods, pattern.most, out=pods)
            _make_room(self._sums, len(pattern.allowance))
            sums = self._sums[form] = _Sums(pattern.by_domain(pods), self._logged)
        elif sums.seen < self._logged:
            columns = self._columns[sums.seen : self._logged]
            pods = fits(self._rows, self._ends[:, :, sums.seen : self._logged], pod.size)
            np.minimum(pods, pattern.most[columns], out=pods)
            sums.by_domain += pattern.by_domain(pods[1] - pods[0], columns)
            sums.seen = self._logged
        return pattern.by_member(sums.by_domain)

    def _log(self) -> None:
        if not self._unlogged:
            return
        start, self._logged = self._logged, self._logged + len(self._unlogged)
        if self._logged > len(self._columns):
            self._columns = np.pad(self._columns, (0, self._logged))
            self._ends = np.pad(self._ends, ((0, 0), (0, 0), (0, self._logged)))
        columns = self._columns[start : self._logged]
        columns[:] = list(self._unlogged)
        after = np.array(list(self._unlogged.values())).T
        self._ends[:, 0, start : self._logged] = self._free.take(columns, axis=1)
        self._ends[:, 1, start : self._logged] = self._free[:, columns] = after
        self._unlogged = {}

    def _in_fleet_rows(self, member: int, column: int) -> list[int]:
        room = self._rooms[member]
        amounts: list[int] = room.free[:, column].tolist()
        if room.nodes.resources == self._resources:
            return amounts
        rows = room.nodes.rows
        return [amounts[rows[resource]] if resource in rows else 0 for resource in self._resources]

    def _account(self, account: str, key: str) -> IntArray:
        """What each member has free of one key of an account that is not a node."""
        keys = self._accounts[account]
        if key not in keys:
            free = [room.account_free(account) for room in self._rooms]
            for each in {key, *free[0]} - keys.keys():
                keys[each] = np.maximum([amounts.get(each, 0) for amounts in free], 0)
        return keys[key]

    def _like_members(self, namespace: str) -> list[IntArray]:
        if namespace not in self._alike:
            alike = defaultdict(list)
            for member, room in enumerate(self._rooms):
                alike[likeness(room, namespace), room.source.knows_nodes].append(member)
            self._alike[namespace] = list(map(np.array, alike.values()))
        return self._alike[namespace]

    def _involve(self, member: int, indexes: Iterable[int]) -> None:
        for index in indexes:
            self._involved[index].add(member)


def _make_room(kept: dict[Hashable, _Sums] | dict[Hashable, _FleetPattern], cells: int) -> None:
    if len(kept) > max(_MOST_CELLS // (cells + 1), 16):
        del kept[next(iter(kept))]
