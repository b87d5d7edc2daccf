"""How full the members are. It reads the sums of their holds, however many those are."""

from collections import Counter
from collections.abc import Iterable, Mapping

from moorage.estimate.facts import LOAD
from moorage.estimate.member.summary import SUMMARY
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache

Usage = Mapping[str, tuple[int, int, int]]
"""For each resource: how much is allocatable, used and held."""


class UsageReader:
    """Keeps the members between reads, so that a later one reads only what has changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._members = MemberCache(store, holds=False)

    def read(self, names: Iterable[str]) -> dict[str, Usage]:
        usage: dict[str, Usage] = {}
        for name, copy in self._members.read_all(names).items():
            held, figures = self._held(name), copy.member.usage().items()
            usage[name] = {r: (allocatable, used, held[r]) for r, (allocatable, used, _) in figures}
        self._members.keep_only(usage)
        return usage

    def _held(self, member: str) -> Counter[str]:
        held, cursor = Counter[str](), None
        while cursor != b"0":
            page = (cursor or b"0").decode()
            cursor, *sums = self._store.run(
                "operating/held", member=member, cursor=page, node=LOAD, summary=SUMMARY
            )
            held.update({r.decode(): int(n) for r, n in zip(sums[::2], sums[1::2], strict=True)})
        return held
