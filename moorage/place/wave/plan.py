"""A whole wave in one process, with no tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from moorage.estimate.wave.wave_room import WaveRoom
from moorage.place.queue.order import serving_order
from moorage.place.wave.deciding import Wave
from moorage.place.wave.jobs import Entry, Job, Questions, prepare
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.snapshot import Snapshot, groups_of

__all__ = ["counted_room", "decide_here", "groups_of", "plan", "start_wave"]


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
    questions, count = Questions.of(jobs), snapshot.estimator.count
    counts: dict[str, list[int | None]] = {}
    for name, indexes in questions.asked.items():
        member = snapshot.member(name)
        counts[name] = [None] * len(questions.demands)
        for index in indexes:
            counts[name][index] = count(member, questions.demands[index])
    return WaveRoom(snapshot.estimator, snapshot.member, questions.demands, counts)


def start_wave(jobs, fleet, members, rules, estimator, now) -> Wave:  # type: ignore[no-untyped-def]
    snapshot = Snapshot.of(fleet, members, rules, estimator, now)
    return Wave(snapshot, counted_room(jobs, snapshot))
