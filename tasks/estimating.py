"""Counting a wave's demands in one member, and sharing the members out among tasks."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from celery.exceptions import SoftTimeLimitExceeded

from moorage.estimate.holds.held_member import Member
from moorage.store.waves.lease import Answer, StoredWave
from moorage.tasks.allowance import Allowance
from moorage.tasks.celery_app import AGGREGATE, ESTIMATE, send, send_for, settings
from moorage.tasks.process import Asked, Process

SMALL_WAVE = 25
"""With no more bindings than this, a message costs more than the estimate that it asks for."""

_FEW_CLUSTERS, _MOST_IN_A_TASK = 10, 50
# A task for several members may spend this share of the deadline before each gets its own.
_TOGETHER = 0.2
_COSTLY_SECONDS = 0.0005


def fan_out(wave: str, clusters: Sequence[str], bindings: int, reload: bool) -> None:
    if reload or bindings > SMALL_WAVE or len(clusters) <= _FEW_CLUSTERS:
        extra = {"reload": True} if reload else {}
        send(ESTIMATE, ({"wave": wave, "cluster": name, **extra} for name in clusters))
        return
    tasks = max(math.ceil(len(clusters) / _MOST_IN_A_TASK), 2)
    messages = ({"wave": wave, "clusters": clusters[n::tasks], "version": 2} for n in range(tasks))
    send(ESTIMATE, messages, seconds=settings.deadline_seconds * _TOGETHER)


def one_by_one(wave: StoredWave, clusters: Sequence[str]) -> None:
    """Whatever held up a task for several members must cost none of the others its answer."""
    answered = wave.answers()
    spent = settings.deadline_seconds * _TOGETHER
    left = ({"wave": wave.id, "cluster": name, "spent": spent, "version": 2} for name in clusters)
    unanswered = (message for message in left if message["cluster"] not in answered)
    send(ESTIMATE, unanswered, seconds=settings.deadline_seconds - spent)


def estimate_one(
    process: Process,
    wave: StoredWave,
    asked: Asked,
    cluster: str,
    reload: bool,
    spent: float,
) -> Answer:
    answer = Answer([None] * len(asked.questions.demands), seconds=spent)
    try:
        with _timed(process, cluster, answer):
            if reload:
                process.snapshots.members.forget(cluster)
            _count(process, process.snapshots.members.read(cluster).member, asked, answer)
    finally:
        # What was counted before a fault still stands, and the wave need not wait for the rest.
        if wave.answer({cluster: answer}):
            send_for(AGGREGATE, [wave.id])
    return answer


def estimate_several(
    process: Process, wave: StoredWave, asked: Asked, clusters: Sequence[str]
) -> int:
    """Returns how many it answered. If it fails, the worker's main process sends the rest on."""
    members, answers = process.snapshots.members, {}
    give_up = time.monotonic() + settings.deadline_seconds * _TOGETHER / 4
    copies = members.read_all(members.loaded(clusters))
    for name in clusters:
        answer = Answer([None] * len(asked.questions.demands))
        with _timed(process, name, answer):
            _count(process, (copies.get(name) or members.read(name)).member, asked, answer)
        answers[name] = answer
        if time.monotonic() > give_up:
            break
    if wave.answer(answers):
        send_for(AGGREGATE, [wave.id])
    elif len(answers) < len(clusters):
        one_by_one(wave, clusters)
    return len(answers)


@contextmanager
def _timed(process: Process, cluster: str, answer: Answer) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    except BaseException:
        # It may have been stopped half way through a change.
        process.snapshots.members.forget(cluster)
        raise
    finally:
        answer.seconds += time.monotonic() - started


def _count(process: Process, member: Member, asked: Asked, answer: Answer) -> None:
    """Fill in the answer. A shape that raises costs no other its count, but fails the task."""
    if not member.answers:
        answer.stale = True
        return
    estimator, questions, faults = process.snapshots.estimator, asked.questions, list[Exception]()
    with _collecting(faults):
        answer.counts = estimator.count_batch(member, asked.batch)
    allowance = Allowance(len(questions.demands), _COSTLY_SECONDS, shared_by=len(questions.asked))
    for index in [i for i in questions.asked[member.name] if answer.counts[i] is None]:
        if allowance.is_spent:
            answer.costly.append(index)
            continue
        with _collecting(faults):
            answer.counts[index] = estimator.count(member, questions.demands[index])
            if allowance.charge():
                answer.costly.append(index)
    if faults:
        raise faults[-1]


@contextmanager
def _collecting(faults: list[Exception]) -> Iterator[None]:
    try:
        yield
    except SoftTimeLimitExceeded:
        raise
    except Exception as error:
        faults.append(error)
