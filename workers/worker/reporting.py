"""What a decided wave adds to the metrics, the log and Flower."""

import logging
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from celery import uuid
from kombu.exceptions import KombuError
from redis import RedisError

from moorage.api.events import stream_order
from moorage.schedule.outcome import Outcome
from moorage.store.counters import Total, Totals, timing
from moorage.store.cycle.write import Writer
from moorage.tasks.celery_app import AGGREGATE, app, settings
from moorage.workers.worker.waves import Decided

log = logging.getLogger(__name__)


def add_to_metrics(writer: Writer, totals: Totals) -> None:
    for total, amounts in totals.items():
        for label, amount in amounts.items():
            writer.add("HINCRBYFLOAT", "metrics", f"{total}/{label}", amount)


def totals_of(decided: Decided, events: Iterable[str], now: float) -> Totals:
    """`events` are the stream IDs that got their first result. Those IDs are Redis' time too."""
    answers = decided.estimates.answers.values()
    return {
        Total.WAVES: {"decided": 1},
        Total.ENDS: _tally(decided),
        Total.ESTIMATES: Counter(decided.estimates.results.values()),
        Total.ESTIMATE_TIME: timing(answer.seconds for answer in answers if answer.seconds),
        Total.LATENCY: timing(now - stream_order(event)[0] / 1000 for event in events),
    }


class Announcer:
    """The aggregation needs the scheduler's memory, so it is no message. Flower shows it as one."""

    def __init__(self, worker: str) -> None:
        self._worker = worker

    def announce(self, decided: Decided) -> None:
        wave, tally = decided.estimates.wave, _tally(decided)
        for outcome in decided.outcomes if log.isEnabledFor(logging.DEBUG) else ():
            record = outcome.attempt.record
            where = {"binding": record.key, "event": record.event, "wave": wave}
            what = {"outcome": _end(outcome), "targets": outcome.binding.targets}
            log.debug("Looked at a binding", extra={"action": "decide", **where, **what})
        log.debug(
            "Finished a wave", extra={"action": "commit", "wave": wave, "outcomes": dict(tally)}
        )
        if not settings.task_events:
            return
        task, send = uuid(), self._dispatcher.send
        result = (
            ", ".join(f"{end}: {count}" for end, count in tally.items()) or "nothing could start"
        )
        with suppress(KombuError, RedisError, OSError):
            send("task-received", uuid=task, name=AGGREGATE, args="()", kwargs=repr({"wave": wave}))
            send("task-started", uuid=task)
            send("task-succeeded", uuid=task, result=repr(result), runtime=decided.seconds)

    @cached_property
    def _dispatcher(self) -> Any:
        events: Any = app.events
        return events.Dispatcher(
            app.connection_for_write(), self._worker, buffer_while_offline=False
        )


def _tally(decided: Decided) -> Counter[str]:
    return Counter(map(_end, decided.outcomes))


def _end(outcome: Outcome) -> str:
    if outcome.decision:
        return str(outcome.decision.reason)
    return "skipped" if outcome.skipped else "unchanged"
