"""List, then watch: three generators that reconnect, list then watch, and make one request."""

import logging
import threading
import time
from collections.abc import Generator, Iterator
from enum import Enum, auto
from http import HTTPStatus
from typing import NamedTuple

from tenacity import RetryCallState, Retrying, wait_random_exponential

from moorage.api.base import Json
from moorage.kube.connection import Connection, KubeError, Query

PAGE_SIZE = 500
REFUSALS = (403, 404)
"""How an API server says that it does not serve a kind, or not to this user."""

log = logging.getLogger(__name__)

_backoff = wait_random_exponential(multiplier=0.25, min=0.1, max=5)
_MAX_RETRY_AFTER = 60


class Signal(Enum):
    CHANGED = auto()  # an object is new, or differs from when it was last passed on
    DELETED = auto()  # of one that went unseen, only kind, name, namespace and uid are known
    SYNCED = auto()  # a list is complete: what was passed on so far equals the collection
    ALIVE = auto()  # the API server has confirmed that nothing was missed
    LOST = auto()  # contact is lost, and nothing is certain until the next SYNCED


class Event(NamedTuple):
    signal: Signal
    object: Json
    error: KubeError | None = None


def follow(
    connection: Connection,
    path: str,
    stop: threading.Event,
    *,
    query: Query | None = None,
    period: int = 10,
    quiet: bool = False,
) -> Generator[Event, None, None]:
    """Follow the collection at `path` through every failure, until `stop` is set.

    A new list is passed on as its difference from what went before, deletions included.
    While all is well an event comes at least every `period` seconds.
    That is also how long `stop` can go unnoticed, unless the connection is closed after setting it.
    With `quiet`, refusals are left to the caller to log.
    """
    collection = _Collection(connection, path, query or {}, period)
    attempts = RetryCallState(Retrying(), None, (), {})
    while not stop.is_set():
        try:
            for event in collection.list_then_watch(stop):
                if stop.is_set():
                    return
                if event.signal is Signal.ALIVE:
                    attempts.attempt_number = 1
                yield event
        except KubeError as error:
            if stop.is_set():
                return
            is_news = attempts.attempt_number % 20 == 1 and error.status != 410
            is_news = is_news and not (quiet and error.status in REFUSALS)
            level = logging.WARNING if is_news else logging.DEBUG
            extra = {"action": "relist", "source": connection.source}
            log.log(level, "%s; listing again", error, extra=extra)
            yield Event(Signal.LOST, {}, error)
            stop.wait(max(_backoff(attempts), min(error.retry_after, _MAX_RETRY_AFTER)))
            attempts.prepare_for_next_attempt()


class _Collection:
    def __init__(self, connection: Connection, path: str, query: Query, period: int) -> None:
        self._connection = connection
        self._path = path
        self._query = query
        self._period = period
        self._version = ""
        # "namespace/name" to "uid/version". Two strings an object keep large members small.
        self._known: dict[str, str] = {}

    def list_then_watch(self, stop: threading.Event) -> Iterator[Event]:
        """Ends only by failing, or when told to stop.

        A watch is resumed only if it was turned away for load. After any other failure the API
        server's etcd may have been restored, and it would accept the old version and stay silent.
        """
        yield from self._list()
        yield Event(Signal.SYNCED, {})
        while True:
            try:
                yield from self._watch()
                yield Event(Signal.ALIVE, {})
            except KubeError as error:
                if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                if stop.wait(min(max(error.retry_after, 1), _MAX_RETRY_AFTER)):
                    return

    def _list(self) -> Iterator[Event]:
        unseen = set(self._known)
        query = {**self._query, "limit": PAGE_SIZE}
        while True:
            page = self._connection.request("GET", self._path, query=query, timeout=60)
            if "items" not in page:
                raise KubeError(f"GET {self._path}", "the answer is not a list")
            # The items of a built-in kind do not say what they are.
            kind = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
            for item in page["items"] or []:
                key, stamp = _identify(item)
                unseen.discard(key)
                if self._known.get(key) != stamp:
                    self._known[key] = stamp
                    yield Event(Signal.CHANGED, kind | item)
            if not (token := page["metadata"].get("continue")):
                break
            query["continue"] = token
        self._version = page["metadata"]["resourceVersion"]
        for key in unseen:
            namespace, name = key.split("/")
            uid = self._known.pop(key).split("/")[0]
            metadata = {"namespace": namespace, "name": name, "uid": uid}
            yield Event(Signal.DELETED, kind | {"metadata": metadata})

    def _watch(self) -> Iterator[Event]:
        """One request. The API server ends it after a period, which proves the line alive."""
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": self._period,
        }
        started, first_version = time.monotonic(), self._version
        # Bookmarks are no heartbeat: an API server sends none while the version stands still.
        silence = self._period * 1.5 + 2
        for line in self._connection.stream(self._path, query, timeout=silence):
            obj = line["object"]
            if line["type"] == "ERROR":
                raise KubeError.from_status(f"WATCH {self._path}", obj)
            self._version = obj["metadata"]["resourceVersion"]
            if line["type"] == "BOOKMARK":
                yield Event(Signal.ALIVE, {})
                continue
            key, stamp = _identify(obj)
            if line["type"] == "DELETED":
                self._known.pop(key, None)
                yield Event(Signal.DELETED, obj)
            else:
                self._known[key] = stamp
                yield Event(Signal.CHANGED, obj)
        if self._version == first_version and time.monotonic() - started < 0.5:
            raise KubeError(f"WATCH {self._path}", "it was closed at once")


def _identify(obj: Json) -> tuple[str, str]:
    metadata = obj["metadata"]
    key = f"{metadata.get('namespace', '')}/{metadata['name']}"
    return key, f"{metadata.get('uid', '')}/{metadata['resourceVersion']}"
