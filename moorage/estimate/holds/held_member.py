"""One member cluster as a process knows it: its facts and its holds."""

from collections.abc import Mapping

from moorage.api.quantity import Amounts
from moorage.estimate.facts import OWNER, QUOTA, REPELLING, add_to
from moorage.estimate.holds.moving import make_up_for_displaced
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.hold_totals import HoldTotals
from moorage.estimate.member.parsed_facts import ParsedFacts


class Member:
    def __init__(self, name: str) -> None:
        self.name = name
        self.inventory = ParsedFacts()
        self.book = HoldTotals()
        self.unsettled: set[str] = set()
        """The bindings whose holds were affected since `settle` last found them in order."""
        self._space: FreeRoom | None = None

    @property
    def holds(self) -> Mapping[str, Hold]:
        return self.book.holds

    @property
    def node_count(self) -> int:
        return len(self.inventory.profiles)

    @property
    def space(self) -> FreeRoom:
        """The room that is left for new work. Fork it before changing it."""
        if self._space is None:
            space = FreeRoom(self.inventory, self.book)
            make_up_for_displaced(space)
            self._space = space
        return self._space

    def apply(self, facts: Mapping[str, bytes | None]) -> bool:
        """Take in changed facts, `None` for those that are gone. True if room may have grown."""
        grown = self.inventory.apply(facts)
        if facts:
            self._space = None
            if len(self.unsettled) < len(self.holds):
                self.unsettled |= self._affected(facts)
        return grown

    def set_hold(self, binding: str, hold: Hold | None) -> None:
        self.book.set(binding, hold)
        self._space = None
        if hold:
            self.unsettled.add(binding)
        else:
            self.unsettled.discard(binding)

    def usage(self) -> dict[str, tuple[int, int, int]]:
        """For each resource: how much is allocatable, used and held."""
        held: Amounts = {}
        for hold in self.holds.values():
            for account, debit in hold.debits.items():
                if not account.startswith(QUOTA):
                    add_to(held, debit)
        layout = self.inventory.layout
        if layout.summary:
            allocatable, free = layout.summary.allocatable, layout.summary.spare
        else:
            # Python's integers, since a sum over nodes can exceed 64 bits.
            sums = map(sum, layout.nodes.allocatable.tolist())
            allocatable, free = dict(zip(layout.nodes.resources, sums, strict=True)), {}
            for account in layout.nodes.accounts:
                add_to(free, self.inventory.node_free(account))
        return {r: (n, n - free.get(r, 0), held.get(r, 0)) for r, n in allocatable.items() if n}

    def _affected(self, facts: Mapping[str, bytes | None]) -> set[str]:
        if self.inventory.rules_changed:
            return set(self.holds)
        owners = {key.removeprefix(OWNER) for key in facts if key.startswith(OWNER)}
        bindings = {name for name, hold in self.holds.items() if hold.owner in owners}
        census, watchers = self.inventory.census, self.book.watchers
        for group in {group for groups in self.inventory.landed.values() for group in groups}:
            if group in census and (watchers or group.startswith(REPELLING)):
                traits = census[group].traits
                bindings |= watchers.of(traits.marks())
                bindings.update(*map(self.book.marked, traits.watches()))
        return bindings
