"""`moorage pause` and `moorage resume`."""

from moorage.cli.options import RedisUrl, open_store
from moorage.cli.render.terminal import note


def pause(redis: RedisUrl = None) -> None:
    """Stop deciding, in every worker, until `resume`.

    Events are still stored, and what is placed stays where it is. Nothing fails over meanwhile.

    \b
    Example:
      moorage pause
    """
    from moorage.store.operating import controls

    with open_store(redis) as store:
        state = "Paused" if controls.pause(store) else "Paused already"
    note(f"{state}. No binding is decided until `moorage resume`.")


def resume(redis: RedisUrl = None) -> None:
    """Decide again after `pause`, starting with what has waited.

    \b
    Example:
      moorage resume
    """
    from moorage.cli.waiting import warn_if_idle
    from moorage.store.operating import controls

    with open_store(redis) as store:
        note("Resumed." if controls.resume(store) else "It was not paused.")
        warn_if_idle(store)
