"""Events on their way to Redis. A newer one for the same object replaces one that still waits."""

import logging
import time
from itertools import islice

from moorage.api.base import Json
from moorage.api.cluster import Cluster
from moorage.api.errors import BacklogFull
from moorage.api.events import Event, Receipt, Reference
from moorage.api.meta import ObjectMeta
from moorage.store import streams
from moorage.store.connection import Store
from moorage.store.leadership import Leadership

log = logging.getLogger(__name__)

_WAIT_SECONDS = 2


class Outbox:
    def __init__(self, store: Store, leadership: Leadership) -> None:
        self._store = store
        self._leadership = leadership
        self._clusters: dict[str, Event] = {}
        self._bindings: dict[str, Event] = {}
        self._resume_at = 0.0

    def put_cluster(self, name: str, cluster: Cluster | None) -> None:
        gone = Reference(kind="Cluster", metadata=ObjectMeta(name=name))
        self._clusters[name] = Event(cluster or gone)

    def put_binding(self, key: str, event: Event) -> None:
        self._bindings[key] = event

    def delete_binding(self, key: str, metadata: Json) -> None:
        kind = "ResourceBinding" if metadata.get("namespace") else "ClusterResourceBinding"
        self._bindings[key] = Event(Reference.parse({"kind": kind, "metadata": metadata}))

    def flush(self) -> list[Receipt]:
        """Publish what Redis has room for, every cluster first. Returns the bindings' receipts."""
        receipts: list[Receipt] = []
        if time.monotonic() < self._resume_at:
            return receipts
        try:
            while self._clusters:
                self._publish_some(self._clusters)
            while self._bindings:
                receipts += self._publish_some(self._bindings)
        except BacklogFull as error:
            log.warning("%s", error, extra={"action": "publish"})
            self._resume_at = time.monotonic() + _WAIT_SECONDS
        return receipts

    def _publish_some(self, waiting: dict[str, Event]) -> list[Receipt]:
        keys = list(islice(waiting, min(streams.BATCH, self._store.settings.max_backlog)))
        receipts = streams.publish(self._store, [waiting[key] for key in keys], self._leadership)
        for key in keys:
            del waiting[key]
        return receipts
