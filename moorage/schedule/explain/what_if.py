"""Going on from a plan: explaining its outcomes, and losing clusters."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import cache

from moorage.api.quantity import Amounts
from moorage.estimate.estimator import Request
from moorage.estimate.facts import add_to
from moorage.estimate.pods.shape import Demand
from moorage.schedule.explain.explanation import Explanation, explanation_of
from moorage.schedule.outcome import Outcome
from moorage.schedule.plan import plan
from moorage.schedule.record import Record
from moorage.schedule.settling import record_after
from moorage.schedule.snapshot import Snapshot
from moorage.schedule.use import use_of


def explained(outcomes: Sequence[Outcome], snapshot: Snapshot) -> Iterator[Explanation]:
    """Each outcome against the room that those before it had left. Their holds stay on."""
    use, keepers = {name: dict(used) for name, used in snapshot.use.items()}, list[Outcome]()
    snapshot = replace(snapshot.beside(outcome.binding for outcome in outcomes), use=use)
    for outcome in outcomes:  # What a binding had before the plan counts from the start.
        if (before := outcome.attempt.record).use is None:
            add_to(use.setdefault(before.namespace, {}), _used(outcome, snapshot))
    for outcome in outcomes:
        _hold(outcome, snapshot)
        record = record_after(outcome, snapshot.now, snapshot.fleet.version)
        add_to(use.setdefault(record.namespace, {}), _used(outcome, snapshot), -1)
        add_to(use[record.namespace], outcome.use)
        yield explanation_of(record, snapshot, keepers)
        keepers += [outcome] * record.keeps_room


def _used(outcome: Outcome, snapshot: Snapshot) -> Amounts:
    attempt = outcome.attempt
    used = attempt.record.use
    return use_of(attempt, attempt.binding.targets, snapshot) if used is None else used


def unchecked(outcomes: Iterable[Outcome], snapshot: Snapshot) -> dict[str, list[str]]:
    """What was taken on trust in clusters whose nodes are not known, with the bindings' keys."""

    @cache
    def notes(name: str, demand: Demand) -> Sequence[str]:
        member = snapshot.member(name)
        if member.room.source.knows_nodes:
            return ()
        return snapshot.estimator.estimate(member, Request(demand)).notes

    found: dict[str, list[str]] = {}
    for outcome in outcomes:
        attempt, decision = outcome.attempt, outcome.decision
        names = decision.targets or () if decision and decision.respects_room else ()
        for note in sorted(
            {note for name in names for note in notes(name, attempt.demand_in(name))}
        ):
            found.setdefault(note, []).append(outcome.binding.key)
    return found


def without(snapshot: Snapshot, lost: Set[str]) -> Snapshot:
    kept = (cluster for name, cluster in snapshot.fleet.clusters.items() if name not in lost)
    return replace(snapshot, fleet=snapshot.fleet.with_clusters(kept))


def decided_again(outcomes: Sequence[Outcome], snapshot: Snapshot) -> list[Outcome]:
    """What becomes of the outcomes in another snapshot. Their holds stay on."""
    for outcome in outcomes:
        _hold(outcome, snapshot)
    return plan([_standing(outcome) for outcome in outcomes], snapshot)


def release(outcomes: Iterable[Outcome], snapshot: Snapshot) -> None:
    """Take the outcomes' holds off the members again."""
    for outcome in outcomes:
        for name in outcome.holds:
            snapshot.member(name).set_hold(outcome.binding.key, None)


def _standing(outcome: Outcome) -> Record:
    return outcome.attempt.record.with_binding(outcome.binding)


def _hold(outcome: Outcome, snapshot: Snapshot) -> None:
    for name, hold in outcome.holds.items():
        snapshot.member(name).set_hold(outcome.binding.key, hold)
