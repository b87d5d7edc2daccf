"""Writing what is known of a member's nodes and pods, from a watcher or a snapshot."""

from collections.abc import Mapping
from functools import partial

import orjson

from moorage.api.errors import MoorageError
from moorage.api.quantity import MAX_AMOUNT
from moorage.estimate.facts import NODE
from moorage.estimate.holds.held_member import Member
from moorage.estimate.member.cluster_facts import CLUSTER_FACTS
from moorage.store.connection import Blobs, Store
from moorage.store.leadership import Leadership
from moorage.store.members.cache import Copy, MemberCache
from moorage.store.replicas import run_replicated

Changes = Mapping[str, bytes | None]


class OutOfStep(MoorageError):
    """Redis may have lost earlier reports, so changes are not enough: `replace` the facts."""


class Reporter:
    """Reports one member. With a `leadership` the member is watched, and can go stale."""

    def __init__(self, store: Store, name: str, leadership: Leadership | None = None) -> None:
        self._store = store
        self._name = name
        self._fence = leadership.fence if leadership else None
        self._cache = MemberCache(
            store, keep_facts=True, holds=bool(store.settings.stranded_seconds)
        )
        self._reported: Copy | None = None
        self._has_totalled = False

    @property
    def member(self) -> Member | None:
        """The member as last reported, with its holds if stranded jobs are looked for."""
        return self._reported.member if self._reported else None

    def replace(self, facts: Mapping[str, bytes]) -> None:
        """Make the stored member equal to `facts`, writing only what differs."""
        copy = self._cache.read(self._name)
        changes: dict[str, bytes | None] = dict.fromkeys(copy.facts.keys() - facts - CLUSTER_FACTS)
        changes.update((k, fact) for k, fact in facts.items() if copy.facts.get(k) != fact)
        self._write(copy, changes)

    def change(self, changes: Changes) -> None:
        """Store changed facts. With none it says that the member is still heard from."""
        copy = self._cache.read(self._name)
        if copy is not self._reported:
            raise OutOfStep(self._name)
        self._write(copy, changes)

    def forget(self) -> None:
        """Take back all that was reported. The member's summary and its holds stay."""
        self.replace({})
        self._store.run("members/forget", member=self._name, fence=self._fence)

    def _write(self, copy: Copy, changes: Changes) -> None:
        self._reported = None
        try:
            copy.member.apply(changes)
            resized = not self._has_totalled or any(key.startswith(NODE) for key in changes)
            # A watcher sends again whatever a failover loses, and a snapshot cannot.
            run = self._store.run if self._fence else partial(run_replicated, self._store)
            stored = run(
                "members/report",
                Blobs(part for key, fact in changes.items() for part in (key, fact or b"")),
                member=self._name,
                mark=copy.mark,
                offset=copy.offset,
                allocatable=_allocatable(copy.member) if resized else None,
                source="watch" if self._fence else "snapshot",
                fence=self._fence,
            )
            if not stored:
                raise OutOfStep(self._name)
            self._reported, self._has_totalled = self._cache.read(self._name), True
        except BaseException:
            # The copy has taken changes that Redis has not.
            self._cache.forget(self._name)
            raise


def _allocatable(member: Member) -> str:
    total = member.allocatable if member.node_count else {}
    return orjson.dumps({name: min(n, MAX_AMOUNT) for name, n in total.items()}).decode()
