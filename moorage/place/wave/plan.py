"""A whole wave in one process, with no tasks."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from moorage.estimate.room.batch import Batch
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.place.queue.order import serving_order
from moorage.place.wave.deciding import Wave
from moorage.place.wave.jobs import Entry, Job, Questions, prepare
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.snapshot import Snapshot


def decide_here(entries: Iterable[Entry], snapshot: Snapshot) -> list[Outcome]:
    """The outcomes, in the order decided. The snapshot is left as it was.

    After a preemption it goes on as workers would, with further waves until all have settled.
    """
    settled: dict[str, Outcome] = {}
    with ExitStack() as undo:
        while True:
            jobs = [prepare(entry, snapshot.fleet, snapshot.rules) for entry in entries]
            wave = Wave(snapshot, counted_room(jobs, snapshot))
            outcomes = [each for outcome in wave.run(jobs) for each in (*outcome.victims, outcome)]
            for outcome in outcomes:
                settled[outcome.binding.key] = _after(settled.get(outcome.binding.key), outcome)
            if not any(outcome.victims or outcome.again_at for outcome in outcomes):
                return list(settled.values())
            for outcome in outcomes:
                for name, hold in outcome.holds.items():
                    member, key = snapshot.member(name), outcome.binding.key
                    undo.callback(member.set_hold, key, member.holds.get(key))
                    member.set_hold(key, hold)
            entries = [outcome.entry() for outcome in outcomes]
            snapshot = replace(snapshot, groups=wave.groups, use=wave.budgets.use)


def _after(earlier: Outcome | None, later: Outcome) -> Outcome:
    if earlier is None or earlier.deferred:
        return later
    if later.decision is None:
        return earlier
    return replace(later, holds={**earlier.holds, **later.holds})


def plan(entries: Sequence[Entry], snapshot: Snapshot, each: bool = False) -> list[Outcome]:
    """Decide bindings that the snapshot does not know yet. With `each`, every one is alone."""
    if each:
        alone = sorted(entries, key=lambda entry: serving_order(entry.binding, entry.arrival))
        return [outcome for entry in alone for outcome in plan([entry], snapshot)]
    return decide_here(entries, snapshot.beside(entry.binding for entry in entries))


def counted_room(jobs: Iterable[Job], snapshot: Snapshot) -> WaveRoom:
    """What the estimate tasks of a wave would answer."""
    questions, estimator = Questions.of(jobs), snapshot.estimator
    batch = Batch(questions.demands)
    counts: dict[str, list[int | None]] = {}
    for name, indexes in questions.asked.items():
        member = snapshot.member(name)
        quick = estimator.count_batch(member, batch)
        answers: list[int | None] = [None] * len(quick)
        counts[name] = answers
        for i in indexes:
            answers[i] = estimator.count(member, batch.demands[i]) if quick[i] is None else quick[i]
    return WaveRoom(estimator, snapshot.member, batch, counts)
