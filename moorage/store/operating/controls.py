"""Pausing all decisions, and cordoning clusters."""

from enum import StrEnum
from typing import NamedTuple

from moorage.store.connection import Store


class Cordon(StrEnum):
    NONE = ""
    CORDONED = "cordoned"
    DRAINING = "draining"
    EMPTIED = "emptied"
    """Draining, with no workload left, so that all else may leave. Only `DRAINING` leads to it."""


class Switched(NamedTuple):
    before: Cordon
    last_wave: int
    """Every later wave sees the switch."""


def pause(store: Store) -> bool:
    """Once it returns, no binding is decided. Returns whether that is a change."""
    changed = store.run("operating/controls", action="pause")
    _recall_waves(store)
    return bool(changed)


def resume(store: Store) -> bool:
    """Returns whether it was paused."""
    return bool(store.run("operating/controls", action="resume"))


def is_paused(store: Store) -> bool:
    with store.reaching():
        return bool(store.redis.hexists(store.key("state"), "paused"))


def set_cordon(store: Store, cluster: str, cordon: Cordon) -> Switched:
    """Once it returns, no decision is made as if the cordon were not so."""
    before, wave = store.run("operating/controls", action="cordon", cluster=cluster, cordon=cordon)
    _recall_waves(store)
    return Switched(Cordon(before.decode()), int(wave))


def read_cordons(store: Store) -> dict[str, Cordon]:
    with store.reaching():
        stored = store.redis.hgetall(store.key("cordons"))
    return {cluster.decode(): Cordon(cordon.decode()) for cluster, cordon in stored.items()}


def _recall_waves(store: Store) -> None:
    """Send the bindings of the open waves back to the queue, so that those commit nothing more."""
    with store.reaching():
        waves = store.redis.zrange(store.key("waves"), 0, -1)
    for wave in waves:
        store.run("operating/controls", action="recall", wave=wave.decode())
