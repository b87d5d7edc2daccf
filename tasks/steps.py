"""A wave's three tasks: open it, estimate each cluster, aggregate the answers.

Each returns a line for Flower, and each can run twice.
"""

from collections.abc import Sequence

from moorage.place.wave.jobs import Questions
from moorage.store.waves.cargo import load_cargo
from moorage.store.waves.lease import StoredWave
from moorage.tasks.aggregation import decide_and_commit
from moorage.tasks.base import WaveTask
from moorage.tasks.celery_app import (
    AGGREGATE,
    ESTIMATE,
    OPEN,
    advance,
    app,
    send_for,
    settings,
    time_limits,
)
from moorage.tasks.estimating import estimate_one, estimate_several, fan_out
from moorage.tasks.process import Process

_OVER = "nothing to do: the wave has moved on"


@app.task(name=OPEN, base=WaveTask)
def open_wave(process: Process, wave: StoredWave) -> str:
    lease = wave.lease()
    if lease is None or lease.phase != "opening":
        return _OVER
    cargo = load_cargo(process.snapshots, wave.id, lease)
    questions = Questions.of(cargo.jobs)
    phase = wave.ask(questions.to_json(), len(questions.asked), cargo.fleet_version)
    if phase is None:
        return _OVER
    process.opened(wave, cargo, questions)
    if phase == "summoned":
        send_for(AGGREGATE, [wave.id])
    fan_out(wave.id, list(questions.asked), len(cargo.jobs), cargo.distrusts_caches)
    shapes, clusters = len(questions.demands), len(questions.asked)
    return f"bindings: {len(cargo.records)}, shapes: {shapes}, clusters: {clusters}"


@app.task(name=ESTIMATE, base=WaveTask, **time_limits(settings.deadline_seconds))
def estimate(
    process: Process,
    wave: StoredWave,
    cluster: str = "",
    clusters: Sequence[str] = (),
    reload: bool = False,
    spent: float = 0,
) -> str:
    """For one `cluster`, or for several `clusters` of a small wave."""
    asked = process.asked(wave)
    if asked is None:
        return _OVER
    if clusters:
        return f"clusters: {estimate_several(process, wave, asked, clusters)}"
    answer = estimate_one(process, wave, asked, cluster, reload, spent)
    if not (known := [count for count in answer.counts if count is not None]):
        return "unknown: the member's watcher has gone quiet"
    return f"shapes: {len(known)}, room: {min(known)} to {max(known)}"


@app.task(name=AGGREGATE, base=WaveTask)
def aggregate(process: Process, wave: StoredWave) -> str:
    now = wave.start_deciding()
    if now is None:
        return _OVER
    tally = decide_and_commit(process, wave, now)
    advance(process.store)
    return ", ".join(f"{word}: {count}" for word, count in tally.items()) or _OVER
