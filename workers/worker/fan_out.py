"""Having the workers estimate a wave's demands, member by member."""

import logging
import math
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from moorage.estimate.pods.shape import Demand
from moorage.estimate.wave.wave_counts import UNCOUNTED
from moorage.schedule.attempt import Attempt
from moorage.store.connection import Store
from moorage.store.cycle.estimates import Answer, OpenWave, Questions
from moorage.tasks.celery_app import ESTIMATE, send

log = logging.getLogger(__name__)

SMALL_WAVE = 25
"""With no more bindings than this, a message costs more than the estimate that it asks for."""

_FEW_CLUSTERS, _MOST_IN_A_TASK = 10, 50
# A task for several members may spend this share of the deadline before each gets its own.
_TOGETHER = 0.2
# An estimate is stopped at the deadline, and needs a moment to say so.
_GRACE_SECONDS, _POLL_SECONDS = 0.5, 0.1
# The time limit runs from a moment before the estimate does.
_NEARLY = 0.75


@dataclass
class Estimates:
    wave: str = field(default_factory=lambda: secrets.token_hex(6))
    questions: Questions = field(default_factory=lambda: Questions([], {}))
    answers: dict[str, Answer] = field(default_factory=dict)
    results: dict[str, str] = field(default_factory=dict)
    """How each cluster's estimate ended: answered, stale, failed, or missed the deadline."""

    @property
    def silent(self) -> list[str]:
        """The members that gave no answer, if the fault is theirs.

        If it is a demand's, or none answered, the scheduler counts for itself what they did not.
        """
        lost = self._lost()
        is_theirs = len(lost) < len(self.results) or list(self.results.values()) == ["missed"]
        return lost if is_theirs and not self._blamed() else []

    def counts(self, clusters: Iterable[str]) -> dict[str, Sequence[int | None]]:
        counts: dict[str, Sequence[int | None]] = dict.fromkeys(clusters, ())
        counts |= {name: answer.counts for name, answer in self.answers.items()}
        if (lost := self._lost()) and (blamed := self._blamed()):
            spared = [None if i in blamed else UNCOUNTED for i in range(max(blamed) + 1)]
            counts |= dict.fromkeys(lost, spared)
        return counts

    def left_out(self) -> set[Demand]:
        """The demands that some member had no time for."""
        return {
            self.questions.demands[index]
            for name, answer in self.answers.items()
            for index in (self.questions.asked[name] if UNCOUNTED in answer.counts else ())
            if answer.counts[index] == UNCOUNTED
        }

    def _lost(self) -> list[str]:
        return [n for n in self.results if n not in self.answers or self.answers[n].failed]

    def _blamed(self) -> set[int]:
        rows = (answer.counts for answer in self.answers.values() if None in answer.counts)
        return {index for row in rows for index, count in enumerate(row) if count is None}


def questions_for(store: Store, attempts: Iterable[Attempt], fleet: Collection[str]) -> Questions:
    indexes: dict[Demand, int] = {}
    by_candidates: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for attempt in attempts:
        wanted = by_candidates[tuple(attempt.clusters)]
        wanted.update(indexes.setdefault(demand, len(indexes)) for demand in attempt.demands)
    asked: dict[str, set[int]] = defaultdict(set)
    for clusters, wanted in by_candidates.items():
        for cluster in clusters if wanted else ():
            asked[cluster] |= wanted
    return Questions(
        list(indexes),
        {name: sorted(asked[name]) for name in sorted(asked)},
        list(fleet),
        sorted(store.settings.disabled_plugins),
        store.settings.stale_seconds,
    )


def fan_out(
    store: Store, questions: Questions, bindings: int, goes_on: Callable[[], bool]
) -> Estimates:
    """It waits until the deadline has passed with no answer, or `goes_on` says no."""
    estimates, deadline = Estimates(questions=questions), store.settings.deadline_seconds
    if not questions.asked:
        return estimates
    wave = OpenWave(store, estimates.wave)
    wave.ask(questions)
    answers = estimates.answers = _gather(wave, list(questions.asked), bindings, deadline, goes_on)
    wave.close()
    estimates.results = {name: _result(answers.get(name), deadline) for name in questions.asked}
    if missed := [name for name, result in estimates.results.items() if result == "missed"]:
        extra = {"action": "deadline", "wave": wave.id, "members": missed}
        log.warning("A wave went on without some estimates", extra=extra)
    return estimates


def _gather(
    wave: OpenWave, clusters: list[str], bindings: int, deadline: float, goes_on: Callable[[], bool]
) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    tries, progress = Counter[str](), time.monotonic()

    def ask_each(names: Sequence[str], seconds: float) -> None:
        tries.update(names)
        send(ESTIMATE, [{"wave": wave.id, "cluster": name} for name in names], seconds)

    together = bindings <= SMALL_WAVE and len(clusters) > _FEW_CLUSTERS
    if together:
        tasks = max(math.ceil(len(clusters) / _MOST_IN_A_TASK), 2)
        messages = [{"wave": wave.id, "clusters": clusters[n::tasks]} for n in range(tasks)]
        send(ESTIMATE, messages, deadline * _TOGETHER)
    else:
        ask_each(clusters, deadline)
    apart_at = progress + deadline * _TOGETHER if together else math.inf
    while len(answers) < len(clusters) and goes_on():
        if (now := time.monotonic()) > progress + deadline + _GRACE_SECONDS:
            break
        if now > apart_at:  # Whatever holds up one member must cost no other its answer.
            ask_each([name for name in clusters if name not in answers], deadline * (1 - _TOGETHER))
            apart_at = math.inf
        for answer in wave.next_answers(_POLL_SECONDS):
            result = _result(answer, deadline)
            if answer.failed and result == "failed" and tries[answer.cluster] < 2:
                ask_each([answer.cluster], deadline)  # Its process may only have been killed.
            elif answers.setdefault(answer.cluster, answer) is answer and result != "missed":
                progress = time.monotonic()
    return answers


def _result(answer: Answer | None, deadline: float) -> str:
    if answer is None:
        return "missed"
    if not (answer.failed or None in answer.counts):
        return "stale" if answer.stale else "answered"
    return "missed" if answer.seconds >= deadline * _NEARLY else "failed"
