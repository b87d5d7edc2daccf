"""One member's holds, with when each was made and what has been heard of its pods."""

from dataclasses import dataclass, field
from typing import NamedTuple

from moorage.api.quantity import Amounts
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.settling import note_made, settle
from moorage.estimate.member.hold import Hold, frees_room

# A node that changes can unsettle every hold, and one cycle must not take long.
_SETTLED_AT_ONCE = 2000


class Shown(NamedTuple):
    """The pods that a binding's status has shown in the member."""

    created: int
    bound: int
    at: float


@dataclass(slots=True)
class Heard:
    """What is known of a member beside its facts."""

    source: str = ""
    """`watch` or `snapshot`, if its nodes are reported."""
    reported: float = 0
    summarised: float = 0
    """When its summary was last taken while it was ready."""
    ready: bool = False
    unbound: Amounts = field(default_factory=dict)
    """What its Pending pods request, which grades leave out."""
    unseen: int = 0
    """Holds in a row that expired with no pod seen."""
    awaited: dict[str, float] = field(default_factory=dict)
    """When each node that a pool could add was first found held."""


@dataclass(slots=True)
class Unsaved:
    holds: dict[str, Hold | None] = field(default_factory=dict)
    """Each changed one as it was before."""
    made: set[str] = field(default_factory=set)
    shown: set[str] = field(default_factory=set)
    facts: dict[str, bytes | None] = field(default_factory=dict)
    heard: bool = False

    def __bool__(self) -> bool:
        return bool(self.holds or self.made or self.shown or self.facts or self.heard)


class MemberHolds:
    def __init__(self, member: Member, heard: Heard | None = None) -> None:
        self.member, self.heard = member, heard or Heard()
        self.made: dict[str, float] = {}
        """When each hold was made, the oldest first."""
        self.shown: dict[str, Shown] = {}
        self.given_up: dict[str, float] = {}
        """When each binding was last told that its node pool is left out."""
        self.unsaved = Unsaved()
        self.has_grown = False
        """There may be more room, and the queue has not been told."""

    @property
    def goes_by_summary(self) -> bool:
        """Where nodes are known they decide, unless their watcher has gone quiet."""
        return not self.heard.source or self.member.stale

    def promise(self, key: str, hold: Hold | None, now: float) -> None:
        """The hold of a decision. Its wave has told the queue of any room that this frees."""
        if frees_room(self.member.holds.get(key), hold):
            self.show(key, None)  # The pods that its status has shown may be those that now go.
        self._set(key, hold)
        if hold:
            self.made.pop(key, None)
            self.made[key] = now
            self.unsaved.made.add(key)
            note_made(self.member, key)

    def regain(self, key: str, hold: Hold | None, now: float) -> None:
        """The hold for the pods that a job has lost."""
        self.has_grown |= frees_room(self.member.holds.get(key), hold)
        self.show(key, None)
        self.promise(key, hold, now)

    def shrink(self, key: str, hold: Hold | None) -> None:
        """With `None` the hold ends."""
        if key in self.member.holds:
            self._set(key, hold)
            self.has_grown = True

    def show(self, key: str, shown: Shown | None) -> None:
        if self.shown.pop(key, None) or shown:
            self.unsaved.shown.add(key)
        if shown:
            self.shown[key] = shown

    def set_facts(self, facts: dict[str, bytes | None]) -> None:
        self.member.apply(facts)
        self.unsaved.facts |= facts

    def note(self, **heard: object) -> None:
        for name, value in heard.items():
            if getattr(self.heard, name) != value:
                setattr(self.heard, name, value)
                self.unsaved.heard = True

    def settle(self) -> None:
        """Have pods that were reported take over their holds."""
        for key, hold in settle(self.member, _SETTLED_AT_ONCE).items():
            self.shrink(key, hold)
            if hold is None:
                self.note(unseen=0)  # Its pods have all arrived, so the member receives its work.

    def take_back(self) -> None:
        for key, hold in self.unsaved.holds.items():
            self.member.set_hold(key, hold)

    def _set(self, key: str, hold: Hold | None) -> None:
        old = self.member.holds.get(key)
        if old or hold:
            self.unsaved.holds.setdefault(key, old)
            self.member.set_hold(key, hold)
        if hold is None:
            self.show(key, None)
            self.given_up.pop(key, None)
            if self.made.pop(key, None) is not None:
                self.unsaved.made.add(key)
