"""Celery's pool of processes, made to outlive what one of them leaves in its pipe."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any

from celery import signals
from celery.concurrency import asynpool, prefork

log = logging.getLogger(__name__)


class _Results(asynpool.ResultHandler):
    fileno_to_outq: dict[int, Any]

    def _recv_message(self, add_reader: Any, fd: int, callback: Any) -> Iterator[None]:
        """It is private to Celery, so pyproject.toml bounds its version."""
        try:
            yield from super()._recv_message(add_reader, fd, callback)  # type: ignore[misc]
        except UnpicklingError:
            log.warning("Ending a process whose reply is unreadable", extra={"action": "stall"})
            with suppress(ProcessLookupError):
                os.kill(self.fileno_to_outq[fd].pid, signal.SIGKILL)

    def on_stop_not_started(self) -> None:
        """At a shutdown, read the pipes until every process has ended.

        Celery stops once its cache of tasks is empty, and drops from it those that it has not yet
        seen start. They run all the same, and a reply with a traceback is more than a pipe holds.
        """
        self.cache = {"never empty": None}
        super().on_stop_not_started()


class _Processes(asynpool.AsynPool):
    ResultHandler = _Results

    def process_flush_queues(self, proc: Any) -> None:
        """The next process inherits the pipe, so nothing may stay in it."""
        with suppress(UnpicklingError):
            super().process_flush_queues(proc)
        with suppress(OSError):
            while os.read(proc.outq._reader.fileno(), 2**16):
                pass


class Pool(prefork.TaskPool):
    Pool = _Processes

    def on_start(self) -> None:
        """Every way of asking a worker to end is the warm shutdown that SIGTERM starts.

        Celery would exit with 1 on SIGINT, and drop the running tasks on SIGQUIT.
        """
        for number in signal.SIGINT, signal.SIGQUIT:
            signal.signal(number, signal.getsignal(signal.SIGTERM))
        super().on_start()


@signals.worker_process_init.connect
def _leave_quitting_to_the_worker(**_: Any) -> None:
    """A terminal sends SIGQUIT to the whole process group."""
    signal.signal(signal.SIGQUIT, signal.SIG_IGN)
