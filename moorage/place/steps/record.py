"""Writing a decision into its binding."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel

from moorage.api.base import Json, to_seconds, to_timestamp
from moorage.api.binding import (
    APPLIED_PLACEMENT,
    FINISHED,
    PREEMPTED,
    SCHEDULED,
    SUSPENDED,
    Binding,
    Condition,
    Reason,
    TargetCluster,
)
from moorage.api.kinds.kind import End
from moorage.place.decision import Decision
from moorage.place.inputs.demand import is_divided, is_set
from moorage.place.standing import is_suspended
from moorage.place.steps.due import is_fresh

PREEMPTED_BY = "Preempted by "

_M = TypeVar("_M", bound=BaseModel)
# Most of what a wave records is the same for many of its bindings, and the models are frozen.
_timestamp = lru_cache(maxsize=1)(to_timestamp)


def record(binding: Binding, decision: Decision, now: float) -> Binding:
    """The binding as it stands after the decision. One that changes nothing leaves it equal."""
    changes: Json = {}
    if decision.targets is not None:
        if (clusters := _clusters(binding, decision.targets)) is not None:
            changes["spec"] = _with(binding.spec, clusters=clusters)
        if decision.is_applied and (annotations := _annotations(binding)) is not None:
            changes["metadata"] = _with(binding.metadata, annotations=annotations)
    status = _status(binding, decision, now, changed=bool(changes))
    return _with(binding, **changes, status=_with(binding.status, **status))


def record_preemption(
    binding: Binding, staying: dict[str, int], winner: str, now: float
) -> tuple[Binding, Decision]:
    """Only its targets and conditions change, so that whatever was due for it stays due."""
    lost = [name for name, has in binding.targets.items() if staying.get(name, -1) < has]
    message = f"It lost room in {', '.join(lost)}. {PREEMPTED_BY}{winner}."
    short = max(sum(binding.targets.values()) - sum(staying.values()), 1)
    decision = Decision(Reason.UNSCHEDULABLE, message, staying, shortfall=short, wanted=tuple(lost))
    conditions = _status(binding, replace(decision, targets=None), now, changed=True)["conditions"]
    taken = Condition(
        type=PREEMPTED,
        status="True",
        reason=PREEMPTED,
        message=f"{PREEMPTED_BY}{winner}",
        last_transition_time=_timestamp(now),
    )
    spec = _with(binding.spec, clusters=_clusters(binding, staying))
    status = _with(binding.status, conditions=[*conditions, taken])
    return _with(binding, spec=spec, status=status).without_overlap_in(lost), decision


def record_finish(binding: Binding, at: float, end: End | None = None) -> Binding:
    """What is known already of how it ended stays, unless `end` knows too."""
    said: Json = {"reason": FINISHED}
    for known in (each for each in binding.status.conditions if each.type == FINISHED):
        said |= {name: text for name in ("reason", "message") if (text := getattr(known, name))}
    if end:
        said |= end.model_dump(exclude_defaults=True)
    ended = Condition(type=FINISHED, status="True", last_transition_time=to_timestamp(at), **said)
    others = [each for each in binding.status.conditions if each.type != FINISHED]
    status = binding.status.model_copy(update={"conditions": [*others, ended]})
    return binding.model_copy(update={"status": status})


def record_suspension(binding: Binding, now: float | None) -> Binding:
    """With no time, it is suspended no longer."""
    if is_suspended(binding) == (now is not None):
        return binding
    conditions = [each for each in binding.status.conditions if each.type != SUSPENDED]
    if now is not None:
        since = _timestamp(now)
        conditions.append(
            Condition(type=SUSPENDED, status="True", reason=SUSPENDED, last_transition_time=since)
        )
    return _with(binding, status=_with(binding.status, conditions=conditions))


def catch_up(binding: Binding) -> Binding:
    """The binding when no decision is due. Karmada's graceful eviction waits for this."""
    generation = binding.metadata.generation
    if generation is None or generation == binding.status.scheduler_observed_generation:
        return binding
    return _with(binding, status=_with(binding.status, scheduler_observed_generation=generation))


def _with(model: _M, **fields: Any) -> _M:
    return model.model_copy(update=fields)


def _clusters(binding: Binding, targets: dict[str, int]) -> list[TargetCluster] | None:
    """The new `spec.clusters`, or `None` if it would differ from the old in order at most."""
    spec = binding.spec
    if is_divided(binding):
        clusters = [_target(name, count) for name, count in targets.items()]
    else:
        listed = {}
        if len(spec.components) > 1 and is_set(binding):
            listed["components"] = [
                {"name": c.name, "replicas": c.replicas} for c in spec.components
            ]
        clusters = [TargetCluster.model_validate({"name": name, **listed}) for name in targets]
    unchanged = len(clusters) == len(spec.clusters) and _by_name(clusters) == _by_name(
        spec.clusters
    )
    return None if unchanged and "clusters" in spec.model_fields_set else clusters


@lru_cache(maxsize=16384)
def _target(name: str, replicas: int) -> TargetCluster:
    return TargetCluster(name=name, replicas=replicas)


@lru_cache(maxsize=256)
def _condition(status: str, reason: str, message: str, since: str) -> Condition:
    return Condition(
        type=SCHEDULED, status=status, reason=reason, message=message, last_transition_time=since
    )


def _by_name(clusters: list[TargetCluster]) -> dict[str, object]:
    return {c.name: (c.replicas, [(p.name, p.replicas) for p in c.components]) for c in clusters}


def _annotations(binding: Binding) -> dict[str, str] | None:
    """The annotations with the placement applied, or `None` if they say so already."""
    annotations, placement = binding.metadata.annotations, binding.spec.placement
    if placement is None:
        return None
    text, applied = placement.text, annotations.get(APPLIED_PLACEMENT)
    if applied is not None and _same_json(applied, text):
        return None
    return annotations | {APPLIED_PLACEMENT: text}


def _same_json(one: str, other: str) -> bool:
    try:
        return one == other or bool(orjson.loads(one) == orjson.loads(other))
    except orjson.JSONDecodeError:
        return False


def _status(binding: Binding, decision: Decision, now: float, changed: bool) -> Json:
    status, previous = binding.status, binding.scheduled
    succeeded = decision.reason is Reason.SUCCESS
    timestamp = _timestamp(now)
    verdict = "True" if succeeded else "False"
    since = previous.last_transition_time if previous and previous.status == verdict else None
    condition = _condition(verdict, decision.reason.value, decision.message, since or timestamp)
    conditions = [
        condition if c is previous else c for c in status.conditions if c.type != PREEMPTED
    ]
    fields: Json = {"conditions": conditions if previous else [*conditions, condition]}

    if succeeded and binding.metadata.generation is not None:
        fields["scheduler_observed_generation"] = binding.metadata.generation
    # A partial placement counts here too, or it would start afresh on every retry.
    if succeeded or (decision.targets and decision.is_applied):
        if decision.affinity_name is not None:
            fields["scheduler_observing_affinity_name"] = decision.affinity_name
        if changed or since is None or status.last_scheduled_time is None or is_fresh(binding):
            # The trigger may be ahead of this clock, and must not stay due until it catches up.
            asked = binding.spec.reschedule_triggered_at
            ahead = asked is not None and to_seconds(asked) > to_seconds(timestamp)
            fields["last_scheduled_time"] = asked if ahead else timestamp
    return fields
