"""The connection to Redis, and the running of Lua scripts on it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from moorage.api.errors import BacklogFull, InvalidInput, MoorageError, Unavailable
from moorage.config.address import RedisAddress
from moorage.config.pools import follow_primary
from moorage.config.settings import Settings

FORMAT = 2
"""The version of what is stored. Data of a newer one is refused."""

_TIMEOUT_SECONDS = 5
_FULL_BYTES = 2**20


class Fenced(MoorageError):
    """Another process has taken over, so nothing was written."""


class NewerFormat(Unavailable):
    """Redis holds data from a newer Moorage."""


_SCRIPT_ERRORS: dict[str, type[MoorageError]] = {
    "BACKLOG": BacklogFull,
    "FENCED": Fenced,
    "FORMAT": NewerFormat,
}


class Blobs(list[bytes | str | int | float]):
    """Values that a script passes through unread, which spares escaping them inside JSON."""


class Store:
    """One installation's share of a Redis."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.address = settings.redis
        # redis-py's annotations cover its sync and async clients at once, so they fit neither.
        self.redis: Any = _connect(self.address)
        follow_primary(self.redis.connection_pool)
        self._scripts: dict[str, Any] = {}

    def key(self, *parts: str) -> str:
        """A key under the prefix. Only the last part may be a user's text."""
        return ":".join((self.settings.prefix, *parts))

    def run(self, script: str, blobs: Blobs | None = None, /, **arguments: Any) -> Any:
        """Run `<script>.lua`, which sees `arguments` as `args`. `None` is left out."""
        registered, values = self.call(script, blobs, **arguments)
        with self.reaching():
            return registered(args=values)

    def call(
        self, script: str, blobs: Blobs | None = None, /, **arguments: Any
    ) -> tuple[Any, list[Any]]:
        """The script and its arguments, as redis-py takes them."""
        if script not in self._scripts:
            self._scripts[script] = self.redis.register_script(_source(script))
        given = orjson.dumps({k: v for k, v in arguments.items() if v is not None})
        return self._scripts[script], [self.settings.prefix, given, *(blobs or ())]

    def now(self) -> float:
        """Redis' time, which is one clock for all."""
        with self.reaching():
            seconds, microseconds = self.redis.time()
        return float(seconds + microseconds / 1e6)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn Redis' errors into Moorage's."""
        try:
            yield
        except redis.RedisError as error:
            code, _, message = str(error).partition(" ")
            if code in _SCRIPT_ERRORS:
                raise _SCRIPT_ERRORS[code](message) from None
            if isinstance(error, redis.ResponseError):
                self._refuse_cluster()
            if isinstance(error, redis.ConnectionError) and not self.settings.redis_url:
                advice = full_disk(self.settings) or "Run `moorage up`, or set MOORAGE_REDIS_URL."
                cause = str(error).rstrip(".")
                raise Unavailable(
                    f"no Redis answers at {self.address}: {cause}. {advice}"
                ) from error
            raise Unavailable(f"Redis at {self.address} cannot be used: {error}") from error

    def _refuse_cluster(self) -> None:
        """A Redis Cluster fails every script, in words that do not say why."""
        with suppress(redis.RedisError):
            if self.redis.info("cluster").get("cluster_enabled"):
                raise InvalidInput(
                    f"{self.address} is a Redis Cluster, which Moorage's scripts and Celery "
                    "cannot use. Use a single Redis, with Sentinel for failover."
                ) from None

    def close(self) -> None:
        self.redis.close()
        pool = self.redis.connection_pool
        pool.disconnect()
        if self.address.master:
            for sentinel in pool.sentinel_manager.sentinels:
                sentinel.close()


def full_disk(settings: Settings) -> str:
    """Says so if the private Redis' disk is full. It then exits, and cannot even log why."""
    folder = settings.private_socket.parent / "redis"
    with suppress(OSError):
        if shutil.disk_usage(folder).free < _FULL_BYTES:
            return f"The disk that holds {folder} is full, so Redis stops until there is space."
    return ""


def _connect(address: RedisAddress) -> redis.Redis:
    link: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": _TIMEOUT_SECONDS,
        "socket_connect_timeout": 2,
        # One more try replaces a connection that a restart closed. Every script can run twice.
        "retry": Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        **({} if address.tls is None else {"ssl": True, **address.tls}),
    }
    login: dict[str, Any] = {
        "db": address.db,
        "username": address.username,
        "password": address.password,
    }
    if address.master:
        sentinel_login = {
            "username": address.sentinel_username,
            "password": address.sentinel_password,
        }
        sentinels: Any = redis.Sentinel
        sentinel = sentinels(address.hosts, sentinel_kwargs=link | sentinel_login)
        master: redis.Redis = sentinel.master_for(address.master, **link | login)
        return master
    if address.socket:
        return redis.Redis(unix_socket_path=address.socket, **link | login)
    return redis.Redis(*address.hosts[0], **link | login)


@cache
def _source(script: str) -> str:
    """The script after `base.lua` and each library that it uses, however indirectly."""
    return "\n".join([f"local FORMAT = {FORMAT}", *(_texts("base") | _texts(script)).values()])


def _texts(name: str) -> dict[str, str]:
    text = (files("moorage.store") / f"{name}.lua").read_text("utf-8")
    used = ", ".join(re.findall(r"^-- uses: (.*)$", text, re.MULTILINE)).split(", ")
    return {n: t for each in used if each for n, t in _texts(each).items()} | {name: text}
