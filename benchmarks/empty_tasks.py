"""The yardstick: how many tasks that do nothing Celery runs a second, as it comes."""

import os
import sys
import time
from collections.abc import Iterator

import redis
from celery import Celery

from benchmarks.figures import Figure
from benchmarks.rig import empty_stack

EMPTY_TASKS = "Empty Celery tasks"
_TASKS = 5000

app = Celery("empty", broker=os.environ.get("MOORAGE_REDIS_URL"))


@app.task(name="nothing")
def nothing() -> None:
    pass


@app.task(name="last")
def last(url: str) -> None:
    redis.Redis.from_url(url).rpush("finished", 1)


def empty_tasks(runs: int) -> Iterator[Figure]:
    with empty_stack() as stack, Celery(broker=(url := stack.env["MOORAGE_REDIS_URL"])) as sender:
        options = ("--concurrency", "2", "--without-gossip", "--without-mingle")
        stack.spawn(sys.executable, "-m", "celery", "-A", __name__, "worker", *options)

        def rate(count: int) -> float:
            start = time.perf_counter()
            with sender.producer_pool.acquire(block=True) as producer, producer.batch():
                for _ in range(count):
                    sender.send_task("nothing", producer=producer)
                sender.send_task("last", (url,), producer=producer)
            while not stack.store.redis.blpop("finished", 1):
                assert time.perf_counter() - start < 300, stack.logs()
            return count / (time.perf_counter() - start)

        rate(100)
        yield Figure(EMPTY_TASKS, "a second", [rate(_TASKS) for _ in range(runs)])
