"""A soft time limit on the pool process's own clock."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from billiard.pool import soft_timeout_sighandler


@contextmanager
def interrupted_after(seconds: float) -> Iterator[None]:
    """Raises Celery's `SoftTimeLimitExceeded`.

    Celery's own is signalled from its event loop, and so, after a stall there, when the task has
    ended. That would raise in the next task, or half way through a message to the pool.
    """
    signal.signal(signal.SIGALRM, soft_timeout_sighandler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
