"""Building what a wave or a command sees, from Redis. It writes nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from moorage.api.binding import Binding
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.snapshot import Snapshot
from moorage.store.bindings.records import read_group
from moorage.store.connection import Store
from moorage.store.members.cache import Copy, MemberCache
from moorage.store.members.fleet import FleetCache
from moorage.store.rules import rules_of


@dataclass
class Seen:
    """What a snapshot has read, which its commit checks to be still so."""

    members: dict[str, Copy] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    """Each workload group's stamp."""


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

        groups = {}
        for group in {group for binding in bindings for group in binding.groups.values()}:
            seen.stamps[group], groups[group] = read_group(self.store, group)
        return Snapshot(fleet, member, self.rules, self.estimator, now, groups)
