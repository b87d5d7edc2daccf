"""The thread in each worker that stands for election, and watches over its scheduler process."""

import logging
import multiprocessing
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any

from celery import bootsteps, signals

from moorage.api.errors import InvalidInput, Unavailable
from moorage.store import workers
from moorage.store.checks import check_redis
from moorage.store.cycle.migration import older_workers
from moorage.store.leadership import Leadership
from moorage.store.rules import differences, own_rules, stored_rules
from moorage.tasks.celery_app import settings
from moorage.tasks.process import this_process
from moorage.workers.monitor import Monitor, end_process
from moorage.workers.worker.pulse import Pulse
from moorage.workers.worker.scheduler import run_scheduler

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_PAUSE_SECONDS = 0.5
_STALLED_SECONDS = 60
_STOP_SECONDS = 10


class Candidate:
    """A scheduler process. One that crashes or stalls costs its worker nothing else."""

    def __init__(self, worker: str) -> None:
        self.leadership = Leadership(
            this_process().store, workers.SCHEDULER, settings.lease_seconds
        )
        self.pulse = Pulse(settings.lease_seconds)
        self.process = multiprocessing.get_context("fork").Process(
            target=run_scheduler, args=(worker, self.leadership, self.pulse), daemon=True
        )
        self.process.start()

    def end(self, patience: float = 0) -> None:
        self.pulse.stop()
        self.process.join(patience)
        self.process.kill()
        self.process.join()
        with suppress(Unavailable):  # The lead then lapses by itself.
            self.leadership.release()


class Elector(threading.Thread):
    def __init__(self, worker: Any) -> None:
        super().__init__(name="elector", daemon=True)
        self._worker, self._processes = worker.hostname, worker.concurrency
        self._store, self._rules = this_process().store, own_rules(settings)
        self._stopping = threading.Event()
        self._moved = time.monotonic()
        self._looped: float | None = None
        self._differs: list[str] = []
        self._was_overdue = False

    def start(self) -> None:
        self._candidate = Candidate(self._worker)
        super().start()

    def note_loop(self) -> None:
        """Celery's event loop, which hands tasks to the pool, is turning."""
        self._looped = time.monotonic()

    def stalled(self) -> str:
        """For the liveness probe. Waiting for Redis is not a stall."""
        for part, moved in (("the election", self._moved), ("Celery's event loop", self._looped)):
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
                while not self._stopping.wait(min(_TICK_SECONDS, settings.lease_seconds / 4)):
                    self._tick()
            except Exception as error:  # Without this thread the worker would only look alive.
                if str(error) != trouble:
                    trouble = str(error)
                    unexpected = not isinstance(error, Unavailable | InvalidInput)
                    log.error("Waiting: %s", error, extra={"action": "wait"}, exc_info=unexpected)
                self._moved = time.monotonic()
                if self._looped:
                    self._looped = self._moved  # It may be waiting for Redis too.
                self._stopping.wait(_PAUSE_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        self._candidate.pulse.stop()
        self.join()
        self._candidate.end(_STOP_SECONDS)
        try:
            workers.sign_off(self._store, self._worker)
        except Unavailable:
            log.warning("Redis is away, so this worker stays listed for a few seconds")

    def _tick(self) -> None:
        self._moved = time.monotonic()
        self._watch_over_candidate()
        leadership = self._candidate.leadership
        # It stays ready meanwhile, or a rollout would never stop the older workers.
        if older := ", ".join(older_workers(self._store)):
            raise Unavailable(
                "the stored data is not migrated until these workers of an earlier release stop: "
                + older
            )
        self._compare_rules(leads=leadership.acquire())
        token = leadership.fence["token"]
        workers.beat(self._store, self._worker, self._processes, token, self._differs)

    def _watch_over_candidate(self) -> None:
        candidate, trouble = self._candidate, ""
        # Two looks, since a process that was only suspended looks stalled as it wakes.
        if not candidate.process.is_alive():
            trouble = f"ended with status {candidate.process.exitcode}"
        elif self._was_overdue and candidate.pulse.is_overdue:
            trouble = "made no progress within MOORAGE_LEASE_SECONDS"
        self._was_overdue = candidate.pulse.is_overdue
        if trouble and not self._stopping.is_set():
            log.error(
                "The scheduler process %s; starting another", trouble, extra={"action": "stall"}
            )
            candidate.end()
            self._candidate = Candidate(self._worker)

    def _compare_rules(self, leads: bool) -> None:
        differs = [] if leads else differences(self._rules, stored_rules(self._store))
        if differs and differs != self._differs:
            log.warning(
                "This worker differs from the scheduler in %s. Its own apply if it takes over.",
                ", ".join(differs),
                extra={"action": "differ"},
            )
        self._differs = differs


class ElectionStep(bootsteps.StartStopStep):
    requires = ("celery.worker.components:Pool",)

    def __init__(self, parent: Any, **options: Any) -> None:
        self._elector = Elector(parent)
        # Here a port that is taken ends the command with its message; in `start`, with a trace.
        self._monitor = Monitor(settings, self._elector.stalled)
        self._running = ExitStack()

    def start(self, parent: Any) -> None:
        self._running.enter_context(self._monitor)
        self._elector.start()
        self._running.callback(self._elector.stop)

    def register_with_event_loop(self, parent: Any, hub: Any) -> None:
        # Left to itself, Celery takes up to five seconds to fail the task of a dead process.
        hub.call_repeatedly(_TICK_SECONDS, parent.pool.maintain_pool)
        hub.call_repeatedly(_TICK_SECONDS, self._elector.note_loop)

    def close(self, parent: Any) -> None:
        """The first step of a shutdown: hand over the lead while the pool can still answer."""
        # Celery waits without limit for a pool process that does not end.
        trouble = f"the shutdown has taken {_STALLED_SECONDS} s"
        limit = threading.Timer(_STALLED_SECONDS, end_process, [trouble])
        limit.daemon = True
        limit.start()
        signals.worker_shutdown.connect(lambda **_: limit.cancel(), weak=False)
        self._running.close()
