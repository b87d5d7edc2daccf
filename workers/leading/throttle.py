"""Requests under a rate limit that also obeys `Retry-After`."""

import threading
import time
from typing import Any

from moorage.api.base import Json
from moorage.kube.connection import Connection, KubeError

_BURST_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60
_TIMEOUT_SECONDS = 15


class Throttle:
    """Threads may share it. Once `stop` is set it sends nothing more."""

    def __init__(self, connection: Connection, rate: float, stop: threading.Event) -> None:
        self._connection = connection
        self._interval = 1 / rate
        self._stop = stop
        self._lock = threading.Lock()
        self._next_turn = 0.0
        self._paused_until = 0.0

    def request(
        self, method: str, path: str, body: Any = None, content_type: str | None = None
    ) -> Json:
        self._stop.wait(self._take_turn())
        while not self._stop.is_set() and self._paused_until > time.monotonic():
            self._stop.wait(self._take_turn())
        if self._stop.is_set():
            raise KubeError(f"{method} {path}", "it no longer leads")
        try:
            # By default the API server decodes each body twice, for warnings that nobody reads.
            query = {"fieldValidation": "Ignore"} if body else None
            return self._connection.request(
                method, path, body, query=query, content_type=content_type, timeout=_TIMEOUT_SECONDS
            )
        except KubeError as error:
            if pause := min(error.retry_after, _LONGEST_PAUSE_SECONDS):
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
            raise

    def _take_turn(self) -> float:
        """Seconds until it comes. Unused turns are kept for a second."""
        with self._lock:
            now = time.monotonic()
            turn = max(self._next_turn, now - _BURST_SECONDS, self._paused_until)
            self._next_turn = turn + self._interval
        return max(0, turn - now)
