"""What the tasks of a wave share: message versions, outages and the death of a process."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from billiard.exceptions import WorkerLostError
from billiard.pool import SIG_SOFT_TIMEOUT, soft_timeout_sighandler
from celery import Task
from celery.worker.request import Request

from moorage.api.errors import Unavailable
from moorage.store.waves.lease import Answer, StoredWave
from moorage.tasks.celery_app import AGGREGATE, MESSAGE_VERSION, send_for
from moorage.tasks.estimating import one_by_one
from moorage.tasks.process import this_process

log = logging.getLogger(__name__)


class WaveRequest(Request):
    """Runs in the worker's main process, which outlives a pool process that dies."""

    def on_failure(self, exc_info: Any, *args: Any, **kwargs: Any) -> None:
        super().on_failure(exc_info, *args, **kwargs)
        error = getattr(exc_info.exception, "exc", exc_info.exception)
        if isinstance(error, WorkerLostError) or "clusters" in self.kwargs:
            self._report_failure()

    def on_timeout(self, soft: bool, timeout: float) -> None:
        super().on_timeout(soft, timeout)
        if not soft or "clusters" in self.kwargs:
            self._report_failure()

    def _report_failure(self) -> None:
        # This only saves time: without it the wave's lease or deadline ends the wait.
        wave = StoredWave(this_process().store, self.kwargs["wave"])
        with suppress(Unavailable):
            if "clusters" in self.kwargs:
                one_by_one(wave, self.kwargs["clusters"])
            elif "cluster" not in self.kwargs:
                wave.abandon()
            elif wave.answer({self.kwargs["cluster"]: Answer(crashed=True)}):
                send_for(AGGREGATE, [wave.id])


class WaveTask(Task):  # type: ignore[type-arg]
    Request = f"{__name__}:WaveRequest"
    typing = False
    throws = (Unavailable,)

    def __call__(self, *, wave: str, version: int, **arguments: Any) -> str:
        if version > MESSAGE_VERSION:
            extra = {"action": "ignore", "wave": wave}
            log.warning("Ignored a message from a newer Moorage", extra=extra)
            return f"ignored: message version {version}"
        process = this_process()
        _, own_limit = self.request.timelimit or (None, None)
        with _interrupted_after(own_limit or self.soft_time_limit or 0):
            summary: str = self.run(process, StoredWave(process.store, wave), **arguments)
        return summary


@contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """A soft time limit on the process's own clock. Zero is none.

    Celery signals it from the event loop, and so, after a stall there, when the task has ended.
    That would raise in the next task, or half way through a message to the pool.
    """
    signal.signal(SIG_SOFT_TIMEOUT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, soft_timeout_sighandler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
