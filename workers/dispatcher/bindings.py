"""A job of the hub as its binding, and which event brings Redis in line with it."""

import hashlib
import time
from collections.abc import Collection, Mapping

import orjson

from moorage.api.base import Json
from moorage.api.binding import DISPATCHED, Binding, BindingStatus, Reason
from moorage.api.errors import InvalidInput
from moorage.api.events import Event, Reference
from moorage.api.kinds.lifetime import ended_pods
from moorage.api.member import PriorityClass
from moorage.api.workload import Workload
from moorage.place.decision import Decision, Rules
from moorage.place.inputs.demand import is_divided
from moorage.place.inputs.options import BOUNDS, PARTIAL, STRICT, options_of
from moorage.place.inputs.priority_classes import under_classes
from moorage.place.steps.decide import SCHEDULED_MESSAGE
from moorage.place.steps.record import record
from moorage.schedule.record import State
from moorage.store.bindings.submission import ONE_CLUSTER, priority_of, submitted
from moorage.store.connection import Store
from moorage.workers.dispatcher.copies import portable
from moorage.workers.dispatcher.job import Job
from moorage.workers.dispatcher.marks import (
    PREFIX,
    PRIORITY_CLASS,
    SIZED_AS,
    Phase,
    is_being_deleted,
)

# A copy has all of a job's pods, whatever the job or the installation says.
_WHOLE = {STRICT: "true", PARTIAL: "false", BOUNDS: "{}"}


def refresh(
    job: Job, members: Collection[str], classes: Mapping[str, PriorityClass], store: Store
) -> None:
    """Make its binding anew, if anything that it is made from has changed."""
    metadata, run = job.hub["metadata"], job.run
    copy = job.copy if run and run.phase is not Phase.STOPPING else None
    sized_as = copy["metadata"].get("annotations", {}).get(SIZED_AS) if copy else None
    ended = ended_pods(copy.get("status")) if copy else 0
    allowed = {*members, *([run.member] if run else ())}
    annotations = metadata.get("annotations", {}).items()
    own = [each for each in annotations if not each[0].startswith(PREFIX)], metadata.get("labels")
    rest = sized_as, ended, allowed, list(job.refusals), classes
    if (inputs := (metadata["uid"], metadata.get("generation"), own, rest)) != job.inputs:
        job.inputs, job.event, job.fault = inputs, None, ""
        try:
            workload = _workload(job.hub, sized_as, ended)
            affinity = {"clusterNames": sorted(allowed), "exclude": sorted(job.refusals)}
            job.event = _event(
                workload, ONE_CLUSTER | {"clusterAffinity": affinity}, classes, store
            )
        except InvalidInput as error:
            job.fault = str(error)
    is_same = job.event and job.record and _digest(job.record.binding) == _digest(job.event.object)
    job.is_current = bool(is_same and job.is_answered and job.record and job.record.answered)


def due_event(job: Job) -> Event | None:
    """`None` if Redis has what it should, or is about to."""
    stored, run = job.record, job.run
    if not job.is_answered:
        return None
    if end := job.end:
        return Event(reference_to(job), end=end) if stored and not _is_finished(job) else None
    if job.event is None or is_being_deleted(job.hub) or _is_finished(job):
        # Only the hub says that a job has ended. One that waits is deleted, and then queued again.
        return Event(reference_to(job)) if stored and not run else None
    binding, workload = job.event.object, job.event.workload
    assert isinstance(binding, Binding)
    if run and run.phase is not Phase.STOPPING and (job.copy or run.phase is Phase.STARTED):
        is_unplaced = not (job.targets or (stored and stored.preempted_by))
        if is_unplaced and not (job.is_suspended or run.member in job.refusals):
            return Event(_placed(binding, run.member), workload)
    if job.targets and (
        job.is_suspended or job.has_lost_its_room or job.targets & set(job.refusals)
    ):
        return Event(_unplaced(binding), workload)
    return None if job.is_current else job.event


def reference_to(job: Job) -> Reference:
    metadata = Reference.to(job.name.key).metadata.to_dict() | {"uid": job.hub["metadata"]["uid"]}
    return Reference.parse({"kind": "ResourceBinding", "metadata": metadata})


def _workload(hub: Json, sized_as: str | None, ended: int) -> Workload:
    manifest = portable(hub)
    manifest["metadata"] |= {each: hub["metadata"][each] for each in ("uid", "creationTimestamp")}
    workload = Workload.parse(manifest)
    if not sized_as:
        return workload
    try:
        as_created = orjson.loads(sized_as)
    except orjson.JSONDecodeError:
        return workload
    live = {"metadata": workload.metadata, "moorageSuspended": workload.moorage_suspended or None}
    return Workload.parse(as_created | live | {"moorageEndedPods": ended or None})


def _event(
    workload: Workload, placement: Json, classes: Mapping[str, PriorityClass], store: Store
) -> Event:
    if (chosen := workload.metadata.labels.get(PRIORITY_CLASS, "")) and chosen not in classes:
        raise InvalidInput(f"label {PRIORITY_CLASS}: the hub has no PriorityClass named {chosen}")
    priority = classes[chosen].value if chosen else priority_of(store, workload, classes)
    binding, workload = submitted(workload, placement, priority, classes)
    binding = under_classes(binding, None, classes, chosen)
    options_of(binding, workload, Rules())
    text = orjson.dumps([binding.to_dict(), workload.to_dict()], option=orjson.OPT_SORT_KEYS)
    added = _WHOLE | {DISPATCHED: hashlib.blake2b(text, digest_size=12).hexdigest()}
    changes = {"uid": workload.metadata.uid, "annotations": binding.metadata.annotations | added}
    metadata = binding.metadata.model_copy(update=changes)
    event = Event(binding.model_copy(update={"metadata": metadata}), workload)
    event.to_json()  # One that is too large is refused now, and alone.
    return event


def _placed(binding: Binding, member: str) -> Binding:
    """As if it had been decided, so that it is adopted where it runs."""
    targets = {member: binding.spec.replicas if is_divided(binding) else 0}
    return record(binding, Decision(Reason.SUCCESS, SCHEDULED_MESSAGE, targets), time.time())


def _unplaced(binding: Binding) -> Binding:
    spec = binding.spec.model_copy(update={"clusters": []})
    return binding.model_copy(update={"spec": spec, "status": BindingStatus()})


def _is_finished(job: Job) -> bool:
    return job.record is not None and job.record.state is State.FINISHED


def _digest(binding: object) -> str | None:
    return binding.metadata.annotations.get(DISPATCHED) if isinstance(binding, Binding) else None
