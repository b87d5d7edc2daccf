"""Going on from a plan: explaining its outcomes, and losing clusters."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import cache

from moorage.estimate.estimator import Request
from moorage.estimate.pods.shape import Demand
from moorage.place.explain.explanation import Explanation, explanation_of
from moorage.place.wave.budgets import Budgets
from moorage.place.wave.jobs import Entry
from moorage.place.wave.keeping import MOST_KEEPERS
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.plan import plan
from moorage.place.wave.snapshot import Snapshot


def explained(outcomes: Sequence[Outcome], snapshot: Snapshot) -> Iterator[Explanation]:
    """Each outcome against the room that those before it had left. Their holds stay on."""
    keepers: list[Entry] = []
    stored, snapshot = snapshot.keepers, snapshot.beside(outcome.binding for outcome in outcomes)
    snapshot = replace(snapshot, keepers=lambda: [*stored(), *keepers])
    use = Budgets(snapshot)
    use.count_newcomers(outcome.job for outcome in outcomes)
    for outcome in outcomes:
        _hold(outcome, snapshot)
        use.count(outcome)
        entry = outcome.entry()
        yield explanation_of(entry, replace(snapshot, use=use.use))
        keepers += [entry] * (outcome.keeps_room and len(keepers) < MOST_KEEPERS)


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
        job, decision = outcome.job, outcome.decision
        names = decision.targets or () if decision and decision.respects_room else ()
        for note in sorted({note for name in names for note in notes(name, job.demand_in(name))}):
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


def _standing(outcome: Outcome) -> Entry:
    return replace(outcome.job.entry, binding=outcome.binding)


def _hold(outcome: Outcome, snapshot: Snapshot) -> None:
    for name, hold in outcome.holds.items():
        snapshot.member(name).set_hold(outcome.binding.key, hold)
