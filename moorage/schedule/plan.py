"""Deciding in one process, with no tasks and nothing stored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from moorage.estimate.wave.wave_room import WaveRoom
from moorage.schedule.attempt import Attempt
from moorage.schedule.outcome import Outcome
from moorage.schedule.record import Record, State
from moorage.schedule.snapshot import Snapshot
from moorage.schedule.state import Schedule
from moorage.schedule.wave import Wave

_WAVE_SIZE = 1000


def plan(records: Sequence[Record], snapshot: Snapshot, each: bool = False) -> list[Outcome]:
    """The outcomes of these bindings and their victims, in the order decided.

    With `each`, every one is alone. The snapshot is left as it was.
    """
    if each:
        alone = sorted(records, key=lambda record: record.order)
        return [outcome for record in alone for outcome in plan([record], snapshot)]
    settled: dict[str, Outcome] = {}
    wanted = {record.key for record in records}
    with trial(snapshot, records) as schedule:
        for outcome in serve(schedule):
            if outcome.attempt.record.key in wanted:
                wanted.update(victim.attempt.record.key for victim in outcome.victims)
                for one in (*outcome.victims, outcome):
                    key = one.attempt.record.key
                    settled[key] = _after(settled.get(key), one)
    return list(settled.values())


@contextmanager
def trial(snapshot: Snapshot, due: Iterable[Record] = ()) -> Iterator[Schedule]:
    """A schedule in which these bindings are due. Its holds are taken back afterwards."""
    own = {r.key: r.but(state=State.DUE, queued_at=snapshot.now) for r in due}
    others = [record for record in snapshot.others if record.key not in own]
    schedule = Schedule(replace(snapshot, others=[*others, *own.values()]))
    for key in sorted(schedule.unsized):
        schedule.size(schedule.prepare(schedule.records[key]))
    try:
        yield schedule
    finally:
        for holds in schedule.members.values():
            holds.take_back()


def serve(schedule: Schedule) -> Iterator[Outcome]:
    """Run waves until no binding could start."""
    while schedule.has_work():
        attempts = {r.key: schedule.prepare(r) for r in schedule.queue.upcoming(_WAVE_SIZE)}
        wave = Wave(schedule, room_for(schedule.snapshot, attempts.values()))
        for count, outcome in enumerate(wave.run(Prepared(schedule, attempts).get), start=1):
            yield outcome
            if count == _WAVE_SIZE:
                break
        wave.close()


def room_for(snapshot: Snapshot, attempts: Iterable[Attempt] = ()) -> WaveRoom:
    """With no answers, so that the wave counts for itself."""
    demands = list(dict.fromkeys(demand for attempt in attempts for demand in attempt.demands))
    unanswered = dict.fromkeys(snapshot.fleet.clusters, ())
    return WaveRoom(snapshot.estimator, snapshot.member, demands, unanswered)


class Prepared:
    """Attempts that were made ahead of a wave."""

    def __init__(self, schedule: Schedule, attempts: Mapping[str, Attempt]) -> None:
        self._schedule, self._attempts = schedule, attempts

    def get(self, record: Record) -> Attempt:
        attempt = self._attempts.get(record.key)
        return attempt if attempt and attempt.record is record else self._schedule.prepare(record)


def _after(earlier: Outcome | None, later: Outcome) -> Outcome:
    if earlier is None:
        return later
    if later.decision is None:
        return earlier
    return replace(later, holds={**earlier.holds, **later.holds})
