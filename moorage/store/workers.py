"""Which workers are alive, which of them is the scheduler, and whose settings differ from its."""

from collections.abc import Sequence
from typing import NamedTuple

from moorage.store.connection import Store

SCHEDULER = "scheduler"
"""The role that workers elect one of themselves to."""

_WORKER_SECONDS = 6


class Worker(NamedTuple):
    processes: int
    leads: bool
    differs: list[str] | None
    """The variables in which it differs from the scheduler. `None` if it does not say."""


def beat(store: Store, name: str, processes: int, token: str, differs: Sequence[str]) -> None:
    """Say that the worker is alive, and forget those that are not. It stands under `token`."""
    key = store.key
    with store.reaching(), store.redis.pipeline() as pipeline:
        seconds, microseconds = store.redis.time()
        now = seconds + microseconds / 1e6
        pipeline.zadd(key("workers"), {name: now + _WORKER_SECONDS}).hset(
            key("pools"), name, processes
        )
        pipeline.hset(key("candidates"), name, " ".join([token, *differs]))
        gone = pipeline.zrangebyscore(key("workers"), "-inf", now).execute()[-1]
    for other in gone:
        sign_off(store, other.decode())


def sign_off(store: Store, name: str) -> None:
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.zrem(store.key("workers"), name).hdel(store.key("pools"), name)
        pipeline.hdel(store.key("candidates"), name).execute()


def live_workers(store: Store) -> dict[str, Worker]:
    key = store.key
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.zrangebyscore(key("workers"), store.redis.time()[0], "+inf")
        pipeline.hgetall(key("pools")).hgetall(key("candidates")).get(key("leader", SCHEDULER))
        names, pools, candidates, leader = pipeline.execute()
    workers = {}
    for name in sorted(pools.keys() & names):
        token, *differs = candidates.get(name, b"").decode().split(" ")
        leads = token.encode() == leader
        workers[name.decode()] = Worker(int(pools[name]), leads, differs if token else None)
    return workers
