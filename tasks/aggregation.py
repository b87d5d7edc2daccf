"""The last step of a wave: decide from the clusters' answers, and commit."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from moorage.estimate.holds.held_member import Member
from moorage.estimate.pods.shape import Demand
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.place.wave.deciding import Groups, Outcome, Wave
from moorage.place.wave.jobs import Job, Questions
from moorage.store.bindings.records import Record, read_group
from moorage.store.waves.commit import Commit
from moorage.store.waves.lease import StoredWave
from moorage.tasks import entries
from moorage.tasks.process import Process
from moorage.tasks.recording import missed_estimates, record_wave

log = logging.getLogger(__name__)


def decide_and_commit(process: Process, stored: StoredWave, now: float) -> Counter[str]:
    """Returns how many bindings came to each end."""
    lease, questions = stored.lease(), process.questions(stored)
    if lease is None or questions is None:
        return Counter()
    cargo = entries.load(process, stored.id, lease)
    answers = stored.answers()
    renew = _renewer(stored, process.store.settings.lease_seconds / 4)
    process.members.keep_only(cargo.fleet.clusters)
    offsets: dict[str, int] = {}
    reload = cargo.distrusts_caches

    def member(name: str) -> Member:
        renew()
        if reload:
            process.members.forget(name)
        copy = process.members.read(name)
        offsets[name] = copy.offset
        return copy.member

    demands = _with_unasked(questions, cargo.jobs)
    counts = {
        name: [*answer.counts, *[None] * (len(demands) - len(answer.counts))]
        for name, answer in answers.items()
    }
    ledger = WaveRoom(process.estimator, member, demands, counts, lease.lane)
    stamps, groups = _read_groups(process, cargo.jobs)
    stale = {name for name, answer in answers.items() if answer.stale}
    wave = Wave(cargo.fleet, ledger, process.rules, now, groups, stale)

    outcomes = []
    for outcome in wave.run(cargo.jobs):
        outcomes.append(outcome)
        renew()

    fleet_moved = cargo.fleet_version != lease.fleet
    # One cluster that is silent is at fault itself. Several point to the wave.
    missed = missed_estimates(process.store, questions, answers)
    broke = len(missed) > 1 or any(answer.crashed for answer in answers.values())
    commit = Commit(process.store, stored.id, cargo.records, offsets, stamps, fleet_moved, broke)
    committed = list(commit.run(wave, outcomes))
    tally = _tally(stored.id, cargo.records, committed)
    published = (cargo.records[o.binding.key] for o, word in committed if word == "published")
    events = [record.event_id for record in published if record.answered != record.event_id]
    record_wave(process.store, stored.id, questions, answers, tally, events)
    return tally


def _with_unasked(questions: Questions, jobs: Iterable[Job]) -> list[Demand]:
    """The fleet or a passenger may have changed since the questions were put."""
    return list(dict.fromkeys([*questions.demands, *Questions.of(jobs).demands]))


def _renewer(stored: StoredWave, interval: float) -> Callable[[], None]:
    """The lease is renewed only on progress, so that a stalled wave loses it."""
    renewed = time.monotonic()

    def renew() -> None:
        nonlocal renewed
        if time.monotonic() - renewed > interval:
            stored.renew()
            renewed = time.monotonic()

    return renew


def _read_groups(process: Process, jobs: Iterable[Job]) -> tuple[dict[str, str], Groups]:
    names = {group for job in jobs for group in job.entry.binding.groups.values()}
    read = {name: read_group(process.store, name) for name in names}
    stamps = {name: stamp for name, (stamp, _) in read.items()}
    return stamps, {name: dict(placed) for name, (_, placed) in read.items()}


def _tally(
    wave: str, records: Mapping[str, Record], committed: Iterable[tuple[Outcome, str]]
) -> Counter[str]:
    tally: Counter[str] = Counter()
    for outcome, word in committed:
        end = word
        if word in ("published", "kept"):
            left = "skipped" if outcome.skipped else "unchanged"
            end = str(outcome.decision.reason) if outcome.decision else left
        tally[end] += 1
        if log.isEnabledFor(logging.DEBUG):
            key = outcome.binding.key
            where = {"binding": key, "event": records[key].event_id, "wave": wave}
            what = {"outcome": end, "targets": outcome.binding.targets, "commit": word}
            log.debug("Looked at a binding", extra={"action": "decide", **where, **what})
    log.debug("Finished a wave", extra={"action": "commit", "wave": wave, "outcomes": dict(tally)})
    return tally
