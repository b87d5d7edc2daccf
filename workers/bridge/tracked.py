"""How far one binding has got between the API server and Redis."""

from dataclasses import dataclass

from moorage.api.base import Json
from moorage.api.events import stream_order
from moorage.workers.bridge import objects
from moorage.workers.bridge.companions import Context
from moorage.workers.bridge.writing.patches import DECIDED_STATUS, spec_patch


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
    writing: bool = False
    failures: int = 0
    waiting_since: float | None = None
    """When it began to wait for its workload or policy."""

    def is_current(self, live: Json, context: Context) -> bool:
        """Whether nobody else has changed anything that bears on a decision."""
        return (
            self.base is not None
            and context == self.context
            and (live is self.base or _bearing(live) == _bearing(self.base))
        )

    def is_answered_by(self, event_id: str) -> bool:
        return self.event_id is not None and stream_order(event_id) >= stream_order(self.event_id)

    def with_unwritten_status(self, live: Json) -> Json:
        """The binding, completed from a result of which only the spec was written."""
        result = self.result
        if not (result and _is_half_written(live, result)):
            return live
        return live | {"status": live["status"] | _decided_status(result)}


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
