"""What an outcome waits for, and which other bindings it stands for."""

import hashlib
import math
from collections.abc import Hashable

from moorage.api.binding import Reason
from moorage.estimate.pods.admitted import identity_of
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.least import least_shape
from moorage.place.decision import Refusal
from moorage.place.inputs.placement import is_one_cluster
from moorage.place.steps.ask import ask_of
from moorage.place.steps.due import follows_fleet, is_fresh
from moorage.schedule.attempt import Attempt
from moorage.schedule.outcome import Outcome
from moorage.schedule.queue import TIMED
from moorage.schedule.wake import Backoff, Shortage, Wake

_LOOK_AGAIN_SECONDS = 3


def wake_of(outcome: Outcome, has_guarantee: bool, now: float) -> Wake:
    """`has_guarantee` is of its namespace, which may then come to preempt equals."""
    attempt, decision, move = outcome.attempt, outcome.decision, outcome.unmade
    wake = Wake(fleet=not outcome.skipped and (follows_fleet(outcome.binding) or bool(move.why)))
    wake.at, wake.budget, clusters = move.at, move.over_budget, set(move.room_in)
    if decision and outcome.has_failed:
        wake.fleet, wake.groups = True, bool(attempt.record.groups)
        wake.budget |= decision.reason is Reason.QUOTA_EXCEEDED
        wake.budget |= has_guarantee and decision.lacks_room
        clusters.update(decision.wanted)
        if decision.reason in (Reason.UNSCHEDULABLE, Reason.SCHEDULER_ERROR):
            wake.backoff = Backoff.SLOW if decision.lacks_room else Backoff.QUICK
        if attempt.record.avoids and decision.shortfall:
            wake.at = wake.at or min(
                (at for at in attempt.record.avoids.values() if at > now), default=None
            )
    if outcome.binding.overlap:
        wake.fleet = True
        if attempt.demand is None:  # No event says when its policy's workloads have left.
            wake.at = now + _LOOK_AGAIN_SECONDS
    if attempt.crashed and outcome.has_failed:
        wake.backoff = Backoff.RARE
    if clusters:
        reach: float = attempt.record.priority - (not has_guarantee)
        reach = reach if attempt.options and attempt.options.preempts else -math.inf
        wake.shortage = _shortage(outcome, frozenset(clusters), reach)
        if wake.shortage.pods and attempt.demand and not attempt.demand.is_set:
            wake.demand = attempt.demand
    return wake


def _shortage(outcome: Outcome, clusters: frozenset[str], reach: float) -> Shortage:
    attempt, binding = outcome.attempt, outcome.binding
    demand, options = attempt.demand, attempt.options
    # These can gain from room in which none of their pods would fit as it is.
    unusual = attempt.ranked_by or attempt.overridden.demands or attempt.resized is not False
    if unusual or not (demand and options) or attempt.record.preempted_by or attempt.movable:
        return Shortage(clusters, preempts_up_to=reach)
    pods = tuple((least_shape(shape), count) for shape, count in demand.parts if count)
    try:
        ask = ask_of(binding, options)
    except Refusal:
        return Shortage(clusters, preempts_up_to=reach)
    if binding.spec.clusters or options.partial or options.bounds or not ask.minds_room:
        return Shortage(clusters, pods, preempts_up_to=reach)
    together = ask.copies or is_one_cluster(binding.spec.placement)
    return Shortage(clusters, pods, ask.count, together, reach)


def likeness_of(attempt: Attempt) -> str:
    """A digest of all that its decision reads but its name. Empty if it has a past of its own."""
    binding, record, spec = attempt.binding, attempt.record, attempt.binding.spec
    past = record.targets or record.evicted or record.held_in or record.stuck or record.avoids
    if past or record.groups or record.preempted_by or not (attempt.demand and spec.placement):
        return ""
    asked = (
        (record.namespace, record.priority, spec.resource.api_version, spec.resource.kind),
        (spec.replicas, len(spec.components), spec.placement.text, attempt.options),
        (binding.status.scheduler_observing_affinity_name, is_fresh(binding)),
        sorted(binding.disabled_plugins),
        _nameless(attempt.demand),
        [(name, _nameless(demand)) for name, demand in attempt.overridden.demands.items()],
    )
    digest = hashlib.blake2b(repr(asked).encode(), digest_size=12).hexdigest()
    return f"{digest}{TIMED}{attempt.job.limit}" if attempt.job and attempt.job.limit else digest


def _nameless(demand: Demand) -> Hashable:
    """A pod's labels and owner count only through rules about other pods."""
    return demand.is_set, *(
        (shape.key, pods)
        if identity_of(shape.key).has_rules
        else (shape.body, shape.namespace, shape.bare, shape.resource, shape.siblings, pods)
        for shape, pods in demand.parts
    )
