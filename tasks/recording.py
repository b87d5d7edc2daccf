"""What a decided wave adds to the metrics, in one write."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from moorage.api.events import stream_order
from moorage.place.wave.jobs import Questions
from moorage.store import counters
from moorage.store.connection import Store
from moorage.store.counters import Total, timing
from moorage.store.waves.lease import Answer

log = logging.getLogger(__name__)

# The time limit runs from a moment before the estimate does.
_NEARLY = 0.9


def record_wave(
    store: Store,
    wave: str,
    questions: Questions,
    answers: Mapping[str, Answer],
    ends: Mapping[str, int],
    events: Sequence[str],
) -> None:
    """`events` are the stream IDs that got their first result. Those IDs are Redis' time too."""
    deadline = store.settings.deadline_seconds
    results = {n: _result(answers.get(n), asked, deadline) for n, asked in questions.asked.items()}
    if missed := missed_estimates(store, questions, answers):
        extra = {"action": "deadline", "wave": wave, "members": missed}
        log.warning("A wave went on without some estimates", extra=extra)
    with store.reaching():
        seconds, microseconds = store.redis.time()
    now = seconds + microseconds / 1e6
    totals: counters.Totals = {
        Total.WAVES: {"decided": 1},
        Total.ENDS: ends,
        Total.ESTIMATES: Counter(results.values()),
        Total.ESTIMATE_TIME: timing(a.seconds for a in answers.values() if not a.crashed),
        Total.LATENCY: timing(now - stream_order(event)[0] / 1000 for event in events),
    }
    counters.add(store, totals)


def missed_estimates(
    store: Store, questions: Questions, answers: Mapping[str, Answer]
) -> list[str]:
    """The clusters that had not finished by the deadline."""
    deadline = store.settings.deadline_seconds
    asked = questions.asked.items()
    return [name for name, own in asked if _result(answers.get(name), own, deadline) == "missed"]


def _result(answer: Answer | None, asked: Sequence[int], deadline: float) -> str:
    if answer is None:
        return "missed"
    if answer.stale:
        return "stale"
    if not answer.crashed and all(answer.counts[index] is not None for index in asked):
        return "answered"
    return "missed" if answer.seconds >= deadline * _NEARLY else "failed"
