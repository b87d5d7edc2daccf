"""A whole wave in one process, with no tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from moorage.estimate.room.batch import Batch
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.place.queue.order import serving_order
from moorage.place.wave.deciding import Wave
from moorage.place.wave.jobs import Entry, Job, Questions, prepare
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.snapshot import Snapshot, groups_of


def decide_here(entries: Iterable[Entry], snapshot: Snapshot) -> list[Outcome]:
    """The outcomes, in the order decided. The snapshot is left as it was."""
    jobs = [prepare(entry, snapshot.fleet, snapshot.rules) for entry in entries]
    return list(Wave(snapshot, counted_room(jobs, snapshot)).run(jobs))


def plan(entries: Sequence[Entry], snapshot: Snapshot, each: bool = False) -> list[Outcome]:
    """Decide bindings that the snapshot does not know yet. With `each`, every one is alone."""
    if each:
        alone = sorted(entries, key=lambda entry: serving_order(entry.binding, entry.arrival))
        return [outcome for entry in alone for outcome in plan([entry], snapshot)]
    groups = dict(snapshot.groups)
    for group, placed in groups_of(entry.binding for entry in entries).items():
        groups[group] = {**groups.get(group, {}), **placed}
    return decide_here(entries, replace(snapshot, groups=groups))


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
