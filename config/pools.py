"""Keeping pooled Redis connections alive and on the primary, for the store and the broker."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
from redis.exceptions import MasterDownError, ReadOnlyError
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

# A network may forget a connection without a word. A new one costs less than finding that out.
_IDLE_SECONDS = 3
# A connection that only reads is never told that its server is no longer the primary.
_LIFE_SECONDS = 30
_ASK_SECONDS = 1
_NOT_HERE = ("UNBLOCKED", "NOREPLICAS", "MISCONF")


class _Wary:
    """A connection that closes when Redis says "not here": its address may lead elsewhere now."""

    disconnect: Callable[[], None]
    is_connected: bool
    opened = heard = 0.0

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            reply = super().read_response(*arguments, **options)  # type: ignore[misc]
        except redis.ResponseError as error:
            if isinstance(error, ReadOnlyError | MasterDownError) or str(error).startswith(
                _NOT_HERE
            ):
                self.disconnect()
                raise redis.ConnectionError(str(error)) from error
            raise
        self.heard = time.monotonic()
        return reply

    def check_health(self) -> None:
        """A PING would hold Celery's event loop until it timed out. Kombu notices a late reply."""

    def close_if_doubtful(self) -> None:
        now = time.monotonic()
        if now - self.heard > _IDLE_SECONDS or now - self.opened > _LIFE_SECONDS:
            self.disconnect()
            self.opened = self.heard = now


def follow_primary(pool: Any) -> None:
    """Call it before the pool has made a connection."""
    pool.connection_class = type(pool.connection_class.__name__, (_Wary, pool.connection_class), {})
    # Redis 7.0 has no CLIENT SETINFO, and so an ACL rule cannot allow it everywhere.
    pool.connection_kwargs["driver_info"] = None
    ensure = pool.ensure_connection

    def ensure_connection(connection: _Wary) -> None:
        connection.close_if_doubtful()
        try:
            ensure(connection)
        except redis.ConnectionError:
            # redis-py takes TLS' session tickets on a new connection for a stale reply.
            if not connection.is_connected:
                raise

    pool.ensure_connection = ensure_connection
    if isinstance(pool, SentinelConnectionPool):
        _ask_sentinel(pool)


def _ask_sentinel(pool: Any) -> None:
    """Have the pool ask for the master before it lends a connection, once a second.

    redis-py asks only when a connection fails. So after a master goes silent, each idle
    connection would first time out, and while an old master lives on it would still be written to.
    """
    lend, next_ask = pool.get_connection, 0.0

    def get_connection(*arguments: Any, **options: Any) -> Any:
        nonlocal next_ask
        if (began := time.monotonic()) > next_ask:
            with suppress(MasterNotFoundError):
                pool.get_master_address()  # It closes the idle connections to an old master.
            # Sentinels that time out must not hold up the work of a healthy master.
            next_ask = began + max(_ASK_SECONDS, 10 * (time.monotonic() - began))
        return lend(*arguments, **options)

    pool.get_connection = get_connection
