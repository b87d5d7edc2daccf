"""Counts all of a wave's demands in one member, in a few passes over arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from cachetools import FIFOCache
from numpy.typing import NDArray

from moorage.api.base import MAX_COUNT
from moorage.api.quantity import MAX_AMOUNT, Amounts
from moorage.estimate.facts import Debits
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.member.own_pods import sibling_marks
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod, identity_of
from moorage.estimate.pods.shape import Demand, Shape
from moorage.estimate.pods.traits import EVERY_POD
from moorage.estimate.room.counting import RoomCounter
from moorage.estimate.room.lone import Lone, likeness, lone
from moorage.estimate.room.patterns import pattern_in
from moorage.estimate.room.sets.counting import size_of

UNKNOWN = -1

# Beyond this many sizes times nodes, counting them all at once would take too much memory.
_MOST_CELLS = 12_000_000
_MOST_TABLES = 16
# A rare pattern costs as much as the plain computation, whose time the caller can ration.
_MOST_PATTERNS = 64


def off_nodes(room: FreeRoom, found: Lone) -> Debits:
    """All that bounds a unit beside the nodes. Where they are not known, so do the totals."""
    return found.each if room.source.knows_nodes else found.each | {SUMMARY: size_of(found.unit)}


def is_costly(counter: RoomCounter, room: FreeRoom, demand: Demand) -> bool:
    """Whether it takes the plain computation in members like this one."""
    if demand.is_set:
        return True
    found = lone(counter, room, demand)
    return found is not None and pattern_in(room, found.unit[0][0]) is None


class Batch:
    """A wave's demands, with what is worked out once for all members."""

    def __init__(self, demands: Sequence[Demand]) -> None:
        self.demands: list[Demand] = []
        self.indexes: dict[Demand, int] = {}
        self._namespaces: dict[str, None] = {}
        self._tables = FIFOCache[Hashable, _Table](_MOST_TABLES)
        self._bearing: dict[str, set[int]] = defaultdict(set)
        self._watching: dict[str, set[int]] = defaultdict(set)
        self._owned: dict[str, set[int]] = defaultdict(set)
        for demand in demands:
            self.add(demand)

    def add(self, demand: Demand) -> int:
        index = self.indexes[demand] = len(self.demands)
        self.demands.append(demand)
        self._namespaces.update((shape.namespace, None) for shape, _ in demand.parts)
        self._tables.clear()
        if not demand.is_set:
            self._file(index, demand.parts[0][0])
        return index

    def count(self, counter: RoomCounter, room: FreeRoom) -> IntArray:
        """Each demand's room, a bound for a set, and `UNKNOWN` where there is no shortcut."""
        likenesses = [likeness(room, namespace) for namespace in self._namespaces]
        alike = (counter, room.source.knows_nodes, *likenesses)
        if alike not in self._tables:
            self._tables[alike] = _Table(counter, room, self.demands)
        counts = self._tables[alike].count(room)
        counts[self.involved(room)] = UNKNOWN
        return counts

    def involved(self, room: FreeRoom) -> list[int]:
        """The demands that the member's running or held pods matter to."""
        if not room.source.knows_nodes:
            return self._filed(self._owned, room.facts.owners() & self._owned.keys())
        marks = room.borne(self._watching.keys()) if self._watching else set()
        found = self.concerned(marks, room.watched(self._bearing.keys()))
        return found + self._filed(self._owned, room.facts.owners() & self._owned.keys())

    def concerned(self, marks: Iterable[str], watches: Iterable[str]) -> list[int]:
        """The demands that a pod with these marks and watches matters to."""
        watching = self._filed(self._watching, (*marks, EVERY_POD))
        return watching + self._filed(self._bearing, watches)

    def _file(self, index: int, shape: Shape) -> None:
        """Index a demand by what makes another pod matter to it."""
        identity = identity_of(shape.key)
        for mark in (*identity.marks, EVERY_POD):
            self._bearing[mark].add(index)
        for mark in (*identity.watches, *sibling_marks(identity)):
            self._watching[mark].add(index)
        if shape.owner:
            self._owned[shape.owner].add(index)

    @staticmethod
    def _filed(index: Mapping[str, set[int]], words: Iterable[str]) -> list[int]:
        return [demand for word in words for demand in index.get(word, ())]


class _Table:
    """The demands as arrays, for all members that are alike."""

    def __init__(self, counter: RoomCounter, room: FreeRoom, demands: Sequence[Demand]) -> None:
        self._start = np.full(len(demands), UNKNOWN)
        charges: dict[int, Debits] = {}
        onces: dict[int, Debits] = {}
        sets: dict[int, Amounts] = {}
        patterns: dict[Hashable, dict[int, AdmittedPod]] = defaultdict(dict)
        for index, demand in enumerate(demands):
            if (found := lone(counter, room, demand)) is None:
                self._start[index] = 0
                continue
            charges[index], onces[index] = off_nodes(room, found), found.once
            if demand.is_set:
                sets[index] = size_of(found.unit)
            elif found.pattern:
                patterns[found.pattern][index] = found.unit[0][0]
        self._charges, self._once = _Needs.of_accounts(charges), _Needs.of_accounts(onces)
        self._sets = _Needs(sets)
        common = sorted(patterns.values(), key=len, reverse=True)[:_MOST_PATTERNS]
        self._sizes = _Sizes(pod.size for alike in common for pod in alike.values())
        self._patterns = [
            (
                next(iter(alike.values())),
                np.array(list(alike)),
                *np.unique([self._sizes.row(p.size) for p in alike.values()], return_inverse=True),
            )
            for alike in common
        ]

    def count(self, room: FreeRoom) -> IntArray:
        counts = self._start.copy()
        if 0 < len(self._sizes) * max(len(room.nodes), 1) <= _MOST_CELLS:
            fits = self._sizes.fits(room)
            for example, indexes, sizes, size_of_each in self._patterns:
                if pattern := pattern_in(room, example):
                    counts[indexes] = pattern.count(fits.take(sizes, axis=0))[size_of_each]
        if len(self._sets.indexes):
            # Python's integers, since a sum over nodes can exceed 64 bits.
            rows, free = room.nodes.rows, np.maximum(room.free, 0)
            totals = [sum(free[rows[r]].tolist()) if r in rows else 0 for r in self._sets.keys]
            counts[self._sets.indexes] = np.minimum(self._sets.fit_in(totals), MAX_COUNT)
        if self._charges.keys:
            charged = self._charges.indexes
            counts[charged] = np.minimum(counts[charged], self._charges.fit_in_accounts(room))
        if self._once.keys:
            counts[self._once.indexes[self._once.fit_in_accounts(room) == 0]] = 0
        return counts


class _Needs:
    """What some demands need of a few among many keys."""

    def __init__(self, needs: Mapping[int, Mapping[Any, int]]) -> None:
        self.indexes = np.array(list(needs), np.int64)
        self.keys: list[Any] = list({key: None for each in needs.values() for key in each})
        slots = {key: slot for slot, key in enumerate(self.keys)}
        width = max(map(len, needs.values()), default=0)
        # Short rows are filled up with a need for 1 of an endless last slot.
        rows = [
            [(slots[key], min(n, MAX_AMOUNT)) for key, n in each.items()]
            + [(-1, 1)] * (width - len(each))
            for each in needs.values()
        ]
        self._slots, self._amounts = np.array(rows, np.int64).reshape(len(rows), width, 2).T

    @staticmethod
    def of_accounts(debits: Mapping[int, Debits]) -> "_Needs":
        return _Needs(
            {
                index: {(account, key): n for account in each for key, n in each[account].items()}
                for index, each in debits.items()
                if each
            }
        )

    def fit_in_accounts(self, room: FreeRoom) -> IntArray:
        left = {account: room.account_free(account) for account in dict(self.keys)}
        return self.fit_in([left[account].get(key, 0) for account, key in self.keys])

    def fit_in(self, free: list[int]) -> IntArray:
        """How often each demand fits, given what is free of each key."""
        # A sum beyond 64 bits stands for no bound at all.
        amounts = np.array([*(min(max(n, 0), MAX_AMOUNT) for n in free), MAX_AMOUNT])[self._slots]
        each = np.where(amounts == MAX_AMOUNT, MAX_AMOUNT, amounts // self._amounts)
        counts: IntArray = each.min(axis=0, initial=MAX_AMOUNT)
        return counts


class _Sizes:
    """Distinct sizes of pods. Each distinct request of each resource is divided by only once."""

    def __init__(self, sizes: Iterable[Amounts]) -> None:
        distinct = {tuple(size.items()): size for size in sizes}
        self._rows = {key: row for row, key in enumerate(distinct)}
        self._requests = {
            resource: np.unique(
                [s.get(resource, 0) for s in distinct.values()], return_inverse=True
            )
            for resource in {resource for size in distinct.values() for resource in size}
        }

    def __len__(self) -> int:
        return len(self._rows)

    def row(self, size: Amounts) -> int:
        return self._rows[tuple(size.items())]

    def fits(self, room: FreeRoom) -> NDArray[np.int32]:
        """Sizes by nodes."""
        free = np.maximum(room.free, 0)
        fits = np.full((len(self), len(room.nodes)), MAX_COUNT, np.int32)
        for resource, (requests, request_of) in self._requests.items():
            row = room.nodes.rows.get(resource)
            have = np.zeros_like(free[0]) if row is None else free[row]
            each = np.minimum(have // np.maximum(requests, 1)[:, None], MAX_COUNT).astype(np.int32)
            if not requests[0]:
                each[0] = MAX_COUNT
            np.minimum(fits, each.take(request_of, axis=0), out=fits)
        return fits
