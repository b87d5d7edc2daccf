"""The last step of a wave: decide from the clusters' answers, and commit."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from moorage.estimate.room.batch import Batch
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.place.wave.deciding import Wave
from moorage.place.wave.jobs import Questions
from moorage.place.wave.outcome import Outcome
from moorage.store.bindings.records import Record
from moorage.store.waves.commit import WRITTEN, Commit
from moorage.store.waves.lease import StoredWave
from moorage.store.waves.rivals import Rivals
from moorage.store.waves.snapshot import Seen
from moorage.tasks.allowance import CostlyJobs
from moorage.tasks.estimating import SMALL_WAVE
from moorage.tasks.process import Process
from moorage.tasks.recording import estimate_results, record_wave

log = logging.getLogger(__name__)


def decide_and_commit(process: Process, stored: StoredWave, now: float) -> Counter[str]:
    """Returns how many bindings came to each end."""
    lease, asked = stored.lease(), process.asked(stored)
    if lease is None or asked is None:
        return Counter()
    cargo, questions, answers = process.cargo(stored, lease), asked.questions, stored.answers()
    renew = _renewer(stored, process.store.settings.lease_seconds / 4)
    seen, bindings = Seen(), (job.entry.binding for job in cargo.jobs)
    snapshot = process.snapshots.of(cargo.fleet, bindings, now, seen, lambda _: renew())
    members = process.snapshots.members
    if cargo.distrusts_caches:
        members.keep_only(cargo.fleet.clusters.keys() - answers.keys())
    elif len(cargo.jobs) > SMALL_WAVE:
        seen.members |= members.read_all(members.loaded(answers))

    # The fleet or a passenger may have changed since the questions were put.
    fleet_moved, batch = cargo.fleet_version != lease.fleet, asked.batch
    if fleet_moved or lease.passengers:
        batch = Batch(list(dict.fromkeys([*batch.demands, *Questions.of(cargo.jobs).demands])))
    counts = {
        name: [*answer.counts, *[None] * (len(batch.demands) - len(answer.counts))]
        for name, answer in answers.items()
    }
    room = WaveRoom(snapshot.estimator, snapshot.member, batch, counts, lease.lane)
    wave, costly = Wave(snapshot, room), CostlyJobs(questions, answers, len(cargo.jobs))
    outcomes = []
    for outcome in wave.run(cargo.jobs, costly.put_off):
        outcomes.append(outcome)
        renew()

    # One cluster that is silent is at fault itself. Several point to the wave.
    results = estimate_results(process.store, questions, answers)
    broke = list(results.values()).count("missed") > 1 or any(a.crashed for a in answers.values())
    rivals = Rivals(members, seen.members)
    records = seen.preemptible | cargo.records
    commit = Commit(process.store, stored.id, records, seen.stamps, rivals, fleet_moved, broke, now)
    committed = list(commit.run(wave, outcomes, costly.waiting))
    tally = _tally(stored.id, cargo.records, committed)
    tally += Counter(requeued=len(costly.waiting))
    published = (cargo.records[o.binding.key] for o, word in committed if word == "published")
    events = [record.event_id for record in published if record.answered != record.event_id]
    record_wave(process.store, stored.id, results, answers, tally, events)
    return tally


def _renewer(stored: StoredWave, interval: float) -> Callable[[], None]:
    """The lease is renewed only on progress, so that a stalled wave loses it."""
    renewed = time.monotonic()

    def renew() -> None:
        nonlocal renewed
        if time.monotonic() - renewed > interval:
            stored.renew()
            renewed = time.monotonic()

    return renew


def _tally(
    wave: str, records: Mapping[str, Record], committed: Iterable[tuple[Outcome, str]]
) -> Counter[str]:
    tally: Counter[str] = Counter()
    for outcome, word in committed:
        end = word
        if word in WRITTEN:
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
