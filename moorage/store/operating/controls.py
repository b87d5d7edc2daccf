"""Pausing all decisions."""

from moorage.store.connection import Store


def pause(store: Store) -> bool:
    """Once it returns, no binding is decided. Returns whether that is a change."""
    changed = store.run("operating/controls", action="pause")
    recall_waves(store)
    return bool(changed)


def resume(store: Store) -> bool:
    """Returns whether it was paused."""
    return bool(store.run("operating/controls", action="resume"))


def is_paused(store: Store) -> bool:
    with store.reaching():
        return bool(store.redis.hexists(store.key("state"), "paused"))


def recall_waves(store: Store) -> None:
    """Send the bindings of the open waves back to the queue, so that those commit nothing more."""
    with store.reaching():
        waves = store.redis.zrange(store.key("waves"), 0, -1)
    for wave in waves:
        store.run("operating/controls", action="recall", wave=wave.decode())
