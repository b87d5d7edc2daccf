"""A binding's place in the queue, played through: what those ahead keep, and what it would do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from moorage.api.base import MAX_COUNT
from moorage.place.decision import Situation
from moorage.schedule.attempt import Attempt, room_request, situation_of
from moorage.schedule.budgets import Budgets
from moorage.schedule.keeping import Kept
from moorage.schedule.outcome import Outcome
from moorage.schedule.plan import room_for, trial
from moorage.schedule.rooms import rooms_of
from moorage.schedule.settling import record_after
from moorage.schedule.snapshot import Snapshot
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
        while request and (len(wave.keepers.kept) < MOST_NAMED or any(rooms().values())):
            if not wave.keepers.keep_more(attempt, attempt.clusters):
                break
        situation = situation_of(attempt, rooms(), schedule.groups, snapshot.now, resized)
        kept_from_it = list(wave.keepers.kept)
        outcome = wave.look_at(attempt)
        wanted = outcome.decision.wanted if outcome.decision else ()
        schedule.queue.put(record_after(outcome, snapshot.now, ""), outcome.wake)
        keeps = schedule.queue.is_keeping(key)
        own = wave.keepers.keep_for(attempt, wanted, key) if keeps else []
        fits = not (request and wanted) or wave.keepers.if_empty(attempt, wanted) is not None
        return Rehearsal(outcome, schedule.budgets, situation, free, kept_from_it, own, fits)


def kept_room(snapshot: Snapshot) -> list[Kept]:
    """All that the waiting bindings keep, in the order in which they are served."""
    with trial(snapshot) as schedule:
        wave = Wave(schedule, room_for(snapshot))
        list(wave.run(schedule.prepare))
        wave.keepers.lift()
        while wave.keepers.keep_more(None):
            pass
        return wave.keepers.kept
