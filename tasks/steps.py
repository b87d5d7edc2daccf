"""A wave's three tasks: open it, estimate each cluster, aggregate the answers.

Each returns a line for Flower, and each can run twice.
"""

import logging
import time
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded

from moorage.estimate.holds.held_member import Member
from moorage.place.wave.jobs import Questions
from moorage.store.waves.lease import Answer, StoredWave
from moorage.tasks import entries
from moorage.tasks.aggregation import decide_and_commit
from moorage.tasks.base import WaveTask
from moorage.tasks.celery_app import (
    AGGREGATE,
    ESTIMATE,
    OPEN,
    advance,
    app,
    send,
    send_for,
    settings,
)
from moorage.tasks.process import Process

log = logging.getLogger(__name__)

_OVER = "nothing to do: the wave has moved on"
_TIME_LIMITS: dict[str, Any] = {
    "soft_time_limit": settings.deadline_seconds,
    "time_limit": settings.deadline_seconds + 1,
}


@app.task(name=OPEN, base=WaveTask)
def open_wave(process: Process, wave: StoredWave) -> str:
    lease = wave.lease()
    if lease is None or lease.phase != "opening":
        return _OVER
    cargo = entries.load(process, wave.id, lease)
    questions = Questions.of(cargo.jobs)
    phase = wave.ask(questions.to_json(), len(questions.asked), cargo.fleet_version)
    if phase is None:
        return _OVER
    if phase == "summoned":
        send_for(AGGREGATE, [wave.id])
    extra = {"reload": True} if cargo.distrusts_caches else {}
    send(ESTIMATE, ({"wave": wave.id, "cluster": name, **extra} for name in questions.asked))
    shapes, clusters = len(questions.demands), len(questions.asked)
    return f"bindings: {len(cargo.records)}, shapes: {shapes}, clusters: {clusters}"


@app.task(name=ESTIMATE, base=WaveTask, **_TIME_LIMITS)
def estimate(process: Process, wave: StoredWave, cluster: str, reload: bool = False) -> str:
    questions = process.questions(wave)
    if questions is None:
        return _OVER
    counts: list[int | None] = [None] * len(questions.demands)
    stale, started = False, time.monotonic()
    try:
        if reload:
            process.snapshots.members.forget(cluster)
        copy = process.snapshots.members.read(cluster)
        if not (stale := copy.stale):
            _count(process, copy.member, questions, counts)
    except BaseException:
        # It may have been stopped half way through a change.
        process.snapshots.members.forget(cluster)
        raise
    finally:
        # What was counted before a fault still stands, and the wave need not wait for the rest.
        if wave.answer(cluster, Answer(counts, stale, seconds=time.monotonic() - started)):
            send_for(AGGREGATE, [wave.id])
    if stale:
        return "unknown: the member's watcher has gone quiet"
    known = [count for count in counts if count is not None]
    return f"shapes: {len(known)}, room: {min(known)} to {max(known)}"


def _count(
    process: Process, member: Member, questions: Questions, counts: list[int | None]
) -> None:
    """Fill in `counts`. A shape that raises costs no other its count, but still fails the task."""
    fault = None
    for index in questions.asked[member.name]:
        try:
            counts[index] = process.snapshots.estimator.count(member, questions.demands[index])
        except SoftTimeLimitExceeded:
            raise
        except Exception as error:
            fault = error
    if fault:
        raise fault


@app.task(name=AGGREGATE, base=WaveTask)
def aggregate(process: Process, wave: StoredWave) -> str:
    now = wave.start_deciding()
    if now is None:
        return _OVER
    tally = decide_and_commit(process, wave, now)
    advance(process.store)
    return ", ".join(f"{word}: {count}" for word, count in tally.items()) or _OVER
