"""Writing what is known of a member's nodes and pods, from a watcher or a snapshot."""

from collections.abc import Mapping

from moorage.api.errors import MoorageError, Unavailable
from moorage.estimate.holds.settling import settle
from moorage.estimate.member.summary import SUMMARY
from moorage.store.connection import Blobs, Store
from moorage.store.leadership import Leadership
from moorage.store.members.cache import Copy, MemberCache

_TRIES = 100


class OutOfStep(MoorageError):
    """Redis may have lost earlier reports, so changes are not enough: `replace` the facts."""


class Reporter:
    """Reports one member. With a `leadership` the member is watched, and can go stale."""

    def __init__(self, store: Store, name: str, leadership: Leadership | None = None) -> None:
        self._store = store
        self._name = name
        self._fence = leadership.fence if leadership else None
        self._cache = MemberCache(store, keep_facts=True)
        self._history: str | None = None

    def replace(self, facts: Mapping[str, bytes]) -> None:
        """Make the stored member equal to `facts`, writing only what differs."""
        copy = self._cache.read(self._name)
        changes: dict[str, bytes | None] = dict.fromkeys(copy.facts.keys() - facts - {SUMMARY})
        changes.update((k, fact) for k, fact in facts.items() if copy.facts.get(k) != fact)
        self._write(copy, changes)

    def change(self, changes: Mapping[str, bytes | None]) -> None:
        """Store changed facts. With none it says that the member is still heard from."""
        copy = self._cache.read(self._name)
        if copy.history != self._history:
            raise OutOfStep(self._name)
        self._write(copy, changes)

    def _write(self, copy: Copy, changes: Mapping[str, bytes | None]) -> None:
        self._history = None
        freed = False
        try:
            for _ in range(_TRIES):
                freed = copy.member.apply(changes) or freed
                if self._try(copy, changes, freed):
                    self._history = self._cache.read(self._name).history
                    return
                copy = self._reread(copy)
            raise Unavailable(f"the holds of {self._name} change too fast to report it")
        except BaseException:
            # The copy has taken changes that Redis has not.
            self._cache.forget(self._name)
            raise

    def _reread(self, copy: Copy) -> Copy:
        fresh = self._cache.read(self._name)
        if copy.born and fresh.history != copy.history:
            raise OutOfStep(self._name)
        return fresh

    def _try(self, copy: Copy, changes: Mapping[str, bytes | None], freed: bool) -> bool:
        """Pods and the holds that they take over are stored in one step."""
        blobs = Blobs()
        holds = settle(copy.member)
        stored = self._store.run(
            "members/report",
            blobs,
            member=self._name,
            born=copy.born,
            offset=copy.offset,
            facts={k: 0 if fact is None else blobs.add(fact) for k, fact in changes.items()},
            holds={k: blobs.add(hold.to_json()) if hold else 0 for k, hold in holds.items()},
            freed=freed,
            source="watch" if self._fence else "snapshot",
            stale_seconds=self._store.settings.stale_seconds,
            fence=self._fence,
        )
        return bool(stored)
