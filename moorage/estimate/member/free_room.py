"""What is left of a member once its holds are taken out: the thing that room is counted on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from moorage.api.quantity import MAX_AMOUNT, Amounts
from moorage.estimate.facts import QUOTA, add_to, less
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.hold_totals import HoldTotals
from moorage.estimate.member.nodes import FloatArray, IntArray
from moorage.estimate.member.parsed_facts import Layout, ParsedFacts, lay_out_summary, usable
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import EVERY_POD, Traits

Peers = Iterator[tuple[Traits, Mapping[str, int]]]
"""Kinds of pod, each with its number on each node's account."""

NodeChange = tuple[int, list[int], list[int]]
"""A node's column, and what it had free before and after."""

_GOLDEN_RATIO = 0.6180339887
# Enough to order nodes that are all nearly full, too little to outweigh a much emptier one.
_LANE_BIAS = 0.25


class FreeRoom:
    """Changing a space never changes its member. It is void once the member changes."""

    def __init__(self, inventory: ParsedFacts, book: HoldTotals) -> None:
        self.inventory = inventory
        self.book = book
        self.layout: Layout = inventory.layout
        self.nodes = self.layout.nodes
        on_nodes, elsewhere = book.totals(self.nodes)
        self.free: IntArray = self.layout.free - on_nodes
        """Resources by nodes. It is negative only where holds overdraw a node."""
        self.overdrawn = bool(self.free.min(initial=0) < 0)
        """Whether any of `free` is, or has been, negative."""
        self.held = dict(elsewhere)
        """What is held on the accounts that are not columns of `free`."""
        self.is_empty = False
        self._watchers = book.watchers
        self._changed: dict[str, Hold | None] = {}
        self._absent: frozenset[str] = frozenset()
        self._lane = 0
        self._scores: FloatArray | None = None
        if self.layout.graded:
            self._fill_grades(book.holds.values())

    def fork(self, lane: int | None = None) -> "FreeRoom":
        other = copy(self)
        other.free, other.held = self.free.copy(), dict(self.held)
        other._changed, other._scores = dict(self._changed), None
        other._lane = self._lane if lane is None else lane
        return other

    def emptied(self) -> "FreeRoom":
        """The same member with no pods and no holds."""
        other = copy(self)
        other.is_empty, other.held, other._changed, other._scores = True, {}, {}, None
        if summary := self.layout.summary:
            whole = summary.allocatable
            other.layout = lay_out_summary(replace(summary, free=whole, spare=whole, grades=[]))
            other.nodes = other.layout.nodes
        other.free = usable(other.nodes.allocatable)
        return other

    def hold(self, binding: str) -> Hold | None:
        return self._changed[binding] if binding in self._changed else self.book.holds.get(binding)

    def holds(self) -> dict[str, Hold]:
        return {name: hold for name, hold in (self.book.holds | self._changed).items() if hold}

    def set_hold(self, binding: str, hold: Hold | None) -> list[NodeChange]:
        old = self.hold(binding)
        self._changed[binding] = hold
        changes = self._debit(old.debits, -1) if old else []
        if hold:
            changes += self._debit(hold.debits, 1)
            if hold.watches:
                # Watchers may name more bindings than they must, so none is ever taken out.
                if self._watchers is self.book.watchers:
                    self._watchers = self._watchers.copy()
                self._watchers.add(binding, hold.watches)
        return self._refill_grades(old, hold) if self.layout.graded else changes

    def vacate(self, groups: Iterable[str], credits: Mapping[str, Amounts]) -> None:
        """Carry on as if these groups of pods had gone, and had freed this much."""
        self._absent |= frozenset(groups)
        self._debit(credits, -1)

    def account_free(self, account: str) -> Amounts:
        """What the account has free, net of holds."""
        if (column := self.nodes.columns.get(account)) is not None:
            return dict(zip(self.nodes.resources, self.free[:, column].tolist(), strict=True))
        if account.startswith(QUOTA):
            quota = self.inventory.quotas[account.split("/")[1]][account]
            free = quota.terms.hard if self.is_empty else quota.free
        else:
            free = self.layout.summary.free if self.layout.summary else {}
        return less(free, self.held.get(account, {}))

    def fits(self, size: Amounts) -> IntArray:
        """How many pods of this size each node has the resources for."""
        if not size.keys() <= self.nodes.rows.keys():
            return np.zeros(len(self.nodes), np.int64)
        slots: IntArray = self.free[0]
        fits = slots
        for resource, value in size.items():
            if row := self.nodes.rows[resource]:
                by_resource = self.free[row] // value
                fits = np.minimum(fits, by_resource, out=by_resource)
        return np.maximum(fits, 0) if self.overdrawn or fits is slots else fits

    def scores(self) -> FloatArray:
        """How much each node is preferred: its mean free share of CPU and memory.

        Waves that run side by side each lean towards a different stretch of the nodes.
        """
        if self._scores is None:
            shares = self.nodes.shares
            self._scores = self.free[1] * shares[0] + self.free[2] * shares[1]
            if self._lane:
                self._scores += self._bias(np.arange(len(self.nodes)))
        return self._scores

    def peers(self, marks: Sequence[str]) -> Peers:
        """At least the running and held pods that bear one of the marks."""
        bindings = {name for mark in marks for name in self.book.marked(mark)}
        wanted = set(marks)
        for name, hold in self._changed.items():
            if hold and (EVERY_POD in wanted or not wanted.isdisjoint(hold.marks)):
                bindings.add(name)
        return self._pods(self.inventory.census.mentioning(marks), bindings)

    def watching(self, marks: Sequence[str]) -> Peers:
        """At least the running and held pods whose anti-affinity concerns such a pod."""
        return self._pods(self.inventory.census.repelling.of(marks), self._watchers.of(marks))

    @property
    def has_watchers(self) -> bool:
        return bool(self._watchers or self.inventory.census.repelling)

    def watches(self, marks: Sequence[str]) -> bool:
        return bool(self._watchers.of(marks) or self.inventory.census.repelling.of(marks))

    def _pods(self, groups: Iterable[str], bindings: Iterable[str]) -> Peers:
        if self.is_empty:
            return
        census = self.inventory.census
        for group in groups:
            if group not in self._absent:
                yield census[group].traits, census.spots(group)
        for hold in filter(None, map(self.hold, bindings)):
            for part in hold.parts:
                if isinstance(pod := self.inventory.admit(part.shape), AdmittedPod):
                    yield pod.traits, part.spots

    def _debit(self, debits: Mapping[str, Amounts], sign: int) -> list[NodeChange]:
        changes = []
        rows = self.nodes.rows
        for account, debit in debits.items():
            column = self.nodes.columns.get(account)
            if column is None:
                total = self.held[account] = dict(self.held.get(account, {}))
                add_to(total, debit, sign)
                continue
            before = self.free[:, column].tolist()
            after = before.copy()
            for resource, value in debit.items():
                if (row := rows.get(resource)) is not None:
                    after[row] -= value * sign
            if min(after) < 0:
                self.overdrawn, after = True, [max(value, -MAX_AMOUNT) for value in after]
            self.free[:, column] = after
            changes.append((column, before, after))
            if self._scores is not None:
                cpu, memory = self.nodes.shares[:, column].tolist()
                score = after[1] * cpu + after[2] * memory
                self._scores[column] = score + self._bias(column) if self._lane else score
        return changes

    def _bias(self, column: int | IntArray) -> float | FloatArray:
        return -_LANE_BIAS * ((column / len(self.nodes) - self._lane * _GOLDEN_RATIO) % 1)

    def _refill_grades(self, old: Hold | None, new: Hold | None) -> list[NodeChange]:
        before = self.free
        self.free = (self.layout.free if old else before).copy()
        self._fill_grades(self.holds().values() if old else filter(None, [new]))
        columns = np.flatnonzero((self.free != before).any(axis=0))
        ends = (free[:, columns].T.tolist() for free in (before, self.free))
        return list(zip(columns.tolist(), *ends, strict=True))

    def _fill_grades(self, holds: Iterable[Hold]) -> None:
        """Grade nodes have no names to hold by, so held pods go on them first fit."""
        pods: Counter[tuple[tuple[str, int], ...]] = Counter()
        for hold in holds:
            for part in hold.parts:
                pods[tuple(sorted(part.size.items()))] += part.spots.get(SUMMARY, 0)
        for size, count in sorted(pods.items(), reverse=True):
            fits = self.fits(dict(size))
            placed = np.minimum(fits, np.maximum(count - (fits.cumsum() - fits), 0))
            self.free -= self.nodes.matrix([dict(size)]) * placed
