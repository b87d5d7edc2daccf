"""One member cluster as a process knows it: its facts and its holds."""

from collections.abc import Mapping
from itertools import compress

from moorage.api.quantity import Amounts
from moorage.estimate.facts import OWNER, POOL, REPELLING, SUCCEEDED, add_to
from moorage.estimate.holds.moving import make_up_for_displaced
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.hold_totals import HoldTotals
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.member.sources import is_node
from moorage.estimate.pods.traits import EVERY_POD

Usage = Mapping[str, tuple[int, int, int]]
"""For each resource: how much is allocatable, used and held."""


class Member:
    def __init__(self, name: str) -> None:
        self.name = name
        self.facts = ParsedFacts()
        self.totals = HoldTotals()
        self.unsettled: set[str] = set()
        """The bindings whose holds were affected since `settle` last found them in order."""
        self.changed_owners: set[str] | None = None
        """The workloads whose pods have changed, once a caller has put a set here."""
        self.stale = False
        """Its nodes were last heard of too long ago to count on."""
        self._falls_back = True
        self._room: FreeRoom | None = None

    @property
    def holds(self) -> Mapping[str, Hold]:
        return self.totals.holds

    @property
    def node_count(self) -> int:
        return len(self.facts.profiles)

    @property
    def answers(self) -> bool:
        """Whether its room can be counted."""
        return not self.stale or (self._falls_back and self.facts.summary is not None)

    def set_stale(self, stale: bool, fall_back: bool = True) -> None:
        """A stale member's room comes from its summary, less all of its holds, if it may."""
        if stale != self.stale:
            self._room = None
        self.stale, self._falls_back = stale, fall_back

    @property
    def room(self) -> FreeRoom:
        """The room that is left for new work. Fork it before changing it."""
        if self._room is None:
            room = FreeRoom(self.facts, self.totals, self.stale)
            make_up_for_displaced(room)
            self._room = room
        return self._room

    def apply(self, facts: Mapping[str, bytes | None]) -> bool:
        """Take in changed facts, `None` for those that are gone. True if room may have grown."""
        grown = self.facts.apply(facts)
        if facts:
            self._room = None
            if self.changed_owners is not None:
                about_pods = (key for key in facts if key.startswith((OWNER, SUCCEEDED)))
                self.changed_owners.update(key.partition("/")[2] for key in about_pods)
            if len(self.unsettled) < len(self.holds):
                self.unsettled |= self._affected(facts)
        return grown

    def set_hold(self, binding: str, hold: Hold | None) -> None:
        self.totals.set(binding, hold)
        self._room = None
        if hold:
            self.unsettled.add(binding)
        else:
            self.unsettled.discard(binding)

    def held_elsewhere(self) -> Mapping[str, Amounts]:
        """What is held on each account that is not one of its nodes."""
        return self.totals.sums(self.facts.source(self.stale).nodes)[1]

    @property
    def allocatable(self) -> Amounts:
        """Over all its nodes, or else from its summary. Do not change it."""
        if self.facts.summary and not self.node_count:
            return self.facts.summary.allocatable
        return self.facts.source().nodes.total

    def usage(self) -> Usage:
        held: Amounts = {}
        for hold in self.holds.values():
            for account, debit in hold.debits.items():
                if is_node(account) and not account.startswith(POOL):
                    add_to(held, debit)
        if (summary := self.facts.summary) and not self.node_count:
            free = summary.spare
        else:
            free = {}
            for account in self.facts.source().nodes.accounts:
                add_to(free, self.facts.free(account))
        totals = self.allocatable.items()
        return {r: (n, n - free.get(r, 0), held.get(r, 0)) for r, n in totals if n}

    def out_of_service(self) -> Amounts:
        """What stands unused on nodes that are cordoned or not ready."""
        nodes, unused = self.facts.source().nodes, Amounts()
        for account in compress(nodes.accounts, (~nodes.in_service).tolist()):
            add_to(unused, {r: n for r, n in self.facts.free(account).items() if n > 0})
        return unused

    def _affected(self, facts: Mapping[str, bytes | None]) -> set[str]:
        if self.facts.rules_changed:
            return set(self.holds)
        owners = {key.removeprefix(OWNER) for key in facts if key.startswith(OWNER)}
        bindings = self.totals.owned.under(owners)
        running, watchers = self.facts.pods, self.totals.watchers
        for group in {group for groups in self.facts.landed.values() for group in groups}:
            if group in running and (watchers or group.startswith(REPELLING)):
                traits = running[group].traits
                if EVERY_POD in traits.watches():
                    return set(self.holds)
                bindings |= watchers.watching(traits.marks())
                bindings |= self.totals.marked.under(traits.watches())
        return bindings
