"""Kubernetes Events for decisions. They give way to decisions, and may be dropped."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from moorage.api.base import Json, to_timestamp
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.kube.connection import KubeError
from moorage.store import backoff
from moorage.workers.leading.throttle import Throttle

log = logging.getLogger(__name__)

_MOST_WAITING = 20_000
_LONGEST_DELAY_SECONDS = 60
_ATTEMPTS = 6


class Recorder:
    def __init__(self, api: Throttle, component: str) -> None:
        self._api = api
        self._component = component
        self._waiting: deque[tuple[float, Json]] = deque(maxlen=_MOST_WAITING)
        self._stamp = 0
        self._complained = False

    def record(self, subject: Json, verdict: Json) -> None:
        """`subject` is a reference to an object. `verdict` has the type, reason and message."""
        self._waiting.append((time.monotonic(), self._event(subject) | verdict))

    def run(self, is_busy: Callable[[], bool], stop: threading.Event) -> None:
        while not stop.is_set():
            if not self._waiting or (is_busy() and self._delay() < _LONGEST_DELAY_SECONDS):
                stop.wait(0.05)
            else:
                self._send(self._waiting.popleft()[1], stop)

    def _delay(self) -> float:
        return time.monotonic() - self._waiting[0][0]

    def _send(self, event: Json, stop: threading.Event) -> None:
        path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                self._api.request("POST", path, event)
                return
            except KubeError as error:
                if error.status and error.status < 500 and error.status != 429:
                    self._complain(error)
                    return
            if stop.wait(backoff.delay(backoff.QUICK, attempt)):
                return

    def _complain(self, error: KubeError) -> None:
        level = logging.DEBUG if self._complained else logging.WARNING
        self._complained = True
        log.log(level, "an Event was refused: %s", error, extra={"action": "record"})

    def _event(self, subject: Json) -> Json:
        self._stamp = max(self._stamp + 1, time.time_ns())
        now = to_timestamp(time.time())
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": f"{subject['name'][:230].rstrip('.-')}.{self._stamp:x}",
                "namespace": subject.get("namespace") or DEFAULT_NAMESPACE,
            },
            "involvedObject": subject,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
