"""Making an outcome so: its record, its result and its place in the queue."""

from typing import Any

from moorage.api.base import Json
from moorage.api.binding import MOVE, Binding, Reason
from moorage.estimate.pods.shape import requests_of
from moorage.place.decision import Cause
from moorage.place.inputs.demand import owner_of
from moorage.schedule import history
from moorage.schedule.attempt import size_digest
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
    is_short = bool(decision and decision.shortfall and wake.shortage)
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
        size=size_digest(placed) if placed else before.size,
        requests=requests_of(placed) if placed else before.requests,
        owner=owner_of(attempt.binding) if attempt.demand else "",
        runs_pods=before.runs_pods or bool(attempt.demand),
        avoids={name: until for name, until in before.avoids.items() if until > now},
        preemptible=attempt.is_preemptible,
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
    fields["sizing"] = None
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
