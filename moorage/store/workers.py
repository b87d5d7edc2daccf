"""Which workers are alive, and the timers that each of them runs."""

from moorage.store import backoff
from moorage.store.connection import Store

_WORKER_SECONDS = 6


def run_timers(store: Store, worker: str, processes: int) -> None:
    """Say that the worker is alive, and act on the retries, kept room and holds that are due."""
    upgrading = store.run(
        "bindings/run_timers",
        worker=worker,
        processes=processes,
        worker_seconds=_WORKER_SECONDS,
        hold_seconds=store.settings.hold_seconds,
        stale_seconds=store.settings.stale_seconds,
        fair_share=store.settings.fair_share,
        delays=[backoff.delay(backoff.SLOW, attempt + 1) for attempt in range(backoff.STEPS)],
    )
    if upgrading:
        store.run("bindings/upgrade")


def sign_off(store: Store, worker: str) -> None:
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.zrem(store.key("workers"), worker).hdel(store.key("pools"), worker).execute()


def live_workers(store: Store) -> dict[str, int]:
    """Each live worker's number of pool processes."""
    with store.reaching():
        names = store.redis.zrangebyscore(store.key("workers"), store.redis.time()[0], "+inf")
        pools = store.redis.hgetall(store.key("pools"))
    return {name.decode(): int(pools[name]) for name in sorted(names) if name in pools}
