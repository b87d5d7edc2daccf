"""Whether a Redis is fit to keep the record of a scheduler."""

from contextlib import suppress

from redis import ResponseError

from moorage.api.base import Json
from moorage.api.errors import InvalidInput, Unavailable
from moorage.store.connection import Store

_OLDEST_VERSION = 7


def check_redis(store: Store) -> list[str]:
    """Refuse a Redis that cannot work, and return warnings about one that can lose data."""
    with store.reaching():
        info = store.redis.info()
    if info.get("loading"):  # Until it has loaded, it also says that it does not persist.
        raise Unavailable(f"Redis at {store.address} is loading its data")
    if int(str(info["redis_version"]).partition(".")[0]) < _OLDEST_VERSION:
        raise InvalidInput(
            f"{store.address} runs Redis {info['redis_version']}; "
            f"Moorage needs {_OLDEST_VERSION} or later."
        )
    store.run("probe")  # Like every script, it refuses Redis Cluster and newer data.
    return _ways_to_lose_a_write(store, info)


def _ways_to_lose_a_write(store: Store, info: Json) -> list[str]:
    warnings = []
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        warnings.append(
            f"Redis may evict keys ({info['maxmemory_policy']}), which loses events and holds. "
            "Set maxmemory-policy to noeviction."
        )
    if not info.get("aof_enabled"):
        warnings.append(
            "Redis does not persist to an append-only file, so a restart loses accepted events. "
            "Set appendonly to yes."
        )
    elif not _syncs(store):
        warnings.append(
            "Redis is not known to sync before it acknowledges, so a power cut or a full disk "
            "can lose accepted events. Set appendfsync to always."
        )
    return warnings


def _syncs(store: Store) -> bool:
    with store.reaching():
        with suppress(ResponseError):
            return bool(store.redis.config_get("appendfsync") == {"appendfsync": "always"})
        # CONFIG would show passwords, so few users have it. In a transaction WAITAOF only looks.
        with suppress(ResponseError), store.redis.client() as connection:
            connection.set(store.key("probe"), 1, px=1)
            connection.execute_command("MULTI")
            try:
                connection.execute_command("WAITAOF", 1, 0, 0)
            finally:
                ((synced, _),) = connection.execute_command("EXEC")
            return bool(synced)
    return False


def run_of(store: Store) -> str:
    """Changes when Redis restarts or fails over, either of which can lose the last writes."""
    with store.reaching():
        return str(store.redis.info("server")["run_id"])
