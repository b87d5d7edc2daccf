"""The task that counts a wave's demands in one member, or in several. It can run twice."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from billiard.exceptions import WorkerLostError
from celery.exceptions import SoftTimeLimitExceeded
from celery.worker.request import Request

from moorage.api.errors import Unavailable
from moorage.estimate.holds.held_member import Member
from moorage.estimate.wave.wave_counts import UNCOUNTED
from moorage.store.cycle.estimates import Answer, OpenWave
from moorage.store.members.cache import Copy
from moorage.tasks.celery_app import ESTIMATE, app
from moorage.tasks.process import Asked, Process, this_process
from moorage.tasks.time_limit import interrupted_after

# What all members together may spend on demands that have no shortcut. The rest wait.
_SECONDS, _SECONDS_A_DEMAND = 1, 0.005


class EstimateRequest(Request):
    """Runs in the worker's main process, which outlives a pool process that dies."""

    def on_failure(self, exc_info: Any, *args: Any, **kwargs: Any) -> None:
        super().on_failure(exc_info, *args, **kwargs)
        error = getattr(exc_info.exception, "exc", exc_info.exception)
        if isinstance(error, WorkerLostError) and "cluster" in self.kwargs:
            # This only saves time: without it the deadline ends the wait.
            with suppress(Unavailable):
                wave = OpenWave(this_process().store, self.kwargs["wave"])
                wave.answer([Answer(self.kwargs["cluster"], failed=True)])


@app.task(name=ESTIMATE, Request=f"{__name__}:EstimateRequest", throws=(Unavailable,))
def estimate(wave: str, seconds: float, cluster: str = "", clusters: Sequence[str] = ()) -> str:
    """For one `cluster`, or for several `clusters` of a small wave. Returns a line for Flower."""
    process = this_process()
    open_wave = OpenWave(process.store, wave)
    if (asked := process.asked(open_wave)) is None:
        return "nothing to do: the wave has moved on"
    if clusters:
        return f"clusters: {_several(process, open_wave, asked, clusters, seconds)}"
    answer = Answer(cluster, failed=True)
    try:
        with interrupted_after(seconds):
            _fill(process, asked, answer)
    finally:
        # What was counted before a fault still stands, and the wave need not wait for the rest.
        open_wave.answer([answer])
    if not (known := [count for count in answer.counts if count is not None and count >= 0]):
        return "unknown: the member's watcher has gone quiet"
    return f"shapes: {len(known)}, room: {min(known)} to {max(known)}"


def _several(
    process: Process, wave: OpenWave, asked: Asked, clusters: Sequence[str], seconds: float
) -> int:
    """Returns how many it answered. The scheduler asks for the others one by one."""
    answers: list[Answer] = []
    # Loading a member takes long, and an interruption would waste all of that.
    give_up = time.monotonic() + seconds / 4
    try:
        with interrupted_after(seconds):
            copies = process.members.read_all(process.members.loaded(clusters))
            for name in clusters:
                _fill(process, asked, answer := Answer(name), copies.get(name))
                answers.append(answer)
                if time.monotonic() > give_up:
                    break
    finally:
        wave.answer(answers)
    return len(answers)


def _fill(process: Process, asked: Asked, answer: Answer, copy: Copy | None = None) -> None:
    started = time.monotonic()
    try:
        copy = copy or process.members.read(answer.cluster)
        answer.offset, answer.stale = copy.offset, not copy.member.answers
        if not answer.stale:
            _count(copy.member, asked, answer)
        answer.failed = False
    except BaseException:
        process.members.forget(
            answer.cluster
        )  # It may have been stopped half way through a change.
        raise
    finally:
        answer.seconds = time.monotonic() - started


def _count(member: Member, asked: Asked, answer: Answer) -> None:
    """A demand that raises costs no other its count, but fails the task."""
    estimator, questions, faults = asked.estimator, asked.questions, list[Exception]()
    quick = estimator.count_batch(member, asked.batch)
    answer.counts, answer.failed = [UNCOUNTED if n is None else n for n in quick], False
    # By CPU time, so that a busy machine does not make every demand look costly.
    allowed = (_SECONDS + _SECONDS_A_DEMAND * len(quick)) / len(questions.asked)
    give_up = time.process_time() + allowed
    for index in [i for i in questions.asked[member.name] if quick[i] is None]:
        answer.counts[index] = None
        try:
            answer.counts[index] = estimator.count(member, questions.demands[index])
        except SoftTimeLimitExceeded:
            raise
        except Exception as error:
            faults.append(error)
        if time.process_time() > give_up:
            break
    if faults:
        raise faults[-1]
