"""Building what a wave or a command sees, from Redis. It writes nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from moorage.api.binding import Binding
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.jobs import Entry
from moorage.place.wave.snapshot import Snapshot
from moorage.store.bindings.budgets import read_namespaces
from moorage.store.bindings.records import Record, keepers, read_group, read_records
from moorage.store.connection import Store
from moorage.store.members.cache import Copy, MemberCache
from moorage.store.members.fleet import FleetCache
from moorage.store.rules import rules_of
from moorage.store.waves.entries import entry_of

MINUTE = 60
_MOST_PREEMPTIBLE = 1000


@dataclass
class Seen:
    """What a snapshot has read, which its commit checks to be still so."""

    members: dict[str, Copy] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    """Each workload group's stamp."""
    preemptible: dict[str, Record] = field(default_factory=dict)


class Snapshots:
    """Its members are kept from one snapshot to the next, so use only the latest."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.fleet = FleetCache(store)
        self.members = MemberCache(store)
        self.rules = rules_of(store.settings)
        self.estimator = Estimator(store.settings.disabled_plugins)

    def read(self, bindings: Iterable[Binding], reading: Callable[[str], object] = str) -> Snapshot:
        """For deciding these bindings. `reading` is told of each member before it is read."""
        with self.store.reaching():
            seconds, microseconds = self.store.redis.time()
        fleet, now = self.fleet.read()[1], seconds + microseconds / 1e6
        return self.of(fleet, bindings, now, Seen(), reading)

    def of(
        self,
        fleet: Fleet,
        bindings: Iterable[Binding],
        now: float,
        seen: Seen,
        reading: Callable[[str], object],
    ) -> Snapshot:
        self.members.keep_only(fleet.clusters)

        def member(name: str) -> Member:
            if name not in seen.members:
                reading(name)
                seen.members[name] = self.members.read(name)
            return seen.members[name].member

        bindings = list(bindings)
        groups = {}
        for group in {group for binding in bindings for group in binding.groups.values()}:
            seen.stamps[group], groups[group] = read_group(self.store, group)
        namespaces = {binding.namespace for binding in bindings}
        budgets, use = read_namespaces(self.store, namespaces)

        def preemptible(priority: int) -> list[Entry]:
            records = self._preemptible(priority, seen)
            others = {record.binding.namespace for record in records} - namespaces
            more_budgets, more_use = read_namespaces(self.store, others)
            namespaces.update(others)
            budgets.update(more_budgets)
            use.update(more_use)
            return [entry_of(record, "") for record in records]

        moves_left, next_move_at = self._moves(now)
        return Snapshot(
            fleet,
            member,
            self.rules,
            self.estimator,
            now,
            groups,
            budgets=budgets,
            use=use,
            keepers=lambda: [entry_of(r, "", passenger=True) for r in keepers(self.store)],
            preemptible=preemptible,
            moves_left=moves_left,
            next_move_at=next_move_at,
        )

    def _preemptible(self, priority: int, seen: Seen) -> list[Record]:
        with self.store.reaching():
            index = self.store.key("preemptible")
            keys = self.store.redis.zrangebyscore(index, "-inf", priority, 0, _MOST_PREEMPTIBLE)
        unread = [key for key in map(bytes.decode, keys) if key not in seen.preemptible]
        seen.preemptible |= {r.binding.key: r for r in read_records(self.store, unread)}
        return [r for r in seen.preemptible.values() if r.binding.priority <= priority]

    def _moves(self, now: float) -> tuple[int | None, float]:
        """How many more moves this minute allows, and when it allows another after those."""
        if (limit := self.store.settings.moves_per_minute) is None:
            return None, 0
        key, since = self.store.key("moves"), f"({now - MINUTE}"
        with self.store.reaching(), self.store.redis.pipeline() as pipeline:
            pipeline.zcount(key, since, "+inf")
            pipeline.zrangebyscore(key, since, "+inf", 0, 1, withscores=True)
            made, oldest = pipeline.execute()
        return max(limit - made, 0), (oldest[0][1] if oldest else now) + MINUTE
