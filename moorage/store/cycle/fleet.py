"""Storing clusters and override policies."""

import secrets

import orjson

from moorage.api.cluster import Cluster
from moorage.api.member_settings import NODE_POOLS
from moorage.api.policies.override import OverridePolicy
from moorage.store.connection import Store
from moorage.store.cycle.write import Writer

# Only what filters read is kept, so that a heartbeat does not count as a changed cluster.
_KEPT = {
    "api_version": True,
    "kind": True,
    "metadata": {"name", "labels", "deletion_timestamp"},
    "spec": {"provider", "region", "zone", "zones", "taints"},
    "status": {"api_enablements"},
}


class FleetWriter:
    """A change gives the fleet a new version, by which the scheduler too reads it again."""

    def __init__(self, store: Store, writer: Writer) -> None:
        self._store, self._writer = store, writer
        self.has_changed = False
        """Since the caller last cleared this."""
        with store.reaching():
            self._stored: dict[str, dict[bytes, bytes]] = {
                kind: store.redis.hgetall(store.key(kind)) for kind in ("clusters", "overrides")
            }

    def put_cluster(self, cluster: Cluster) -> None:
        kept = cluster.model_dump(mode="json", exclude_unset=True, include=_KEPT)  # type: ignore[arg-type]
        if pools := cluster.metadata.annotations.get(NODE_POOLS):
            kept["metadata"]["annotations"] = {NODE_POOLS: pools}
        if cluster.ready is False:
            kept["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        if self._put("clusters", cluster.name, kept):
            self._writer.add("SREM", "removed", cluster.name)

    def delete_cluster(self, name: str) -> None:
        self._put("clusters", name, None)
        self._writer.add("SADD", "removed", name)
        self._changed()

    def put_override(self, key: str, policy: OverridePolicy | None) -> None:
        self._put("overrides", key, policy.to_dict() if policy and policy.changes_pods else None)

    def add_member(self, name: str) -> None:
        with self._store.reaching():
            is_reported = self._store.redis.hexists(self._store.key("member", name), "source")
        if is_reported:
            self._writer.add("SADD", "members", name)
            self._changed()

    def _put(self, kind: str, name: str, data: object) -> bool:
        text = orjson.dumps(data, option=orjson.OPT_SORT_KEYS) if data else None
        if self._stored[kind].get(name.encode()) == text:
            return False
        self._stored[kind].pop(name.encode(), None)
        if text:
            self._stored[kind][name.encode()] = text
        self._writer.set_fields(kind, {name: text})
        self._changed()
        return True

    def _changed(self) -> None:
        self.has_changed = True
        self._writer.add("HSET", "state", "fleet", secrets.token_hex(8))
