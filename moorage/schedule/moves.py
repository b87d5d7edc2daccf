"""Beginning and ending the overlap of a bridged binding's old and new replicas."""

from moorage.api.base import to_timestamp
from moorage.api.binding import Binding, Overlap
from moorage.place.decision import Cause
from moorage.schedule.attempt import mover_of
from moorage.schedule.outcome import Outcome
from moorage.schedule.state import Schedule


def with_overlap(schedule: Schedule, outcome: Outcome) -> Binding:
    """The outcome's binding, with whatever it is to go on running beyond its targets."""
    attempt, after = outcome.attempt, outcome.binding
    record, overlap, targets = attempt.record, after.overlap, after.targets
    loses = any(has > targets.get(name, -1) for name, has in attempt.binding.targets.items())
    if attempt.options is None or not (overlap or loses):
        return after
    mover = mover_of(record, attempt.demand, attempt.options, schedule.snapshot.fleet)
    if overlap is None:
        blank = Overlap(
            old={},
            since=to_timestamp(schedule.now),
            why=outcome.why,
            is_failback=outcome.cause is Cause.FAILBACK,
            size=record.size,
            requests=record.requests,
        )
        overlap = mover.begun(attempt.binding, after, blank)
    elif not record.runs_pods:
        overlap = overlap.model_copy(update={"old": attempt.binding.targets | overlap.old})

    def is_in_use(cluster: str) -> bool:
        return schedule.runs_workloads(cluster, record.policy)

    return after.with_overlap(overlap and mover.left_of(after, overlap, is_in_use))
