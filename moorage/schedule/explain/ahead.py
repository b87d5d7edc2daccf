"""A binding's place in the queue, played through: what those ahead keep, and what it would do."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace

from moorage.api.base import MAX_COUNT
from moorage.api.binding import Reason
from moorage.estimate.member.nodes import OUT_OF_SERVICE
from moorage.estimate.pods.shape import Demand
from moorage.place.decision import Situation
from moorage.schedule.attempt import Attempt, room_request, situation_of
from moorage.schedule.budgets import Budgets
from moorage.schedule.keeping import Kept
from moorage.schedule.kept_budget import kept_budgets
from moorage.schedule.outcome import Outcome
from moorage.schedule.plan import room_for, trial
from moorage.schedule.rooms import rooms_of
from moorage.schedule.settling import record_after
from moorage.schedule.snapshot import Snapshot
from moorage.schedule.state import Schedule
from moorage.schedule.wave import Wave

MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Rehearsal:
    outcome: Outcome
    budgets: Budgets
    situation: Situation
    """With the room that is left to it."""
    free: Mapping[str, int]
    """Its room if nobody kept any."""
    kept_from_it: list[Kept]
    kept_by_it: list[Kept]
    could_ever_fit: bool
    awaits_nodes: bool
    """It could fit only with nodes that are cordoned or not ready."""
    budget_keepers: list[str]
    expected_start: float | None


def rehearse(attempt: Attempt, snapshot: Snapshot, failed: Iterable[Outcome] = ()) -> Rehearsal:
    """`failed` are the outcomes of a plan that wait beside the snapshot's `others`."""
    key = attempt.record.key
    with trial(snapshot, [attempt.record]) as schedule:
        attempt = replace(attempt, record=schedule.records[key])
        for outcome in failed:
            schedule.queue.put(record_after(outcome, snapshot.now, ""), outcome.wake)
        wave = Wave(schedule, room := room_for(snapshot, [attempt]))
        request = room_request(attempt) if attempt.demand else None
        resized = attempt.resized
        if resized is None:
            resized = request is not None and room.runs_another_shape(request)

        def rooms() -> dict[str, int]:
            if request is None:
                return {}
            plain = replace(request, replacing=resized)
            grown = room.with_new_nodes(plain, snapshot.fleet.with_pools, MAX_COUNT)
            return rooms_of(attempt, grown or plain, room, exact=True)

        free = rooms()
        list(wave.run(lambda other: None if other.key == key else schedule.prepare(other)))
        wave.keepers.lift_for(attempt.record, attempt.is_preemptible)
        wave.keepers.lend(attempt.job and attempt.job.limit)
        while request and (len(wave.keepers.kept) < MOST_NAMED or any(rooms().values())):
            if not wave.keepers.keep_more(attempt, attempt.clusters):
                break
        situation = situation_of(attempt, rooms(), schedule.groups, snapshot.now, resized)
        kept_from_it = [
            kept for kept in wave.keepers.kept if kept.resources or not kept.expected_start
        ]
        outcome = wave.look_at(attempt)
        wanted = outcome.decision.wanted if outcome.decision else ()
        schedule.queue.put(record_after(outcome, snapshot.now, ""), outcome.wake)
        keeps = schedule.queue.is_keeping(key)
        wave.keepers.lend(None)
        own = wave.keepers.keep_for(attempt, wanted, key) if keeps and wanted else []
        fits = not (request and wanted) or wave.keepers.if_empty(attempt, wanted) is not None
        awaits = not fits and wave.keepers.if_empty(_on_any_node(attempt), wanted) is not None
        keepers = [
            keeper.key
            for keeper, _ in schedule.queue.keeping_budget(attempt.record.namespace)
            if keeper.key != key
            and schedule.queue.keeps_from(keeper, attempt.record, attempt.is_preemptible)
        ]
        start = _expected_starts(schedule, wave, {key}).get(key) if keeps else None
        return Rehearsal(
            outcome,
            schedule.budgets,
            situation,
            free,
            kept_from_it,
            own,
            fits,
            awaits,
            keepers,
            start,
        )


def expected_starts(snapshot: Snapshot, keys: Set[str]) -> dict[str, float]:
    """Of those of these waiting bindings for which time limits tell."""
    if not (keys and any(record.ends_at for record in snapshot.others)):
        return {}
    with trial(snapshot) as schedule:
        wave = Wave(schedule, room_for(snapshot))
        list(wave.run(schedule.prepare))
        return _expected_starts(schedule, wave, keys)


def _expected_starts(schedule: Schedule, wave: Wave, keys: Set[str]) -> dict[str, float]:
    keepers, queue = wave.keepers, schedule.queue
    ranks = [queue.rank(queue.records[key].order) for key in keys if queue.is_keeping(key)]
    if not (ranks and schedule.runs.has_time_limits()):
        return {}
    keepers.lift()
    keepers.looks_ahead, last = True, max(ranks)
    while (
        keepers.keep_more(None) and queue.rank(queue.records[keepers.kept[-1].binding].order) < last
    ):
        pass
    found = {kept.binding: kept.expected_start for kept in keepers.kept}
    for namespace in queue.budget_keepers():
        for kept in kept_budgets(schedule, namespace):
            # One that lacks nodes as well as budget has none.
            if kept.is_short and kept.keeper.reason == Reason.QUOTA_EXCEEDED:
                found[kept.keeper.key] = kept.enough_at
    return {key: at for key, at in found.items() if at and key in keys}


def _on_any_node(attempt: Attempt) -> Attempt:
    """As if it tolerated the nodes that are out of service."""

    def tolerant(demand: Demand) -> Demand:
        more = [{"key": key, "operator": "Exists"} for key in OUT_OF_SERVICE]
        parts = (
            (
                shape.with_spec(
                    tolerations=[*(t.to_dict() for t in shape.spec.tolerations), *more]
                ),
                n,
            )
            for shape, n in demand.parts
        )
        return Demand(tuple(parts), demand.is_set)

    assert attempt.demand is not None
    varied = {name: tolerant(demand) for name, demand in attempt.overridden.demands.items()}
    overridden = replace(attempt.overridden, demands=varied)
    return replace(attempt, demand=tolerant(attempt.demand), overridden=overridden)


def kept_room(snapshot: Snapshot) -> list[Kept]:
    """All that the waiting bindings keep, in the order in which they are served."""
    with trial(snapshot) as schedule:
        wave = Wave(schedule, room_for(snapshot))
        list(wave.run(schedule.prepare))
        wave.keepers.lift()
        while wave.keepers.keep_more(None):
            pass
        return wave.keepers.kept
