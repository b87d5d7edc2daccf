"""Seeing a drain through: workloads leave first, and then all else."""

from moorage.schedule.record import State
from moorage.store.bindings.records import read_records, read_states
from moorage.store.connection import Store
from moorage.store.operating.controls import has_seen
from moorage.store.operating.listing import keys_on


def has_workload(store: Store, cluster: str) -> bool:
    return any(record.runs_pods for record in read_states(store, keys_on(store, cluster)))


class Departures:
    """Follows the bindings that are on a cluster when its drain begins."""

    def __init__(self, store: Store, cluster: str) -> None:
        self._store, self._cluster = store, cluster
        records = read_records(store, keys_on(store, cluster))
        self.before = {record.key: record.binding.targets for record in records}
        """Each one's targets."""
        self._unwritten = {r.key: r.generation for r in records if r.binding.is_bridged}
        """The generation of each bridged one, which rises once Karmada has its move."""

    def count(self, switch: int) -> tuple[int, int]:
        """How many are still there, and how many of those are on their way or not looked at yet."""
        store, is_known = self._store, has_seen(self._store, switch)
        staying = list(read_states(store, keys_on(store, self._cluster)))
        undecided = sum(not is_known or r.state is State.DUE or r.delayed for r in staying)
        moved = self._unwritten.keys() - {record.key for record in staying}
        unwritten = {
            record.key
            for record in read_states(store, list(moved))
            if record.generation == self._unwritten[record.key] and record.finished_at is None
        }
        for key in moved - unwritten:
            del self._unwritten[key]
        with store.reaching():
            # Under the bridge, old replicas run there until the new ones are ready.
            leaving = len(unwritten) + store.redis.scard(store.key("evicted", self._cluster))
        return len(staying) + leaving, undecided + leaving
