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
    results: Mapping[str, str],
    answers: Mapping[str, Answer],
    ends: Mapping[str, int],
    events: Sequence[str],
) -> None:
    """`events` are the stream IDs that got their first result. Those IDs are Redis' time too."""
    if missed := [name for name, result in results.items() if result == "missed"]:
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


def estimate_results(
    store: Store, questions: Questions, answers: Mapping[str, Answer]
) -> dict[str, str]:
    """How each cluster's estimate ended: answered, stale, failed, or missed the deadline."""
    deadline = store.settings.deadline_seconds
    return {n: _result(answers.get(n), asked, deadline) for n, asked in questions.asked.items()}


def _result(answer: Answer | None, asked: Sequence[int], deadline: float) -> str:
    if answer is None:
        return "missed"
    if answer.stale:
        return "stale"
    counts = answer.counts
    uncounted = {i for i in asked if counts[i] is None} if None in counts else set()
    if not answer.crashed and uncounted.issubset(answer.costly):
        return "answered"
    return "missed" if answer.seconds >= deadline * _NEARLY else "failed"
