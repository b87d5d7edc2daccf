"""A process's copies of the members, kept current from each one's change log."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.estimate.holds.held_member import Member
from moorage.estimate.member.hold import Hold
from moorage.store.connection import Store

_HOLD = "hold/"
_REPLICATION_ID_LENGTH = 40


@dataclass
class Copy:
    member: Member
    history: str
    """Names one run of Redis and one life of the member. Offsets compare only within it."""
    offset: int = 0
    stale: bool = False
    """Watched, and not heard from within `stale_seconds`."""
    facts: dict[str, bytes] = field(default_factory=dict)
    """The stored facts as bytes, in a cache that keeps them."""

    @property
    def born(self) -> str:
        return self.history[_REPLICATION_ID_LENGTH:]


class MemberCache:
    def __init__(self, store: Store, *, keep_facts: bool = False, holds: bool = True) -> None:
        self._store = store
        self._holds = holds
        self._keep_facts = keep_facts
        self._copies: dict[str, Copy] = {}

    def read(self, name: str) -> Copy:
        """The member with its holds, as Redis has it now."""
        # Out of the cache while it changes, so that an interrupted read leaves no half copy.
        copy = self._copies.pop(name, None) or Copy(Member(name), history="")
        try:
            reply = self._store.run(
                "members/catch_up", member=name, history=copy.history, offset=copy.offset
            )
        except Exception:
            self._copies[name] = copy
            raise
        history, offset, source, age, changes = reply
        if changes is None:
            copy = Copy(Member(name), history.decode())
            with self._store.reaching():
                self._apply(copy, self._store.redis.hgetall(self._store.key("facts", name)))
        elif changes:
            self._apply(copy, dict(zip(changes[::2], changes[1::2], strict=True)))
        copy.offset = offset
        copy.stale = source == b"watch" and float(age) > self._store.settings.stale_seconds
        self._copies[name] = copy
        return copy

    def forget(self, name: str) -> None:
        self._copies.pop(name, None)

    def keep_only(self, names: Mapping[str, object]) -> None:
        self._copies = {name: copy for name, copy in self._copies.items() if name in names}

    def _apply(self, copy: Copy, fields: Mapping[bytes, bytes | None]) -> None:
        facts: dict[str, bytes | None] = {}
        holds: dict[str, bytes | None] = {}
        for raw_name, value in fields.items():
            name = raw_name.decode()
            if name.startswith(_HOLD):
                holds[name.removeprefix(_HOLD)] = value
            else:
                facts[name] = value
        if facts:
            copy.member.apply(facts)
        for binding, value in holds.items() if self._holds else ():
            copy.member.set_hold(binding, Hold.from_json(value) if value else None)
        if self._keep_facts:
            for name, value in facts.items():
                if value is None:
                    copy.facts.pop(name, None)
                else:
                    copy.facts[name] = value


def reported_members(store: Store) -> set[str]:
    """The members whose nodes are stored, by a watcher or from a snapshot."""
    with store.reaching():
        return {name.decode() for name in store.redis.smembers(store.key("members"))}
