"""How far each binding has got between the API server and Redis."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from moorage.api.base import Json
from moorage.api.events import stream_order
from moorage.workers.bridge import objects
from moorage.workers.bridge.companions import Context
from moorage.workers.bridge.writing.patches import DECIDED_STATUS, spec_patch
from moorage.workers.leading.outbox import Outbox


@dataclass(slots=True)
class Tracked:
    base: Json | None = None
    """The binding as it was published, with the bridge's own writes since."""
    context: Context | None = None
    published: Json | None = None
    """Its name, uid and generation in Redis, while it is there."""
    event_id: str | None = None
    """The event that a result must cover. With none, no result counts."""
    result: Json | None = None
    """The newest result, until all of it is written."""
    fault: str = ""
    """Why it cannot be published, until that is written."""
    over_quota: bool = False
    is_finished: bool = False
    has_failed: bool = False
    is_victim: bool = False
    """Its result gives its room to another binding, which is written only after it."""
    writing: bool = False
    failures: int = 0
    waiting_since: float | None = None
    """When it began to wait for its workload or policy."""

    def is_current(self, live: Json, context: Context) -> bool:
        """Whether nobody else has changed anything that bears on a decision."""
        if self.is_victim and self.base:
            return _identity(live) == _identity(self.base)
        return (
            self.base is not None
            and context == self.context
            and (live is self.base or _bearing(live) == _bearing(self.base))
        )

    def is_answered_by(self, event_id: str) -> bool:
        return self.event_id is not None and stream_order(event_id) >= stream_order(self.event_id)

    def is_subject_of(self, result: Json) -> bool:
        return objects.only(result["metadata"], *self.published or ()) == self.published

    def with_unwritten_status(self, live: Json) -> Json:
        """The binding, completed from a result of which only the spec was written."""
        result = self.result
        if not (result and _is_half_written(live, result)):
            return live
        return live | {"status": live["status"] | _decided_status(result)}


class Tracker:
    """Every binding's progress, and which bindings are to be looked at again."""

    def __init__(self, outbox: Outbox) -> None:
        self.all: dict[str, Tracked] = {}
        self.later: dict[str, float] = {}
        self._due: dict[str, None] = {}
        self._outbox = outbox

    def look_soon(self, keys: Iterable[str]) -> None:
        self._due.update(dict.fromkeys(keys))

    def look_in(self, seconds: float, key: str) -> None:
        self.later[key] = time.monotonic() + seconds

    def take_due(self) -> Iterable[str]:
        now = time.monotonic()
        for key in [key for key, when in self.later.items() if when <= now]:
            del self.later[key]
            self._due[key] = None
        due, self._due = self._due, {}
        return due

    def withdraw(self, key: str, tracked: Tracked) -> None:
        """Take the binding out of Redis, which frees its holds."""
        if tracked.published:
            self._outbox.delete_binding(key, tracked.published)
        tracked.published = tracked.event_id = tracked.result = None
        tracked.is_victim = False


def _identity(binding: Json) -> object:
    return binding["metadata"]["uid"], objects.targets_of(binding)


def _bearing(binding: Json) -> object:
    """The generation stands for the whole spec. Pods that a member shows shrink a hold."""
    status = binding["status"]
    return (
        binding["metadata"] | {"resourceVersion": None},
        objects.scheduled(binding),
        objects.only(status, "schedulerObservedGeneration", *DECIDED_STATUS),
        [report for report in status["aggregatedStatus"] if report["status"] or "health" in report],
    )


def _decided_status(binding: Json) -> Json:
    return objects.only(binding["status"], "conditions", *DECIDED_STATUS)


def _is_half_written(live: Json, result: Json) -> bool:
    decided, written = (each["status"].get("lastScheduledTime", "") for each in (result, live))
    return (
        result["metadata"].get("uid") == live["metadata"]["uid"]
        and objects.scheduled(result).get("status") == "True"
        and decided >= written
        and not objects.is_observed(live)
        and not spec_patch(live, result)
    )
