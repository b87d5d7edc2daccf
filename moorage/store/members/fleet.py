"""The clusters that bindings may go to."""

from moorage.api.cluster import Cluster
from moorage.place.inputs.fleet import Fleet
from moorage.store.connection import Store
from moorage.store.leadership import Leadership


class FleetCache:
    """Keeps one `Fleet` for as long as no cluster joins, changes or leaves."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = ("", Fleet([]))

    def read(self) -> tuple[str, Fleet]:
        """The fleet's version, and the fleet. Its clusters come without their summaries."""
        store = self._store
        with store.reaching():
            if (store.redis.hget(store.key("state"), "fleet") or b"").decode() != self._known[0]:
                self._known = self._load()
        return self._known

    def _load(self) -> tuple[str, Fleet]:
        key = self._store.key
        with self._store.redis.pipeline() as pipeline:
            pipeline.hmget(key("state"), "fleet", "listed_only")
            pipeline.hvals(key("clusters"))
            pipeline.sdiff(key("members"), key("removed"))
            (version, listed_only), listed, reported = pipeline.execute()
        names = [] if listed_only == b"1" else [name.decode() for name in reported]
        clusters = {name: Cluster.named(name) for name in names}
        clusters.update((c.name, c) for c in map(Cluster.model_validate_json, listed))
        return (version or b"").decode(), Fleet(clusters.values())


def listed_clusters(store: Store) -> set[str]:
    """The names of the stored `Cluster` objects."""
    with store.reaching():
        return {name.decode() for name in store.redis.hkeys(store.key("clusters"))}


def admit_listed_only(store: Store, leadership: Leadership) -> None:
    """From now on a member with no `Cluster` object is not a candidate."""
    store.run("members/list_only", fence=leadership.fence)
