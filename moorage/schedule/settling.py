"""Making an outcome so: its record, its result and its place in the queue."""

from collections.abc import Mapping
from typing import Any

from moorage.api.base import Json
from moorage.api.binding import MOVE, Binding, Reason
from moorage.estimate.pods.shape import requests_of
from moorage.estimate.room.topology import labels_of, topology_of
from moorage.place.decision import Cause
from moorage.place.inputs.demand import owner_of
from moorage.schedule import history
from moorage.schedule.attempt import NO_PODS, size_digest
from moorage.schedule.changes import Publication
from moorage.schedule.not_running import readiness_of
from moorage.schedule.outcome import Outcome
from moorage.schedule.record import Record, State
from moorage.schedule.state import Schedule

_REASONS_RENEWED = 20
"""So many of a class are decided again when its reason changes. The rest keep theirs until then."""


def settle(schedule: Schedule, outcome: Outcome) -> None:
    """Victims come first, since a result that frees room goes before the one that uses it."""
    for victim in outcome.victims:
        schedule.candidates.note_leaving(victim.attempt.record, victim.binding.targets)
        _put(schedule, victim, _victim(victim, outcome.binding.key, schedule.now))
    record = record_after(outcome, schedule.now, schedule.snapshot.fleet.version)
    _put(schedule, outcome, record)
    if outcome.attempt.demand and (found := readiness_of(outcome.binding, schedule.snapshot.fleet)):
        is_running = all(ready >= wanted for ready, wanted in found.values())
        schedule.not_running.note(record.key, is_running, schedule.now)
    if outcome.moves and schedule.snapshot.rules.moves_per_minute:
        schedule.moves += [schedule.now] * outcome.moves
        schedule.changes.has_moved = True
    if record.likeness:
        for order in schedule.queue.class_of(record).members[:_REASONS_RENEWED]:
            if (
                other := schedule.records[order.key]
            ).reason != record.reason and order > record.order:
                schedule.make_due(other)


def record_after(outcome: Outcome, now: float, fleet_version: str) -> Record:
    before, attempt, decision, wake = (
        outcome.attempt.record,
        outcome.attempt,
        outcome.decision,
        outcome.wake,
    )
    state = State.SETTLED
    if wake.shortage or wake.budget:
        state = State.WAITING
    elif wake.backoff or wake.groups or wake.at is not None:
        state = State.DEFERRED
    is_short = bool(decision and decision.shortfall and wake.shortage) or bool(wake.keeps)
    since = now if before.short_since is None else before.short_since
    placed = attempt.demand if decision is None or decision.is_applied else None
    before_resize = before.before_resize
    if attempt.resized is not False and outcome.binding.targets != attempt.binding.targets:
        had = attempt.binding.targets
        before_resize = {"targets": had, "size": before.size, "requests": before.requests}
    return _with(
        outcome,
        now,
        before_resize=before_resize,
        state=state,
        attempts=before.attempts + 1 if wake.backoff else 0,
        likeness="" if state is State.SETTLED else outcome.likeness,
        short_since=since if is_short else None,
        keeps_room=is_short and bool(attempt.options and attempt.options.keep_room),
        follows_fleet=wake.fleet,
        # A move that is put off stays due for as long as the fleet counts as unseen.
        fleet=before.fleet if outcome.waiting else fleet_version,
        size=size_digest(placed) if placed else NO_PODS if attempt.is_suspended else before.size,
        requests=requests_of(placed) if placed else before.requests,
        owner=owner_of(attempt.binding) if attempt.demand or outcome.has_pods_left else "",
        runs_pods=before.runs_pods or bool(attempt.demand),
        avoids={name: until for name, until in before.avoids.items() if until > now},
        classes=attempt.classes,
        preemptible=attempt.is_preemptible,
        never_preempts=bool(attempt.options and not attempt.options.preempts),
        preempted_by=before.preempted_by if outcome.standing != Reason.SUCCESS else "",
        stuck={},
        stays=outcome.waiting,
        delayed=outcome.unmade.delayed,
        able_since=outcome.unmade.able_since,
    )


def _victim(outcome: Outcome, winner: str, now: float) -> Record:
    """Whatever else it was due is still due."""
    generation = outcome.attempt.record.generation
    return _with(
        outcome,
        now,
        state=State.DUE,
        queued_at=now,
        preempted_by=winner,
        preempted_generation=generation,
    )


def _with(outcome: Outcome, now: float, **changes: Any) -> Record:
    before, holds = outcome.attempt.record, outcome.holds
    fields: Json = {"answered": before.event, "reason": outcome.standing, "use": outcome.use}
    fields |= {"sizing": None, "has_pods_left": outcome.has_pods_left}
    if outcome.attempt.job or before.is_job:
        fields |= _as_a_job(outcome, now)
    if before.domains or (holds and outcome.attempt.demand):
        fields["domains"] = _domains(outcome)
    if holds:
        fields["held_in"] = [n for n in dict.fromkeys([*before.held_in, *holds]) if holds.get(n, n)]
        if not holds.keys().isdisjoint(before.targets):
            # A late `Healthy` is of the replicas that it had, so it must not pass for news.
            fields["healthy"] = before.targets
    if decision := outcome.decision:
        targets = outcome.binding.targets
        change = history.Change(now, decision.reason, targets, outcome.why, outcome.cause)
        fields["history"] = history.extended(before.history, change)
    if before.state is not State.DUE and outcome.binding == outcome.attempt.binding:
        return before.but(**fields, **changes)
    return before.with_binding(outcome.binding, **fields, **changes)


def _as_a_job(outcome: Outcome, now: float) -> Json:
    """A run goes on for as long as it stays in a cluster."""
    attempt, before = outcome.attempt, outcome.attempt.record
    if attempt.fault:
        return {}
    job, targets = attempt.job, outcome.binding.targets
    limit = job.limit if job else None
    found: Json = {"is_job": job is not None, "limit": limit}
    is_placed = job and targets and not (before.size == NO_PODS and outcome.has_failed)
    if is_placed and before.is_job and not targets.keys().isdisjoint(before.targets):
        started = before.ends_at - before.limit if before.ends_at and before.limit else now
        runs = {name: run for name, run in before.runs.items() if name in targets}
        return found | {"ends_at": limit and started + limit, "runs": runs}
    ends_at = now + limit if limit and is_placed else None
    found |= {"ends_at": ends_at, "runs": {}}
    return found | {"backfilled": outcome.backfilled, "overdue": False}


def _domains(outcome: Outcome) -> dict[str, Mapping[str, str]]:
    attempt, targets = outcome.attempt, outcome.binding.targets
    found = {name: labels for name, labels in attempt.record.domains.items() if name in targets}
    if attempt.demand and topology_of(attempt.demand):
        for name, hold in outcome.holds.items():
            if hold:
                found[name] = labels_of(hold, attempt.demand)
    return {name: labels for name, labels in found.items() if labels}


def _put(schedule: Schedule, outcome: Outcome, record: Record) -> None:
    before, changes = schedule.records[record.key], schedule.changes
    schedule.put(record, outcome.wake)
    if before.answered != before.event:
        changes.first_answered.append(before.event)
    elif _gist(outcome.binding) == _gist(before.binding):
        return
    winner = record.preempted_by if outcome.cause is Cause.PREEMPTED else ""
    text = record.binding_document.text
    changes.results.append(Publication(outcome.result_type, record.key, record.event, text, winner))


def _gist(binding: Binding) -> tuple[object, ...]:
    """What must differ for a retry to be worth a result."""
    reasons = [(condition.type, condition.reason) for condition in binding.status.conditions]
    move = binding.metadata.annotations.get(MOVE)
    return binding.targets, reasons, binding.status.scheduler_observing_affinity_name, move
