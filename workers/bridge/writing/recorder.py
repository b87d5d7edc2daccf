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
from moorage.workers.bridge.objects import only, scheduled, targets_of
from moorage.workers.bridge.overlap import as_decided
from moorage.workers.bridge.writing.throttle import Throttle

log = logging.getLogger(__name__)

_MOST_WAITING = 20_000
_LONGEST_DELAY_SECONDS = 60
_ATTEMPTS = 6
_REFERENCE = ("apiVersion", "kind", "namespace", "name", "uid")


class Recorder:
    def __init__(self, api: Throttle, component: str) -> None:
        self._api = api
        self._component = component
        self._waiting: deque[tuple[float, Json]] = deque(maxlen=_MOST_WAITING)
        self._stamp = 0
        self._complained = False

    def record(self, binding: Json) -> None:
        """Note the binding's verdict, on the binding and on its workload."""
        itself = only(binding | binding["metadata"], *_REFERENCE, "resourceVersion")
        workload = only(binding["spec"].get("resource") or {}, *_REFERENCE)
        for subject in (itself, workload):
            if "name" in subject:
                self._waiting.append((time.monotonic(), self._event(subject) | _verdict(binding)))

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


def _verdict(binding: Json) -> Json:
    condition = scheduled(binding)
    if condition["status"] != "True":
        message = condition["message"]
        return {"type": "Warning", "reason": "ScheduleBindingFailed", "message": message}
    decided = targets_of(as_decided(binding))
    targets = ", ".join(f"{name}:{replicas}" for name, replicas in decided.items())
    # Karmada words it differently for the two kinds.
    colon = ":" if binding["kind"] == "ResourceBinding" else ""
    message = f"{condition['message']} Result{colon} {{{targets}}}"
    return {"type": "Normal", "reason": "ScheduleBindingSucceed", "message": message}
