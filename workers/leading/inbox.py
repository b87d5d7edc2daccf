"""One thread owns a leader's state. The others hand it things to do."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

_MOST_AT_ONCE = 5000


class Inbox:
    def __init__(self) -> None:
        self.closed = threading.Event()
        """Tells the other threads to end."""
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def post(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def spawn(self, work: Callable[[], object]) -> None:
        """Run `work` in a thread. What it raises is raised again in the owner's."""
        threading.Thread(target=self.guard, args=(work,), daemon=True).start()

    def guard(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self.post(partial(_raise, error))

    def handle(self, seconds: float) -> None:
        """Run the jobs that have come, waiting up to `seconds` for the first."""
        with suppress(Empty):
            self._jobs.get(timeout=seconds)()
        for _ in range(min(self._jobs.qsize(), _MOST_AT_ONCE)):
            self._jobs.get()()


def _raise(error: Exception) -> None:
    raise error
