"""Writing one result to the API server: the spec, then the status."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from moorage.api.base import Json
from moorage.api.binding import Reason
from moorage.kube.connection import KubeError
from moorage.workers.bridge.objects import path_of, trimmed
from moorage.workers.bridge.writing.patches import failure_patch, spec_patch, status_patch
from moorage.workers.leading.throttle import Throttle

QUOTA_EXCEEDED = "QuotaExceeded"

_REJECTIONS = (400, 403, 422)


@dataclass
class Write:
    """One attempt. Every patch names the version that it saw, so none lands on a later edit."""

    api: Throttle
    live: Json
    """The binding, with whatever this attempt has written."""
    noteworthy: bool = False
    """It wrote a verdict, or new targets and their status."""
    is_news: bool = False
    """It wrote something that Redis does not have, so the binding is to be published again."""
    error: KubeError | None = None
    newer: Json | None = None
    """The binding as it was read again after a conflict."""

    @property
    def is_over_quota(self) -> bool:
        error = self.error
        return error is not None and (error.status, error.reason) == (403, QUOTA_EXCEEDED)

    def result(self, result: Json) -> None:
        self._attempt(lambda: self._spec_then_status(result))

    def spec(self, fields: Json) -> None:
        self.is_news = True
        self._attempt(lambda: self._patch("", {"spec": fields} if fields else {}))

    def failure(self, message: str) -> None:
        self._attempt(lambda: self._fail(Reason.SCHEDULER_ERROR.value, message))

    def _attempt(self, steps: Callable[[], None]) -> None:
        try:
            steps()
        except KubeError as error:
            self.error = error
            if error.status == 409:
                with suppress(KubeError):
                    self.newer = self.api.request("GET", path_of(self.live))

    def _spec_then_status(self, result: Json) -> None:
        spec = spec_patch(self.live, result)
        try:
            self._patch("", spec)
        except KubeError as error:
            if error.status in _REJECTIONS:
                over_quota = error.reason == QUOTA_EXCEEDED
                reason = QUOTA_EXCEEDED if over_quota else Reason.SCHEDULER_ERROR.value
                self._fail(reason, error.message)
            raise
        self._status(status_patch(self.live, result))
        self.noteworthy = self.noteworthy or bool(spec)

    def _fail(self, reason: str, message: str) -> None:
        self._status(failure_patch(self.live, reason, message))

    def _status(self, patch: Json) -> None:
        self._patch("/status", patch)
        self.noteworthy = bool(patch.get("status", {}).keys() - {"schedulerObservedGeneration"})

    def _patch(self, subresource: str, patch: Json) -> None:
        if not patch:
            return
        seen = {"resourceVersion": self.live["metadata"]["resourceVersion"]}
        patch = patch | {"metadata": patch.get("metadata", {}) | seen}
        path = path_of(self.live) + subresource
        self.live = trimmed(self.api.request("PATCH", path, patch))
