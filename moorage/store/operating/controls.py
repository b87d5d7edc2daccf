"""Pausing all decisions, and cordoning clusters."""

import time
from typing import NamedTuple

from moorage.api.cluster import Cordon as Cordon
from moorage.api.errors import Unavailable
from moorage.store.connection import Store
from moorage.store.replicas import run_replicated
from moorage.store.workers import SCHEDULER

_POLL_SECONDS, _PATIENCE_SECONDS = 0.02, 120


class Switched(NamedTuple):
    before: Cordon
    number: int
    """As `has_seen` takes it."""


def pause(store: Store) -> bool:
    """Once it returns, no binding is decided. Returns whether that is a change."""
    changed, number = run_replicated(store, "operating/controls", action="pause")
    _await_scheduler(store, number)
    return bool(changed)


def resume(store: Store) -> bool:
    """Returns whether it was paused."""
    return bool(run_replicated(store, "operating/controls", action="resume")[0])


def is_paused(store: Store) -> bool:
    with store.reaching():
        return bool(store.redis.hexists(store.key("state"), "paused"))


def set_cordon(store: Store, cluster: str, cordon: Cordon, wait: bool = True) -> Switched:
    """Once it returns, no decision is made as if the cordon were not so, if it may `wait`."""
    only_from = {c.value: c.awaits_workloads for c in Cordon} if cordon is Cordon.EMPTIED else None
    before, number = run_replicated(
        store,
        "operating/controls",
        action="cordon",
        cluster=cluster,
        cordon=cordon,
        only_from=only_from,
    )
    if wait:
        _await_scheduler(store, number)
    return Switched(Cordon(before.decode()), number)


def read_cordons(store: Store) -> dict[str, Cordon]:
    with store.reaching():
        stored = store.redis.hgetall(store.key("cordons"))
    return {cluster.decode(): Cordon(cordon.decode()) for cluster, cordon in stored.items()}


def has_seen(store: Store, switch: int) -> bool:
    """Whether the scheduler has taken the switch in, and stored what follows from it."""
    with store.reaching():
        seen, latest = store.redis.hmget(store.key("state"), "switches_seen", "switches")
    return int(seen or 0) >= min(switch, int(latest or 0))


def _await_scheduler(store: Store, switch: int) -> None:
    """Its wave may have begun before the switch. A later scheduler starts from what is stored."""
    key, give_up = store.key("leader", SCHEDULER), time.monotonic() + _PATIENCE_SECONDS
    with store.reaching():
        leader = store.redis.get(key)
        while leader and store.redis.get(key) == leader and not has_seen(store, switch):
            if time.monotonic() > give_up:
                raise Unavailable("the change is stored, but the scheduler has not taken it in yet")
            time.sleep(_POLL_SECONDS)
