"""The thread in each worker that takes events in, runs timers and opens waves."""

import logging
import threading
import time
from contextlib import ExitStack
from typing import Any

from celery import bootsteps, signals

from moorage.api.errors import InvalidInput, Unavailable
from moorage.store import workers
from moorage.store.bindings.intake import take_in
from moorage.store.checks import check_redis
from moorage.store.operating.drains import DrainWatch
from moorage.tasks.celery_app import advance, settings
from moorage.tasks.process import this_process
from moorage.workers.monitor import Monitor, end_process
from moorage.workers.worker.pool import Stragglers

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_PAUSE_SECONDS = 0.5
_STALLED_SECONDS = 60


class Conductor(threading.Thread):
    def __init__(self, worker: Any) -> None:
        super().__init__(name="conductor", daemon=True)
        self._worker = worker.hostname
        self._processes = worker.concurrency
        self._store = this_process().store
        self._stragglers = Stragglers(self._store, worker)
        self._drains = DrainWatch(self._store)
        self._stopping = threading.Event()
        self._moved = time.monotonic()
        self._looped: float | None = None

    def note_loop(self) -> None:
        """Celery's event loop, which hands tasks to the pool, is turning."""
        self._looped = time.monotonic()
        self._stragglers.note_loop()

    def stalled(self) -> str:
        """For the liveness probe. Waiting for Redis is not a stall."""
        for part, moved in (("intake", self._moved), ("Celery's event loop", self._looped)):
            if moved and (still := time.monotonic() - moved) > _STALLED_SECONDS:
                return f"{part} has not moved for {still:.0f} s"
        return ""

    def run(self) -> None:
        trouble = ""
        while not self._stopping.is_set():
            try:
                warnings = check_redis(self._store)
                self._tick()  # A Redis that is full passes the check, but takes no write.
                for warning in warnings:
                    log.warning(warning, extra={"action": "check"})
                log.info("Taking events from %s", self._store.address, extra={"action": "ready"})
                trouble = ""
                self._conduct()
            except Exception as error:  # Without this thread the worker would only look alive.
                if str(error) != trouble:
                    trouble = str(error)
                    unexpected = not isinstance(error, Unavailable | InvalidInput)
                    log.error("Waiting: %s", error, extra={"action": "wait"}, exc_info=unexpected)
                self._moved = time.monotonic()
                if self._looped:
                    self._looped = self._moved  # It may be waiting for Redis too.
                self._stopping.wait(_PAUSE_SECONDS)

    def _conduct(self) -> None:
        while not self._stopping.is_set():
            if time.monotonic() - self._moved >= _TICK_SECONDS:
                self._tick()
            advance(self._store)
            take_in(self._store, _TICK_SECONDS)

    def _tick(self) -> None:
        self._moved = time.monotonic()
        workers.run_timers(self._store, self._worker, self._processes)
        self._stragglers.end()
        self._drains.look()

    def stop(self) -> None:
        self._stopping.set()
        self.join()
        try:
            workers.sign_off(self._store, self._worker)
        except Unavailable:
            log.warning("Redis is away, so this worker stays listed for a few seconds")


class ConductorStep(bootsteps.StartStopStep):
    requires = ("celery.worker.components:Pool",)

    def __init__(self, parent: Any, **options: Any) -> None:
        self._conductor = Conductor(parent)
        # Here a port that is taken ends the command with its message; in `start`, with a trace.
        self._monitor = Monitor(settings, self._conductor.stalled)
        self._running = ExitStack()

    def start(self, parent: Any) -> None:
        self._running.enter_context(self._monitor)
        self._conductor.start()
        self._running.callback(self._conductor.stop)

    def register_with_event_loop(self, parent: Any, hub: Any) -> None:
        # Left to itself, Celery takes up to five seconds to fail the task of a dead process.
        hub.call_repeatedly(_TICK_SECONDS, parent.pool.maintain_pool)
        hub.call_repeatedly(_TICK_SECONDS, self._conductor.note_loop)

    def close(self, parent: Any) -> None:
        """The first step of a shutdown: open no more waves while the running tasks finish."""
        # Celery waits without limit for a pool process that does not end.
        trouble = f"the shutdown has taken {_STALLED_SECONDS} s"
        limit = threading.Timer(_STALLED_SECONDS, end_process, [trouble])
        limit.daemon = True
        limit.start()
        signals.worker_shutdown.connect(lambda **_: limit.cancel(), weak=False)
        self._running.close()
