"""Each watcher, bridge and dispatcher that has run, and whether it is alive and writing."""

from dataclasses import dataclass

from moorage.store.connection import Store

BEAT_SECONDS = 2
STANDING_BY = "standing by"
_SILENT_SECONDS = 10
_KEYS = _ALIVE, _WRITING, _WHY = "roles", "roles-writing", "roles-why"


@dataclass(frozen=True, slots=True)
class Role:
    """One or more processes with the same job."""

    name: str
    alive: bool
    writing: bool
    silent_seconds: float
    why: str
    """Why it does not write."""


def beat(store: Store, name: str, why: str) -> None:
    """With no `why` it is writing."""
    now = store.now()
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.hset(store.key(_ALIVE), name, now)
        if why != STANDING_BY:  # The one that leads has more to say.
            pipeline.hset(store.key(_WHY if why else _WRITING), name, why or now)
        pipeline.execute()


def read_roles(store: Store) -> list[Role]:
    with store.reaching(), store.redis.pipeline() as pipeline:
        for key in _KEYS:
            pipeline.hgetall(store.key(key))
        alive, written, why = pipeline.execute()
    now, roles = store.now(), []
    for name, at in sorted(alive.items()):
        silence = max(now - float(at), 0)
        writing = now - float(written.get(name, 0)) < _SILENT_SECONDS
        reason = "" if writing else why.get(name, b"").decode()
        roles.append(Role(name.decode(), silence < _SILENT_SECONDS, writing, silence, reason))
    return roles


def forget(store: Store, name: str) -> bool:
    """For one that is not to run again. Returns whether it was known."""
    with store.reaching():
        return sum(store.redis.hdel(store.key(key), name) for key in _KEYS) > 0
