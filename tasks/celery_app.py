"""The Celery app, and the sending of a wave's messages."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from moorage.api.errors import Unavailable
from moorage.config.celery import FIRST, LATER, celery_config
from moorage.config.settings import load_settings
from moorage.store import counters
from moorage.store.connection import Store
from moorage.store.waves import lease

log = logging.getLogger(__name__)

OPEN, ESTIMATE, AGGREGATE = "moorage.open", "moorage.estimate", "moorage.aggregate"
MESSAGE_VERSION = 2
"""A worker leaves a newer message alone, and the wave's lease or deadline takes over.

A message names the oldest version that understands it, which is 1 unless it says otherwise.
"""

settings = load_settings()
app = Celery("moorage")
app.conf.update(celery_config(settings))
# By name, so that plain `celery worker` runs intake and timers too.
app.steps["worker"].add("moorage.workers.worker.conductor:ConductorStep")
app.steps["consumer"].add("moorage.config.broker:DiscreetStats")
# Under plain `celery flower`, Flower would let anyone on the network stop the workers.
os.environ.setdefault("FLOWER_ADDRESS", "127.0.0.1")
os.environ.setdefault("FLOWER_READ_ONLY", "true")


def time_limits(seconds: float) -> dict[str, Any]:
    return {"soft_time_limit": seconds, "time_limit": seconds + 1}


def send(task: str, messages: Iterable[dict[str, Any]], seconds: float | None = None) -> None:
    """`seconds` takes the place of the task's own time limit."""
    options: dict[str, Any] = {"priority": FIRST if task == AGGREGATE else LATER, "retry": False}
    options |= time_limits(seconds) if seconds else {}
    pool: Any = app.producer_pool
    try:
        with pool.acquire(block=True) as producer, producer.batch():
            for arguments in messages:
                app.send_task(task, (), {"version": 1, **arguments}, producer=producer, **options)
    except (KombuError, RedisError) as error:
        raise Unavailable(f"the broker took no message: {error}") from error


def send_for(task: str, wave_ids: Sequence[str]) -> None:
    if wave_ids:
        send(task, ({"wave": wave} for wave in wave_ids))


def advance(store: Store) -> None:
    """Start whichever waves can open or decide now."""
    moved = lease.advance(store)
    for wave in moved.abandoned:
        extra = {"action": "abandon", "wave": wave}
        log.warning("A wave's lease ran out; its bindings are tried again", extra=extra)
    send_for(AGGREGATE, moved.summoned)
    send_for(OPEN, moved.opened)
    if moved.abandoned:
        counters.add(store, {counters.Total.WAVES: {"abandoned": len(moved.abandoned)}})
