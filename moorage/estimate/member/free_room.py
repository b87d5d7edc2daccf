"""What is left of a member once its holds are taken out: the thing that room is counted on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy

import numpy as np

from moorage.api.quantity import MAX_AMOUNT, Amounts
from moorage.estimate.facts import QUOTA, add_to, less
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.hold_totals import HoldTotals
from moorage.estimate.member.node_pools import with_future_nodes
from moorage.estimate.member.nodes import FloatArray, IntArray
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.member.pod_index import MarkIndex
from moorage.estimate.member.sources import Grades, Source, fits
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import EVERY_POD, Traits

Peers = Iterator[tuple[Traits, Mapping[str, int]]]
"""Kinds of pod, each with its number on each node's account."""


class FreeRoom:
    """Changing it never changes its member. It is void once the member changes."""

    def __init__(self, facts: ParsedFacts, totals: HoldTotals, stale: bool = False) -> None:
        self.facts, self.totals = facts, totals
        self.source = facts.source(stale)
        self.nodes = self.source.nodes
        on_nodes, elsewhere = totals.sums(self.nodes)
        self.free: IntArray = self.source.free - on_nodes
        """Resources by nodes. It is negative only where holds overdraw a node."""
        self.held = dict(elsewhere)
        """What is held on the accounts that are not columns of `free`."""
        self.is_empty = False
        self._changed: dict[str, Hold | None] = {}
        # Of the changed holds. They may name more bindings than they must, so none is taken out.
        self._marked, self._watchers = MarkIndex(), MarkIndex()
        self._absent: frozenset[str] = frozenset()
        self._scores: FloatArray | None = None
        if self.source.pours_holds:
            self.source.pour(self.free, totals.holds.values())

    def fork(self) -> "FreeRoom":
        other = copy(self)
        other.free, other.held = self.free.copy(), dict(self.held)
        other._changed, other._scores = dict(self._changed), None
        other._marked, other._watchers = self._marked.copy(), self._watchers.copy()
        return other

    def with_pools(self) -> "FreeRoom":
        """A fork that also has the nodes that pools could add. With no pools, this very room."""
        if not self.source.knows_nodes or (nodes := with_future_nodes(self.facts)) is None:
            return self
        other = self.fork()
        other.source, other.nodes = Source(nodes, nodes.allocatable), nodes
        real = [nodes.rows[resource] for resource in self.nodes.resources], slice(len(self.nodes))
        other.source.free[real], other.source.staying[real] = self.source.free, self.source.staying
        other.free = other.source.free.copy()
        other.free[real] = self.free
        for account, amounts in nodes.awaited.items():
            held = self._held_of(account, amounts)
            for resource, amount in amounts.items():
                place = nodes.rows[resource], nodes.columns[account]
                other.source.free[place] = amount
                other.free[place] = amount - held.get(resource, 0)
        other._debit({a: other.held.pop(a) for a in self.held if a in nodes.columns}, 1)
        return other

    def _held_of(self, account: str, resources: Iterable[str]) -> Amounts:
        """From the holds themselves, since `free` has no row for what no real node has."""
        held: Amounts = {}
        for hold in self.holds().values():
            debit = hold.debits.get(account, {})
            add_to(held, {resource: debit.get(resource, 0) for resource in resources})
        return held

    def emptied(self) -> "FreeRoom":
        """The member with no holds and no pods that could go, to count on and not to change."""
        other = copy(self)
        other.is_empty, other.held, other._changed, other._scores = True, {}, {}, None
        other.source = self.source.emptied()
        other.nodes, other.free = other.source.nodes, other.source.free
        return other

    def hold(self, binding: str) -> Hold | None:
        changed = self._changed
        return changed[binding] if binding in changed else self.totals.holds.get(binding)

    def holds(self) -> dict[str, Hold]:
        return {name: hold for name, hold in (self.totals.holds | self._changed).items() if hold}

    def set_hold(self, binding: str, hold: Hold | None) -> list[int]:
        """Returns the columns of `free` that have changed."""
        old = self.hold(binding)
        self._changed[binding] = hold
        columns = self._debit(old.debits, -1) if old else []
        if hold:
            columns += self._debit(hold.debits, 1)
            self._marked.add(binding, hold.marks)
            self._watchers.add(binding, hold.watches)
        if not self.source.pours_holds:
            return columns
        before, self.free = self.free, (self.source.free if old else self.free).copy()
        self.source.pour(self.free, self.holds().values() if old else filter(None, [hold]))
        return list(map(int, np.flatnonzero((self.free != before).any(axis=0))))

    def vacate(
        self,
        groups: Iterable[str],
        credits: Mapping[str, Amounts],
        pods: Sequence[tuple[Amounts, int]] = (),
    ) -> None:
        """Carry on as if these groups of pods had gone, and had freed this much.

        `pods` are their sizes and numbers, in a member whose nodes are not known.
        """
        self._absent |= frozenset(groups)
        if pods and isinstance(self.source, Grades):
            self.source = self.source.without(pods)
            self.nodes, self.free = self.source.nodes, self.source.free.copy()
            self.source.pour(self.free, self.holds().values())
        if SUMMARY in credits and SUMMARY in self.nodes.columns:
            # A summary bounds the count once more, beside its column.
            held = self.held[SUMMARY] = dict(self.held.get(SUMMARY, {}))
            add_to(held, credits[SUMMARY], -1)
        self._debit(credits, -1)

    def has(self, group: str) -> bool:
        """Whether these running pods are taken to be there."""
        return not self.is_empty and group not in self._absent

    def account_free(self, account: str) -> Amounts:
        """What the account has free, net of holds. Do not change it."""
        if (column := self.nodes.columns.get(account)) is not None:
            return dict(zip(self.nodes.resources, self.free[:, column].tolist(), strict=True))
        if self.is_empty and account.startswith(QUOTA):
            return self.facts.quotas[account.split("/")[1]][account].hard
        free, held = self.facts.free(account), self.held.get(account)
        return less(free, held) if held else free

    def held_on(self, account: str) -> Amounts:
        if (column := self.nodes.columns.get(account)) is None:
            return self.held.get(account, {})
        held = self.source.free[:, column] - self.free[:, column]
        return dict(zip(self.nodes.resources, held.tolist(), strict=True))

    def fits(self, size: Amounts) -> IntArray:
        """How many pods of this size each node has the resources for."""
        return fits(self.nodes.rows, self.free, self.source.counted(size))

    def scores(self) -> FloatArray:
        """How much each node is preferred: its mean free share of CPU and memory."""
        if self._scores is None:
            shares = self.nodes.shares
            self._scores = self.free[1] * shares[0] + self.free[2] * shares[1]
        return self._scores

    def peers(self, marks: Sequence[str]) -> Peers:
        """At least the running and held pods that bear one of the marks."""
        if EVERY_POD in marks:
            bindings = set(self.holds())
        else:
            bindings = self.totals.marked.under(marks) | self._marked.under(marks)
        return self._pods(self.facts.pods.bearing(marks), bindings)

    def watching(self, marks: Sequence[str]) -> Peers:
        """At least the running and held pods whose anti-affinity concerns such a pod."""
        bindings = self.totals.watchers.watching(marks) | self._watchers.watching(marks)
        return self._pods(self.facts.pods.repelling.watching(marks), bindings)

    def borne(self, marks: Iterable[str]) -> set[str]:
        """Those of the marks that a running or held pod may bear."""
        indexes = (self.facts.pods.marked, self.totals.marked, self._marked)
        return {mark for index in indexes for mark in index.marks() & marks}

    def bears_any(self, watches: Sequence[str]) -> bool:
        return EVERY_POD in watches or bool(self.borne(watches))

    def watched(self, marks: Iterable[str]) -> set[str]:
        """Those of the marks that a running or held pod may watch."""
        indexes = (self.facts.pods.repelling, self.totals.watchers, self._watchers)
        return {mark for index in indexes if index for mark in index.marks() & marks}

    @property
    def has_watchers(self) -> bool:
        return bool(self.facts.pods.repelling or self.totals.watchers or self._watchers)

    def _pods(self, groups: Iterable[str], bindings: Iterable[str]) -> Peers:
        if self.is_empty:
            return
        running = self.facts.pods
        for group in groups:
            if group not in self._absent:
                yield running[group].traits, running.spots(group)
        for hold in filter(None, map(self.hold, bindings)):
            for part in hold.parts:
                if isinstance(pod := self.facts.admit(part.shape), AdmittedPod):
                    yield pod.traits, part.spots

    def _debit(self, debits: Mapping[str, Amounts], sign: int) -> list[int]:
        columns = []
        rows, free = self.nodes.rows, self.free
        for account, debit in debits.items():
            column = self.nodes.columns.get(account)
            if column is None:
                total = self.held[account] = dict(self.held.get(account, {}))
                add_to(total, debit, sign)
                continue
            for resource, value in debit.items():
                if (row := rows.get(resource)) is not None:
                    left = free.item(row, column) - value * sign
                    free[row, column] = left if left >= 0 else max(left, -MAX_AMOUNT)
            columns.append(column)
            if self._scores is not None:
                shares = self.nodes.shares
                cpu, memory = free.item(1, column), free.item(2, column)
                self._scores[column] = cpu * shares.item(0, column) + memory * shares.item(
                    1, column
                )
        return columns
