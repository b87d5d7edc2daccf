"""A process's copies of the members, kept current from each one's change log."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

from moorage.estimate.holds.held_member import Member
from moorage.estimate.member.hold import Hold
from moorage.store.connection import Store
from moorage.store.members.names import reported_members as reported_members

_HOLD = "hold/"
_PAGE = 5000


@dataclass
class Copy:
    member: Member
    mark: str = ""
    """Names the write that it has read up to. Redis reuses offsets when it loses writes."""
    offset: int = -1
    facts: dict[str, bytes] = field(default_factory=dict)
    """The stored facts as bytes, in a cache that keeps them."""
    new_holds: dict[str, Hold] = field(default_factory=dict)
    """Those that the last read brought."""

    @property
    def stale(self) -> bool:
        """Watched, and not heard from within `stale_seconds`."""
        return self.member.stale


class MemberCache:
    def __init__(self, store: Store, *, keep_facts: bool = False, holds: bool = True) -> None:
        self._store = store
        self._holds = holds
        self._keep_facts = keep_facts
        self._copies: dict[str, Copy] = {}

    def read(self, name: str) -> Copy:
        """The member with its holds, as Redis has it now."""
        return self.read_all([name])[name]

    def read_all(self, names: Iterable[str]) -> dict[str, Copy]:
        """Members that are loaded already cost one round trip together."""
        copies = {name: self._copies.get(name) or Copy(Member(name)) for name in names}
        behind = list(copies)
        while behind:
            replies = self._store.run(
                "members/catch_up",
                members=[(name, copies[name].mark, copies[name].offset) for name in behind],
                stale_seconds=self._store.settings.stale_seconds,
            )
            asked, behind = behind, behind[len(replies) :]
            for name, (mark, offset, stale, ready, changes) in zip(asked, replies, strict=False):
                # Out of the cache while it changes, so that an interruption leaves no half copy.
                self.forget(name)
                if changes is None:
                    copy = copies[name] = Copy(Member(name))
                    if self._load(copy) > 1:
                        behind.append(name)  # Its pages are of different moments.
                else:
                    copy = copies[name]
                    self._apply(copy, dict(zip(changes[::2], changes[1::2], strict=True)))
                copy.mark, copy.offset = mark.decode(), offset
                copy.member.set_stale(bool(stale), fall_back=bool(ready))
                self._copies[name] = copy
        return copies

    def take_own(self, copy: Copy, holds: Mapping[str, Hold | None], mark: str) -> None:
        """Take in the one write that follows the copy's last, which this process has made."""
        for binding, hold in holds.items():
            copy.member.set_hold(binding, hold)
        copy.mark, copy.offset = mark, copy.offset + 1

    def loaded(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._copies]

    def forget(self, name: str) -> None:
        self._copies.pop(name, None)

    def keep_only(self, names: Container[str]) -> None:
        self._copies = {name: copy for name, copy in self._copies.items() if name in names}

    def _load(self, copy: Copy) -> int:
        """Returns the number of pages that it took."""
        key, fields, cursor, pages = self._store.key("facts", copy.member.name), {}, 0, 0
        with self._store.reaching():
            while cursor or not pages:
                cursor, page = self._store.redis.hscan(key, cursor, count=_PAGE)
                fields.update(page)
                pages += 1
        self._apply(copy, fields)
        return pages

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
        copy.new_holds = {}
        for binding, value in holds.items() if self._holds else ():
            if value:
                copy.new_holds[binding] = Hold.from_json(value)
            copy.member.set_hold(binding, copy.new_holds.get(binding))
        if self._keep_facts:
            for name, value in facts.items():
                if value is None:
                    copy.facts.pop(name, None)
                else:
                    copy.facts[name] = value
