"""Events on their way to Redis. A newer one for the same object replaces one that still waits."""

import logging
import time
from itertools import islice
from typing import Any

from moorage.api.base import Json
from moorage.api.errors import BacklogFull
from moorage.api.events import Event, FleetObject, Receipt, Reference
from moorage.store import streams
from moorage.store.connection import Store
from moorage.store.leadership import Leadership

log = logging.getLogger(__name__)

_WAIT_SECONDS = 2


class Outbox:
    def __init__(self, store: Store, leadership: Leadership) -> None:
        self._store = store
        self._leadership = leadership
        self._fleet: dict[tuple[str, str, str], Event] = {}
        self._bindings: dict[str, Event] = {}
        self._resume_at = 0.0

    def put_in_fleet(self, name: tuple[str, str, str], obj: FleetObject | None) -> None:
        """`name` is its kind, namespace and name. With `None` it is deleted."""
        metadata = {"namespace": name[1], "name": name[2]}
        self._fleet[name] = Event(obj or Reference.parse({"kind": name[0], "metadata": metadata}))

    def put_binding(self, key: str, event: Event) -> None:
        self._bindings[key] = event

    def delete_binding(self, key: str, metadata: Json) -> None:
        kind = "ResourceBinding" if metadata.get("namespace") else "ClusterResourceBinding"
        self._bindings[key] = Event(Reference.parse({"kind": kind, "metadata": metadata}))

    def flush(self) -> list[Receipt]:
        """Publish what Redis has room for, the fleet first. Returns the bindings' receipts."""
        receipts: list[Receipt] = []
        if time.monotonic() < self._resume_at:
            return receipts
        try:
            while self._fleet:
                self._publish_some(self._fleet)
            while self._bindings:
                receipts += self._publish_some(self._bindings)
        except BacklogFull as error:
            log.warning("%s", error, extra={"action": "publish"})
            self._resume_at = time.monotonic() + _WAIT_SECONDS
        return receipts

    def _publish_some(self, waiting: dict[Any, Event]) -> list[Receipt]:
        keys = list(islice(waiting, min(streams.BATCH, self._store.settings.max_backlog)))
        receipts = streams.publish(self._store, [waiting[key] for key in keys], self._leadership)
        for key in keys:
            del waiting[key]
        return receipts
