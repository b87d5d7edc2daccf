"""Kombu's Redis transports, made to survive a restart of Redis."""

from typing import Any

import redis
from kombu.transport import redis as kombu_redis


class _Reconnecting:
    connection: Any

    def _connparams(self, asynchronous: bool = False) -> Any:
        # A consumer that lost Redis clears its client, and kombu then fails on it with an
        # AttributeError, which ends the worker. A connection error makes it reconnect instead.
        if self.connection is None or self.connection.client is None:
            raise redis.ConnectionError("the broker connection is closed")
        return super()._connparams(asynchronous)  # type: ignore[misc]


class _Channel(_Reconnecting, kombu_redis.Channel):
    pass


class _SentinelChannel(_Reconnecting, kombu_redis.SentinelChannel):
    pass


class Transport(kombu_redis.Transport):
    Channel = _Channel


class SentinelTransport(kombu_redis.SentinelTransport):
    Channel = _SentinelChannel
