"""Keeps a wave's members current while it commits, so that Redis has little left to check.

The commit must look at every hold that others have made since the wave read a member, for rules
between pods. This process has to read those holds anyway, and is not the one core that all share.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from moorage.estimate.member.hold import Hold
from moorage.estimate.pods.traits import EVERY_POD
from moorage.place.wave.outcome import Outcome
from moorage.store.members.cache import Copy, MemberCache


class Rivals:
    def __init__(self, cache: MemberCache, seen: Mapping[str, Copy]) -> None:
        self.read_at = {name: copy.offset for name, copy in seen.items()}
        self.offsets = dict(self.read_at)
        """How far each member's log has been searched for rivals."""
        self._cache = cache
        self._copies = dict(seen)
        self._behind = set(seen)
        self._own: dict[tuple[str, str], Hold | None] = {}
        self._marks: dict[str, set[str]] = defaultdict(set)
        self._watches: dict[str, set[str]] = defaultdict(set)

    def catch_up(self) -> None:
        for name, copy in self._cache.read_all(self._behind & self._copies.keys()).items():
            if copy is not self._copies[name]:
                del self._copies[name]  # It was reloaded, so only Redis knows what is new.
                continue
            self.offsets[name] = copy.offset
            for binding, hold in copy.new_holds.items():
                if hold != self._own.get((name, binding)):
                    self._marks[name].update(hold.marks, [EVERY_POD])
                    self._watches[name].update(hold.watches)
        self._behind.clear()

    def meet(self, name: str, hold: Hold) -> bool:
        """Whether the hold's pods and a rival's could matter to each other."""
        return name in self._marks and not (
            self._marks[name].isdisjoint(hold.watches)
            and self._watches[name].isdisjoint((*hold.marks, EVERY_POD))
        )

    def held_for(self, name: str, binding: str) -> int | None:
        """The pods that the binding's hold aims at, as this process has the member, if it does."""
        if name not in self._copies:
            return None
        hold = self._copies[name].member.holds.get(binding)
        return sum(part.target for part in hold.parts) if hold else 0

    def committed(self, outcomes: Iterable[Outcome], marks: Mapping[str, str]) -> None:
        """`marks` has the members that nobody else had written to. Those need no reading back."""
        holds: dict[str, dict[str, Hold | None]] = defaultdict(dict)
        for outcome in outcomes:
            key = outcome.binding.key
            for name, hold in outcome.holds.items():
                holds[name][key] = hold
        for name, own in holds.items():
            if name in marks and name in self._copies:
                self._cache.take_own(self._copies[name], own, marks[name])
                self.offsets[name] += 1
            else:
                self._behind.add(name)
                self._own.update(((name, key), hold) for key, hold in own.items())
