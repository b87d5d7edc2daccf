"""A process's copies of the members, kept current from each one's change log."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

from moorage.estimate.holds.held_member import Member
from moorage.estimate.member.cluster_facts import CLUSTER_FACTS
from moorage.estimate.member.hold import Hold
from moorage.store.connection import Store

HOLD = "hold/"
_PAGE = 5000


@dataclass
class Copy:
    member: Member
    mark: str = ""
    """Names the write that it has read up to. Redis reuses offsets when it loses writes."""
    offset: int = -1
    facts: dict[str, bytes] = field(default_factory=dict)
    """The stored facts as bytes, in a cache that keeps them."""
    source: str = ""
    """`watch` or `snapshot`, if its nodes are reported."""
    reported: float = 0
    has_grown: bool = False
    """Whether a read may have brought more room, for the caller to clear."""

    @property
    def stale(self) -> bool:
        """Watched, and not heard from within `stale_seconds`."""
        return self.member.stale


class MemberCache:
    def __init__(self, store: Store, *, keep_facts: bool = False, holds: bool = True) -> None:
        self._store = store
        self._holds = holds
        self._keep_facts = keep_facts
        self.is_the_writers = False
        """It is the scheduler's, which knows the holds and the clusters' facts that it wrote."""
        self.stale_seconds = store.settings.stale_seconds
        self._copies: dict[str, Copy] = {}

    def read(self, name: str) -> Copy:
        """The member with its holds, as Redis has it now."""
        return self.read_all([name])[name]

    def read_all(self, names: Iterable[str]) -> dict[str, Copy]:
        """Members that are loaded already cost one round trip together."""
        copies = {name: self._copies.get(name) or Copy(Member(name)) for name in names}
        behind = list(copies)
        while behind:
            now, replies = self._store.run(
                "members/catch_up",
                members=[(name, copies[name].mark, copies[name].offset) for name in behind],
                holds=self._holds and not self.is_the_writers,
            )
            asked, behind = behind, behind[len(replies) :]
            for name, reply in zip(asked, replies, strict=False):
                mark, offset, source, reported, ready, changes = reply
                # Out of the cache while it changes, so that an interruption leaves no half copy.
                self.forget(name)
                if changes is None:
                    copy = copies[name] = Copy(Member(name))
                    if self._load(copy) > 1:
                        behind.append(name)  # Its pages are of different moments.
                else:
                    copy = copies[name]
                    fields = dict(zip(changes[::2], changes[1::2], strict=True))
                    for own in CLUSTER_FACTS if fields and self.is_the_writers else ():
                        fields.pop(own.encode(), None)
                    self._apply(copy, fields)
                copy.mark, copy.offset = mark.decode(), offset
                copy.source, copy.reported = source.decode(), float(reported)
                stale = copy.source == "watch" and float(now) - copy.reported > self.stale_seconds
                copy.has_grown |= stale != copy.stale
                copy.member.set_stale(stale, fall_back=ready == b"1")
                self._copies[name] = copy
        return copies

    @property
    def names(self) -> list[str]:
        return list(self._copies)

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
            if name.startswith(HOLD):
                holds[name.removeprefix(HOLD)] = value
            else:
                facts[name] = value
        if facts:
            copy.has_grown |= copy.member.apply(facts)
        for binding, value in holds.items() if self._holds else ():
            copy.member.set_hold(binding, Hold.from_json(value) if value else None)
        if self._keep_facts:
            for name, value in facts.items():
                if value is None:
                    copy.facts.pop(name, None)
                else:
                    copy.facts[name] = value
