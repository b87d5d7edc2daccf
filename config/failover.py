"""Following a Sentinel failover promptly."""

import time
from contextlib import suppress
from typing import Any

from redis.sentinel import MasterNotFoundError

_ASK_SECONDS = 1


def follow_master(pool: Any) -> None:
    """Have a Sentinel pool ask for the master before it lends a connection, once a second.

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
