"""What a command sees, from Redis. It writes nothing."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import orjson

from moorage.api.binding import Binding
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.place.inputs.priority_classes import ClassAnnotations
from moorage.schedule.snapshot import Snapshot
from moorage.store.bindings.budgets import namespace_use, stored_budgets
from moorage.store.bindings.records import keys_in, read_states
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache
from moorage.store.members.fleet import FleetCache
from moorage.store.rules import rules_of


def stored_classes(store: Store) -> ClassAnnotations:
    """As the scheduler last found them in the members."""
    with store.reaching():
        found: ClassAnnotations = orjson.loads(
            store.redis.hget(store.key("state"), "classes") or "{}"
        )
    return found


class Snapshots:
    """Its members are kept from one snapshot to the next, so use only the latest."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._fleet = FleetCache(store)
        self.members = MemberCache(store)

    def read_fleet(self, reading: Callable[[str], object] = str) -> Snapshot:
        """With no bindings. `reading` is told of each member before it is read."""
        store, fleet, members = self._store, self._fleet.read(), dict[str, Member]()
        self.members.keep_only(fleet.clusters)

        def member(name: str) -> Member:
            if name not in members:
                reading(name)
                members[name] = self.members.read(name).member
            return members[name]

        rules, estimator = rules_of(store.settings), Estimator(store.settings.disabled_plugins)
        return Snapshot(fleet, member, rules, estimator, store.now(), classes=stored_classes(store))

    def read(self, bindings: Iterable[Binding], reading: Callable[[str], object] = str) -> Snapshot:
        """For deciding these bindings."""
        store = self._store
        queued = read_states(store, keys_in(store, "queued"))
        others = {record.key: record for record in queued if record.short_since is not None}
        placed = {*keys_in(store, "preemptible"), *keys_in(store, "timed")}
        others |= {record.key: record for record in read_states(store, sorted(placed))}
        groups = {group for binding in bindings for group in binding.groups.values()}
        groups.update(group for record in others.values() for group in record.groups)
        return replace(
            self.read_fleet(reading),
            groups={group: self._peers(group) for group in groups},
            budgets=stored_budgets(store),
            use=namespace_use(store),
            others=list(others.values()),
        )

    def _peers(self, group: str) -> dict[str, set[str]]:
        peers = read_states(self._store, keys_in(self._store, f"peers:{group}"))
        return {record.key: set(record.targets) for record in peers}
