"""Running one Celery worker."""

import logging
import os
import socket
import sys
import warnings

from celery import signals

from moorage.api.errors import Unavailable
from moorage.config import logs
from moorage.store.checks import check_redis
from moorage.store.connection import NewerFormat
from moorage.tasks import app
from moorage.tasks.celery_app import settings
from moorage.tasks.process import this_process

log = logging.getLogger(__name__)


def run_worker(concurrency: int | None) -> int:
    """Work until told to stop. Returns the exit status."""
    logs.configure(settings)
    # A receiver, even one that does nothing, keeps Celery from setting up logging its own way.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    if os.geteuid() == 0:
        log.warning("Running as root, which a worker does not need", extra={"action": "check"})
        warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    _refuse_unfit_redis()
    # All that Celery prints there is a farewell, which would break a stream of JSON logs.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    worker = app.Worker(
        hostname=f"worker-{os.getpid()}@{socket.gethostname()}",
        concurrency=concurrency,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        redirect_stdouts=False,
    )
    worker.start()
    return int(worker.exitcode or 0)


def _refuse_unfit_redis() -> None:
    """A Redis that is only away is waited for. One that can never work ends the worker."""
    try:
        check_redis(this_process().store)
    except NewerFormat:
        raise
    except Unavailable:
        pass
