"""A job's status in the hub: its copy's, and a `Scheduled` condition that says where or why not."""

from copy import deepcopy
from typing import NamedTuple

from moorage.api.base import Json
from moorage.api.binding import SCHEDULED, SUSPENDED
from moorage.api.kinds.kind import End, path_of
from moorage.api.kinds.table import kind_of
from moorage.place.steps.due import has_failed
from moorage.workers.dispatcher.job import COPY_DELETED, Job
from moorage.workers.dispatcher.marks import Phase, is_being_deleted

_MOST_CHARACTERS = 1000
_OF_RUNNING_PODS = "active", "ready", "terminating", "uncountedTerminatedPods"


class Cause(NamedTuple):
    reason: str
    message: str
    is_placed: bool = False


def cause_of(job: Job) -> Cause | None:
    """`None` while there is nothing new to say."""
    run, record = job.run, job.record
    if run and run.phase is Phase.LOST:
        return Cause(run.phase, COPY_DELETED.format(run.member))
    if run and (run.phase is Phase.STARTED or job.end):
        return Cause("Dispatched", f"It was sent to {run.member}.", True)
    if run or job.end or is_being_deleted(job.hub):
        return None
    if job.is_suspended:
        return Cause(SUSPENDED, "It is suspended, and takes no room.")
    if job.fault:
        return Cause("Invalid", job.fault)
    if not (record and job.is_current and has_failed(record.binding)):
        return None
    if job.refusals:
        said = (f"{member}: {refusal.why}." for member, refusal in sorted(job.refusals.items()))
        return Cause("Rejected", " ".join(said))
    decided = record.binding.scheduled
    return Cause(decided.reason, decided.message) if decided else None


def last_said(status: Json) -> Json:
    conditions = status.get("conditions") or ()
    return next((each for each in conditions if each["type"] == SCHEDULED), {})


def is_news(cause: Cause, said: Json) -> bool:
    """The scheduler's figures change with every other job, so only its reason counts."""
    is_ours = cause.reason in ("Dispatched", "Invalid", "Rejected")
    is_reworded = is_ours and cause.message[:_MOST_CHARACTERS] != said.get("message")
    return cause.reason != said.get("reason") or is_reworded


def status_for(job: Job, cause: Cause, before: Json, now: str) -> Json:
    """`before` is the status that it has."""
    is_lost = job.run is not None and job.run.phase is Phase.LOST
    mirrored = job.copy.get("status") if job.copy and cause.is_placed else None
    if cause.is_placed and job.copy is None:
        return before
    status: Json = deepcopy(before if is_lost else mirrored or {})
    own = [last_said(before)]
    if is_news(cause, own[0]):
        own = [_condition(SCHEDULED, cause.is_placed, cause.reason, cause.message, now)]
    theirs = [each for each in status.get("conditions") or () if each["type"] != SCHEDULED]
    # Ours comes first, since Kubeflow shows the last one as the job's state.
    status["conditions"] = own + theirs
    if job.hub["apiVersion"] == "batch/v1":
        _as_a_jobs(status, before, job.end if is_lost else None, job.run is None, now)
    elif is_lost and job.end:
        _fail(status, job.hub, job.end, now)
    return status


def _as_a_jobs(status: Json, before: Json, end: End | None, waits: bool, now: str) -> None:
    """The API server checks each change to the status of a Job that another controller manages."""
    conditions, said = status["conditions"], status["conditions"][0]
    has = {each["type"] for each in conditions if each["status"] == "True"}
    for counter in "succeeded", "failed":
        if most := max(status.get(counter, 0), before.get(counter, 0)):
            status[counter] = most
    if start := before.get("startTime") or status.get("startTime") or (end and now):
        status["startTime"] = start
    if waits:  # Without this, kubectl shows it as running.
        conditions.append(said | {"type": SUSPENDED, "status": "True"})
    if end:
        for field in _OF_RUNNING_PODS:
            status.pop(field, None)
        has_failed = end.reason == "Failed"
        for name in ("FailureTarget", "Failed") if has_failed else ("Complete",):
            conditions += [_condition(name, True, said["reason"], end.message, now)] * (
                name not in has
            )
        status |= {} if has_failed else {"completionTime": status.get("completionTime", now)}
    if "completionTime" in status:  # The clocks of two members may disagree.
        status["completionTime"] = max(status["completionTime"], status.get("startTime", ""))


def _fail(status: Json, hub: Json, end: End, now: str) -> None:
    """In the kind's own words, if it has any."""
    ending = kind.finished if (kind := kind_of(hub["apiVersion"], hub["kind"])) else None
    if ending is None or ending.is_shown_by(status):
        return
    if "Failed" in ending.conditions:
        status["conditions"].append(_condition("Failed", True, Phase.LOST, end.message, now))
    elif ending.field and (words := [word for word in ending.values if word.lower() == "failed"]):
        _, *parents, last = path_of(ending.field)
        for parent in parents:
            status = status.setdefault(parent, {})
        status[last] = words[0]


def _condition(name: str, is_true: bool, reason: str, message: str, now: str) -> Json:
    said = {"reason": str(reason), "message": message[:_MOST_CHARACTERS], "lastTransitionTime": now}
    return {"type": name, "status": str(is_true), **said}
