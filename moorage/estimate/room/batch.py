"""Counts all of a wave's demands in one member, in a few passes over arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from moorage.api.base import MAX_COUNT
from moorage.api.quantity import MAX_AMOUNT, PODS, Amounts
from moorage.estimate.facts import Debits
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.member.own_pods import sibling_marks
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod, Unit, admit_pod, identity_of
from moorage.estimate.pods.shape import Demand, Shape
from moorage.estimate.pods.traits import EVERY_POD
from moorage.estimate.room.counting import RoomCounter
from moorage.estimate.room.patterns import Pattern, pattern_in, pattern_key
from moorage.estimate.room.sets.counting import size_of
from moorage.estimate.rules.table import once

UNKNOWN = -1

# Keeps a thousand sizes on thousands of nodes small in memory.
_CELLS_AT_ONCE = 500_000
_MOST_TABLES = 16


def likeness(room: FreeRoom, namespace: str) -> Hashable:
    """Equal in members that admit and charge the namespace's pods alike."""
    quotas = room.facts.quotas.get(namespace)
    terms = tuple([quota.terms for quota in quotas.values()]) if quotas else ()
    return room.facts.policies(namespace), terms, room.source.knows_nodes


class Lone(NamedTuple):
    """A demand in any like member that runs none of its pods."""

    unit: Unit
    each: Debits
    """What a unit takes off the nodes."""
    once: Debits


def lone(counter: RoomCounter, room: FreeRoom, demand: Demand) -> Lone | None:
    """`None` if its pods are refused."""
    unit = []
    for shape, pods in (part for part in demand.parts if part[1]):
        pod = admit_pod(room.facts.policies(shape.namespace), shape.key)
        if isinstance(pod, Limit):
            return None
        unit.append((pod, pods))
    # What a rule with no pattern charges may differ between like members. For a bound, omit it.
    charged = counter.charges(room.facts, [part for part in unit if pattern_key(part[0])])
    if isinstance(charged, Limit):
        return None
    if not room.source.knows_nodes:
        charged[SUMMARY] = size_of(unit)
    is_charged = counter.holds_quotas and not demand.is_set
    return Lone(unit, charged, once(room.facts, unit[0][0]) if is_charged else {})


class Batch:
    """A wave's demands, with what is worked out once for all members."""

    def __init__(self, demands: Sequence[Demand]) -> None:
        self.demands = demands
        self.indexes = {demand: index for index, demand in enumerate(demands)}
        self.sets = np.array([demand.is_set for demand in demands], bool)
        self._namespaces = sorted({shape.namespace for d in demands for shape, _ in d.parts})
        self._tables: dict[Hashable, _Table] = {}
        self._bearing: dict[str, set[int]] = defaultdict(set)
        self._watching: dict[str, set[int]] = defaultdict(set)
        self._owned: dict[str, set[int]] = defaultdict(set)
        for index, demand in enumerate(demands):
            if not demand.is_set:
                self._file(index, demand.parts[0][0])

    def count(self, counter: RoomCounter, room: FreeRoom) -> IntArray:
        """Each demand's room, a bound for a set, and `UNKNOWN` where there is no shortcut."""
        alike = (counter, *(likeness(room, namespace) for namespace in self._namespaces))
        if alike not in self._tables:
            if len(self._tables) >= _MOST_TABLES:
                del self._tables[next(iter(self._tables))]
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
            unit, charges[index], onces[index] = found
            if demand.is_set:
                sets[index] = size_of(unit)
            elif (key := pattern_key(unit[0][0])) is not None:
                patterns[key][index] = unit[0][0]
        self._charges, self._once = _Needs.of_accounts(charges), _Needs.of_accounts(onces)
        self._sets = _Needs(sets)
        self._patterns = list(map(_Sizes, patterns.values()))

    def count(self, room: FreeRoom) -> IntArray:
        counts = self._start.copy()
        for sizes in self._patterns:
            if pattern := pattern_in(room, sizes.example):
                counts[sizes.indexes] = sizes.count(room, pattern)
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
    """The replicas of one pattern. Each distinct request of each resource is divided by once."""

    def __init__(self, pods: Mapping[int, AdmittedPod]) -> None:
        self.example = next(iter(pods.values()))
        self.indexes = np.array(list(pods))
        sizes = [pod.size for pod in pods.values()]
        resources = sorted({resource for size in sizes for resource in size} - {PODS})
        matrix = np.array([[size.get(r, 0) for r in (PODS, *resources)] for size in sizes])
        distinct, self._size_of = np.unique(matrix, axis=0, return_inverse=True)
        self._sizes = len(distinct)
        self._requests = {
            resource: np.unique(column, return_inverse=True)
            for resource, column in zip(resources, distinct.T[1:], strict=True)
        }

    def count(self, room: FreeRoom, pattern: Pattern) -> IntArray:
        by_domain = np.zeros((self._sizes, len(pattern.allowance)), np.int64)
        step = max(_CELLS_AT_ONCE // self._sizes, 1)
        for first in range(0, len(pattern.open), step):
            columns = pattern.open[first : first + step]
            domains = pattern.domain[columns]
            starts = np.flatnonzero(np.diff(domains, prepend=-1)) if pattern.rule else [0]
            fits = self._fits(room, columns, pattern.most[columns])
            by_domain[:, domains[starts]] += np.add.reduceat(fits, starts, axis=1, dtype=np.int64)
        if pattern.rule:
            levelled = by_domain[:, pattern.levelled]
            floor = levelled.min(axis=1, keepdims=True) if levelled.size else 0
            np.minimum(by_domain, floor + pattern.allowance, out=by_domain)
        counts: IntArray = by_domain.sum(axis=1)[self._size_of]
        return counts

    def _fits(self, room: FreeRoom, columns: IntArray, most: IntArray) -> NDArray[np.int32]:
        """Sizes by nodes."""
        free = np.maximum(room.free[:, columns], 0)
        slots: IntArray = np.minimum(free[0], most)
        fits: NDArray[np.int32] | None = None
        for resource, (requests, request_of) in self._requests.items():
            row = room.nodes.rows.get(resource)
            have = np.zeros_like(slots) if row is None else free[row]
            each = np.minimum(have // np.maximum(requests, 1)[:, None], slots).astype(np.int32)
            if not requests[0]:
                each[0] = slots
            fits = (
                each[request_of] if fits is None else np.minimum(fits, each[request_of], out=fits)
            )
        return slots[None].astype(np.int32) if fits is None else fits
