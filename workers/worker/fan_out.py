"""Having the workers estimate a wave's demands, member by member."""

import logging
import math
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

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
_TRIES = 2


@dataclass
class Estimates:
    wave: str
    questions: Questions
    answers: dict[str, Answer]
    results: dict[str, str]
    """How each cluster's estimate ended: answered, stale, failed, or missed the deadline."""

    @property
    def silent(self) -> list[str]:
        """The members that gave no answer, if the fault is theirs.

        If it is a demand's, or none answered, the scheduler counts for itself what they did not.
        """
        lost = self._lost()
        # A task that ran out of time says so. With no word at all, the workers are at fault.
        hangs_alone = self.answers and list(self.results.values()) == ["missed"]
        is_theirs = len(lost) < len(self.results) or hangs_alone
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

    def stalling(self) -> set[Demand]:
        """The demands that some member was still counting at the deadline."""
        late = (self.answers.get(name) for name, end in self.results.items() if end == "missed")
        rows = (answer.counts for answer in late if answer)
        return {self.questions.demands[i] for row in rows for i, n in enumerate(row) if n is None}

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


class FanOut:
    """The tasks are sent at once. The deadline runs from when the scheduler begins to wait."""

    def __init__(self, store: Store, questions: Questions, bindings: int) -> None:
        self.questions, self._deadline = questions, store.settings.deadline_seconds
        self._wave, self._tries = OpenWave(store, secrets.token_hex(6)), Counter[str]()
        self._clusters = clusters = list(questions.asked)
        self._together = bindings <= SMALL_WAVE and len(clusters) > _FEW_CLUSTERS
        if clusters:
            self._wave.ask(questions)
        if self._together:
            tasks = max(math.ceil(len(clusters) / _MOST_IN_A_TASK), 2)
            messages = [
                {"wave": self._wave.id, "clusters": clusters[n::tasks]} for n in range(tasks)
            ]
            send(ESTIMATE, messages, self._deadline * _TOGETHER)
        elif clusters:
            self._ask_each(clusters, self._deadline)

    def gather(self, goes_on: Callable[[], bool]) -> Estimates:
        """It waits until the deadline has passed with no answer, or `goes_on` says no."""
        answers, wave = self._answers(goes_on), self._wave.id
        self.close()
        results = {name: _result(answers.get(name), self._deadline) for name in self._clusters}
        if missed := [name for name, result in results.items() if result == "missed"]:
            extra = {"action": "deadline", "wave": wave, "members": missed}
            log.warning("A wave went on without some estimates", extra=extra)
        return Estimates(wave, self.questions, answers, results)

    def close(self) -> None:
        if self._clusters:
            self._wave.close()

    def _answers(self, goes_on: Callable[[], bool]) -> dict[str, Answer]:
        answers: dict[str, Answer] = {}
        progress, deadline = time.monotonic(), self._deadline
        apart_at = progress + deadline * _TOGETHER if self._together else math.inf
        while len(answers) < len(self._clusters) and goes_on():
            if (now := time.monotonic()) > progress + deadline + _GRACE_SECONDS:
                break
            if now > apart_at:  # Whatever holds up one member must cost no other its answer.
                unanswered = [name for name in self._clusters if name not in answers]
                self._ask_each(unanswered, deadline * (1 - _TOGETHER))
                apart_at = math.inf
            for answer in self._wave.next_answers(_POLL_SECONDS):
                result = _result(answer, deadline)
                if answer.failed and result == "failed" and self._tries[answer.cluster] < _TRIES:
                    self._ask_each([answer.cluster], deadline)  # Its process may have been killed.
                elif answers.setdefault(answer.cluster, answer) is answer and result != "missed":
                    progress = time.monotonic()
        return answers

    def _ask_each(self, names: Sequence[str], seconds: float) -> None:
        self._tries.update(names)
        send(ESTIMATE, [{"wave": self._wave.id, "cluster": name} for name in names], seconds)


def _result(answer: Answer | None, deadline: float) -> str:
    if answer is None:
        return "missed"
    if not (answer.failed or None in answer.counts):
        return "stale" if answer.stale else "answered"
    return "missed" if answer.seconds >= deadline * _NEARLY else "failed"
