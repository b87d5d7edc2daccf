"""Seeing a drain through: workloads leave first, and then all else."""

import time

import orjson

from moorage.api.binding import BRIDGED_AS, FINISHED
from moorage.place.inputs.demand import is_non_workload
from moorage.place.steps.moving import OVER_THE_LIMIT
from moorage.store.bindings.records import read_records
from moorage.store.connection import Store
from moorage.store.operating.controls import Cordon, read_cordons, set_cordon
from moorage.store.operating.listing import keys_on, read_fields

_LOOK_SECONDS = 1
_PAGE = 50


class DrainWatch:
    """Every worker has one, so a drain goes on when its command has ended."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._next_look = 0.0
        self._workload_on: dict[str, str] = {}
        """By cluster, a binding that held it up last time. It mostly still does."""

    def look(self) -> None:
        if time.monotonic() < self._next_look:
            return
        for cluster, cordon in read_cordons(self._store).items():
            if cordon is not Cordon.DRAINING or _evictions(self._store, cluster):
                continue
            if not self.has_workload(cluster):
                set_cordon(self._store, cluster, Cordon.EMPTIED)
        self._next_look = time.monotonic() + _LOOK_SECONDS

    def has_workload(self, cluster: str) -> bool:
        store, known = self._store, self._workload_on.get(cluster)
        with store.reaching():
            if known and store.redis.sismember(store.key("targets", cluster), known):
                return True
        keys = keys_on(store, cluster)
        for first in range(0, len(keys), _PAGE):
            for record in read_records(store, keys[first : first + _PAGE]):
                if not is_non_workload(record.binding):
                    self._workload_on[cluster] = record.binding.key
                    return True
        return False


def _evictions(store: Store, cluster: str) -> int:
    """Under the bridge, the bindings whose old replicas run there until the new ones are ready."""
    with store.reaching():
        return int(store.redis.scard(store.key("evicted", cluster)))


class Departures:
    """Follows the bindings that are on a cluster when its drain begins."""

    def __init__(self, store: Store, cluster: str) -> None:
        self._store, self._cluster = store, cluster
        self.before: dict[str, dict[str, int]] = {}
        """Each one's targets."""
        self._unwritten: dict[str, str] = {}
        """The generation of each bridged one, which rises once Karmada has its move."""
        keys = keys_on(store, cluster)
        fields = read_fields(store, keys, "clusters", "object", "generation")
        for key, (clusters, text, generation) in zip(keys, fields, strict=True):
            targets = orjson.loads(clusters or "[]")
            self.before[key] = {target["name"]: target.get("replicas", 0) for target in targets}
            if text and BRIDGED_AS in orjson.loads(text)["metadata"].get("annotations", {}):
                self._unwritten[key] = generation

    def count(self, last_wave: int) -> tuple[int, int]:
        """How many are still there, and how many of those are on their way or not looked at yet."""
        store, staying = self._store, keys_on(self._store, self._cluster)
        undecided = sum(
            int(wave or 0) <= last_wave or OVER_THE_LIMIT in why
            for wave, why in read_fields(store, staying, "decided_in", "stays")
        )
        moved = list(self._unwritten.keys() - staying)
        fields = read_fields(store, moved, "generation", "reason")
        for key, (generation, reason) in zip(moved, fields, strict=True):
            if generation != self._unwritten[key] or reason in ("", FINISHED):
                del self._unwritten[key]
        leaving = len(self._unwritten.keys() - staying) + _evictions(store, self._cluster)
        return len(staying) + leaving, undecided + leaving
