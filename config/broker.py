"""Kombu's Redis transports and Celery's consumer, made to survive a restart of Redis."""

import os
import time
from contextlib import suppress
from functools import partial
from typing import Any

import redis
from celery import bootsteps
from celery.worker import consumer, state
from kombu.transport import redis as kombu_redis

from moorage.config.pools import follow_primary

# Redis answers a request for a message within a second.
_FETCH_SECONDS = 1.1
_DRAIN_SECONDS = 10


class Reconnecting:
    """These are private to kombu, so pyproject.toml bounds its version."""

    connection: Any

    def _get_pool(self, asynchronous: bool = False) -> Any:
        pool = super()._get_pool(asynchronous)  # type: ignore[misc]
        follow_primary(pool)
        return pool

    def _connparams(self, asynchronous: bool = False) -> Any:
        # A consumer that lost Redis clears its client, and kombu then fails on it with an
        # AttributeError, which ends the worker. A connection error makes it reconnect instead.
        if self.connection is None or self.connection.client is None:
            raise redis.ConnectionError("the broker connection is closed")
        params = super()._connparams(asynchronous)  # type: ignore[misc]
        if asynchronous:
            params["connection_class"] = _leaving_the_loop_first(params["connection_class"], self)
        return params

    def _receive_one(self, subscriber: Any) -> Any:
        # This read has no timeout, and on a silent master it would hold the event loop for ever.
        subscriber.parse_response = partial(
            type(subscriber).parse_response, subscriber, block=False, timeout=1
        )
        return super()._receive_one(subscriber)  # type: ignore[misc]

    def _restore(self, *arguments: Any, **options: Any) -> None:
        # Kombu would pickle a message that it cannot put back into a temporary file.
        with suppress(redis.RedisError):
            super()._restore(*arguments, **options)  # type: ignore[misc]


def _leaving_the_loop_first(connection_class: Any, channel: Any) -> type:
    """Kombu closes a socket before it takes it out of the event loop, which is then too late.

    A pool process that was forked meanwhile keeps it open, so epoll goes on reporting it under a
    number that the next socket gets, and every turn of the loop waits for data that is not there.
    """

    class Connection(connection_class):  # type: ignore[misc]
        def disconnect(self, *arguments: Any, **options: Any) -> None:
            # A forked process shares the epoll, and must leave it alone.
            if self.pid == os.getpid() and channel._registered:
                channel._on_connection_disconnect(self)
            super().disconnect(*arguments, **options)

    return Connection


class _Channel(Reconnecting, kombu_redis.Channel):
    pass


class _SentinelChannel(Reconnecting, kombu_redis.SentinelChannel):
    pass


class Transport(kombu_redis.Transport):
    Channel = _Channel


class SentinelTransport(kombu_redis.SentinelTransport):
    Channel = _SentinelChannel


class Consumer(consumer.Consumer):
    def ensure_connected(self, conn: Any) -> Any:
        # Celery's own pauses grow to 30 s, and would outlast a long outage by as much.
        # The elector logs the outage, once.
        return conn.ensure_connection(
            interval_start=0.5, interval_step=0, callback=state.maybe_shutdown
        )

    def close(self) -> None:
        """Before a shutdown closes the pool: fetch no more, and finish the messages in hand.

        Celery would keep them from other workers until the pool has stopped, which takes 30 s
        if a process has just been given one.
        """
        this: Any = self  # Celery's annotations lack most of what a consumer has.
        if not (this.hub and this.connection and this.task_consumer):
            return
        if this.connection.transport.cycle.poller is not this.hub.poller:
            return  # The connection has just failed, and its event loop is closed.
        began = time.monotonic()
        with suppress(*this.connection_errors, *this.channel_errors):
            this.task_consumer.cancel()
            for _ in this.hub.create_loop():
                waited = time.monotonic() - began
                if waited > (_DRAIN_SECONDS if state.reserved_requests else _FETCH_SECONDS):
                    return


class DiscreetStats(bootsteps.StartStopStep):
    """Celery's statistics, which Flower shows, give away a socket's or Sentinel's password."""

    requires = ("celery.worker.consumer.connection:Connection",)

    def info(self, parent: Any) -> Any:
        return {"broker": {"url": parent.conninfo.as_uri()}}
