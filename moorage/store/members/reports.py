"""Writing what is known of a member's nodes and pods, from a watcher or a snapshot."""

from collections.abc import Mapping

import orjson

from moorage.api.errors import MoorageError
from moorage.api.quantity import MAX_AMOUNT
from moorage.estimate.facts import NODE
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.settling import settle
from moorage.estimate.member.cluster_facts import CLUSTER_FACTS
from moorage.estimate.member.hold import Hold
from moorage.store.connection import Blobs, Store
from moorage.store.leadership import Leadership
from moorage.store.members.cache import Copy, MemberCache

Changes = Mapping[str, bytes | None]


class OutOfStep(MoorageError):
    """Redis may have lost earlier reports, so changes are not enough: `replace` the facts."""


class Reporter:
    """Reports one member. With a `leadership` the member is watched, and can go stale."""

    def __init__(self, store: Store, name: str, leadership: Leadership | None = None) -> None:
        self._store = store
        self._name = name
        self._fence = leadership.fence if leadership else None
        self._cache = MemberCache(store, keep_facts=True)
        self._reported: Copy | None = None
        self._has_totalled = False

    @property
    def member(self) -> Member | None:
        """The member as last reported, with its holds."""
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
            freed = copy.member.apply(changes)
            if not self._try(copy, changes, freed, insist=False):
                if (fresh := self._cache.read(self._name)) is not copy:
                    if copy.offset:
                        raise OutOfStep(self._name)
                    fresh.member.apply(changes)
                if not self._try(fresh, changes, freed, insist=True):
                    raise OutOfStep(self._name)
            self._reported = self._cache.read(self._name)
        except BaseException:
            # The copy has taken changes that Redis has not.
            self._cache.forget(self._name)
            raise

    def _try(self, copy: Copy, changes: Changes, freed: bool, insist: bool) -> bool:
        """Pods and the holds that they take over are stored in one step."""
        blobs = Blobs()
        holds = settle(copy.member)
        resized = not self._has_totalled or any(key.startswith(NODE) for key in changes)
        total = copy.member.allocatable if resized and copy.member.node_count else {}
        stored = self._store.run(
            "members/report",
            blobs,
            member=self._name,
            mark=copy.mark,
            offset=copy.offset,
            insist=insist,
            facts={k: 0 if fact is None else blobs.add(fact) for k, fact in changes.items()},
            holds={k: blobs.add(hold.to_json()) if hold else 0 for k, hold in holds.items()},
            freed=freed or _gives_back_more(copy, changes, holds),
            allocatable=orjson.dumps({r: min(n, MAX_AMOUNT) for r, n in total.items()}).decode()
            if resized
            else None,
            source="watch" if self._fence else "snapshot",
            stale_seconds=self._store.settings.stale_seconds,
            fence=self._fence,
        )
        self._has_totalled |= bool(stored)
        return bool(stored)


def _gives_back_more(copy: Copy, changes: Changes, holds: Mapping[str, Hold | None]) -> bool:
    """Whether holds let go of more, on some account, than the pods that arrived there took."""
    gains: dict[tuple[str, str], int] = {}
    for binding, new in holds.items():
        for hold, sign in ((copy.member.holds[binding], 1), (new, -1)):
            for account, amounts in hold.debits.items() if hold else ():
                for resource, amount in amounts.items():
                    gains[account, resource] = gains.get((account, resource), 0) + sign * amount

    def taken(account: str, resource: str) -> int:
        facts = copy.facts.get(account), changes.get(account)
        before, after = (orjson.loads(f)["free"].get(resource, 0) if f else 0 for f in facts)
        return int(before - after) if account in changes else 0

    return any(gain > 0 and gain > taken(*where) for where, gain in gains.items())
