"""How long a wave may spend on costly bindings, before the rest of them wait for another."""

import time
from collections.abc import Mapping

from moorage.estimate.pods.shape import Demand
from moorage.place.wave.jobs import Job, Questions
from moorage.store.waves.lease import Answer

_SECONDS, _SECONDS_A_BINDING = 0.3, 0.001
_COSTLY_TO_DECIDE_SECONDS = 0.005


class Allowance:
    """By CPU time, so that a busy machine does not make every binding look costly."""

    def __init__(self, bindings: int, costly_seconds: float, shared_by: int = 1) -> None:
        self._left = (_SECONDS + _SECONDS_A_BINDING * bindings) / shared_by
        self._costly_seconds = costly_seconds
        self._longest = 0.0
        self._since = time.process_time()

    @property
    def is_spent(self) -> bool:
        # One long step may be a cold cache or the garbage collector, and no binding's doing.
        return self._left + self._longest <= 0

    def charge(self) -> bool:
        """Whether the work since the last call was costly. Only such work counts."""
        since, self._since = self._since, time.process_time()
        if costly := (seconds := self._since - since) > self._costly_seconds:
            self._left -= seconds
            self._longest = max(self._longest, seconds)
        return costly


class CostlyJobs:
    """Says which of a wave's jobs go back to the queue undecided. No cheap one ever does."""

    def __init__(self, questions: Questions, answers: Mapping[str, Answer], bindings: int) -> None:
        self.waiting: list[str] = []
        self._allowance = Allowance(bindings, _COSTLY_TO_DECIDE_SECONDS)
        self._costly: set[Demand] = set()
        self._uncounted: set[tuple[str, Demand]] = set()
        for name, answer in answers.items():
            for index in answer.costly:
                self._costly.add(questions.demands[index])
                if answer.counts[index] is None:
                    self._uncounted.add((name, questions.demands[index]))

    def put_off(self, job: Job) -> bool:
        """Call it before each job is decided."""
        self._allowance.charge()
        demand = job.demand if job.is_counted and self._allowance.is_spent else None
        if not ((demand and (demand.is_set or demand in self._costly)) or self._lacks_counts(job)):
            return False
        if not job.entry.passenger:
            self.waiting.append(job.entry.binding.key)
        return True

    def _lacks_counts(self, job: Job) -> bool:
        if not self._uncounted:
            return False
        own = Questions.of([job])
        asked = ((name, own.demands[i]) for name, indexes in own.asked.items() for i in indexes)
        return not self._uncounted.isdisjoint(asked)
