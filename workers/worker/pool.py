"""Keeping a worker's pool processes at useful work."""

import logging
import os
import signal
import time
from contextlib import suppress
from typing import Any

from celery.worker import state

from moorage.store.connection import Store
from moorage.store.waves.lease import StoredWave
from moorage.tasks.celery_app import ESTIMATE

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1


class Stragglers:
    """Ends pool processes that stall in a wave which has gone on without them.

    A healthy wave may take any time, so only its estimates can have a time limit.
    """

    def __init__(self, store: Store, worker: Any) -> None:
        self._store = store
        self._worker = worker
        self._looked = time.monotonic()
        self._late: set[str] = set()
        self._looped = 0.0

    def note_loop(self) -> None:
        """While Celery's event loop stands still, it lists tasks that have ended as running."""
        self._looped = time.monotonic()

    def end(self) -> None:
        if self._looped - self._looked < _LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        requests: dict[str, Any] = state.requests.copy()
        # Celery may go on listing a request whose process is gone, and whose ID is another's.
        pool = set(self._worker.pool.info.get("processes", ())) - {os.getpid()}
        late = {t for t, r in requests.items() if r.worker_pid in pool and self._is_late(r)}
        # Seen twice, since a task runs on for a moment after it has closed its own wave.
        for task in late & self._late:
            extra = {"action": "stall", "wave": requests[task].kwargs["wave"]}
            log.warning("Ending a process that stalled in %s", requests[task].name, extra=extra)
            with suppress(ProcessLookupError):
                os.kill(requests[task].worker_pid, signal.SIGKILL)
        self._late = late - self._late

    def _is_late(self, request: Any) -> bool:
        if request.name == ESTIMATE or "wave" not in request.kwargs:
            return False
        return StoredWave(self._store, request.kwargs["wave"]).lease() is None
