"""The stored fleet: the clusters that bindings may go to, and the override policies."""

import orjson

from moorage.api.cluster import Cluster
from moorage.api.policies.override import OverridePolicy
from moorage.place.inputs.fleet import Fleet
from moorage.store.connection import Store
from moorage.store.leadership import Leadership


class FleetCache:
    """Keeps one `Fleet` for as long as no cluster or policy comes, changes or goes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = Fleet([])

    def read(self) -> Fleet:
        """Its clusters come without their summaries."""
        store = self._store
        with store.reaching():
            if (
                store.redis.hget(store.key("state"), "fleet") or b""
            ).decode() != self._known.version:
                self._known = self._load()
        return self._known

    def _load(self) -> Fleet:
        key = self._store.key
        with self._store.redis.pipeline() as pipeline:
            pipeline.hmget(key("state"), "fleet", "listed_only")
            pipeline.hvals(key("clusters"))
            pipeline.sdiff(key("members"), key("removed"))
            pipeline.hvals(key("overrides"))
            pipeline.hgetall(key("cordons"))
            (version, listed_only), listed, reported, overrides, states = pipeline.execute()
        names = [] if listed_only == b"1" else [name.decode() for name in reported]
        clusters = {name: Cluster.named(name) for name in names}
        clusters.update((c.name, c) for c in map(Cluster.model_validate_json, listed))
        policies = [OverridePolicy.parse(orjson.loads(text)) for text in overrides]
        cordons = {name.decode(): state.decode() for name, state in states.items()}
        return Fleet(clusters.values(), policies, cordons, (version or b"").decode())


def listed_clusters(store: Store) -> set[str]:
    """The names of the stored `Cluster` objects."""
    with store.reaching():
        return {name.decode() for name in store.redis.hkeys(store.key("clusters"))}


def stored_overrides(store: Store) -> set[str]:
    """The keys of the stored override policies. A `ClusterOverridePolicy`'s has no slash."""
    with store.reaching():
        return {key.decode() for key in store.redis.hkeys(store.key("overrides"))}


def admit_listed_only(store: Store, leadership: Leadership) -> None:
    """From now on a member with no `Cluster` object is not a candidate."""
    store.run("members/list_only", fence=leadership.fence)


def removed_clusters(store: Store) -> set[str]:
    """Those that were deleted, and have not been published since."""
    with store.reaching():
        return {name.decode() for name in store.redis.smembers(store.key("removed"))}
