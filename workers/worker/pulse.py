"""What a worker and its scheduler process tell each other, through shared memory."""

import multiprocessing
import os
import time

PATIENT_SECONDS = 60
"""For a step that no binding can be to blame for, such as loading a member or waiting for Redis."""


class Pulse:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._worker = seconds, os.getpid()
        self._due = multiprocessing.RawValue("d", time.monotonic() + PATIENT_SECONDS)
        self._stopping = multiprocessing.RawValue("b", False)

    def beat(self) -> None:
        """The scheduler has made progress."""
        self._due.value = time.monotonic() + self._seconds

    def goes_on(self) -> bool:
        """Whether its worker is still there, and has not told it to stop."""
        self.bear_with()
        return not self._stopping.value and os.getppid() == self._worker

    def bear_with(self) -> None:
        """The scheduler's next step may take long."""
        self._due.value = time.monotonic() + max(PATIENT_SECONDS, self._seconds)

    @property
    def is_overdue(self) -> bool:
        return bool(time.monotonic() > self._due.value)

    def stop(self) -> None:
        self._stopping.value = True
