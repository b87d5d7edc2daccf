"""The Celery app, and the sending of a wave's messages."""

import os
from collections.abc import Iterable
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from moorage.api.errors import Unavailable
from moorage.config.celery import celery_config
from moorage.config.settings import load_settings

VALIDATE, ESTIMATE, AGGREGATE = "moorage.validate", "moorage.estimate", "moorage.aggregate"
# Longer than Celery's event loop can stand still, or it would kill for a task that has ended.
_KILLED_AFTER_SECONDS = 10

settings = load_settings()
app = Celery("moorage")
app.conf.update(celery_config(settings))
# By name, so that plain `celery worker` stands for election too.
app.steps["worker"].add("moorage.workers.worker.election:ElectionStep")
app.steps["consumer"].add("moorage.config.broker:DiscreetStats")
# Under plain `celery flower`, Flower would let anyone on the network stop the workers.
os.environ.setdefault("FLOWER_ADDRESS", "127.0.0.1")
os.environ.setdefault("FLOWER_READ_ONLY", "true")


def send(task: str, messages: Iterable[dict[str, Any]], seconds: float) -> None:
    """Each task stops itself after `seconds`, and its process is killed if it does not."""
    pool: Any = app.producer_pool
    options: dict[str, Any] = {"retry": False, "time_limit": seconds + _KILLED_AFTER_SECONDS}
    try:
        with pool.acquire(block=True) as producer, producer.batch():
            for arguments in messages:
                limited = {**arguments, "seconds": seconds}
                app.send_task(task, (), limited, producer=producer, **options)
    except (KombuError, RedisError) as error:
        raise Unavailable(f"the broker took no message: {error}") from error
