"""The hub or a member: its requests, which wait for no other server's, and what it has."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from itertools import count
from queue import PriorityQueue
from typing import Any

from moorage.api.base import Json
from moorage.kube.connection import Connection, KubeError, Query
from moorage.kube.watching import Event, Signal, follow
from moorage.workers.dispatcher.marks import Name
from moorage.workers.leading.election import Term
from moorage.workers.leading.throttle import Throttle

_THREADS = 8
_WATCH_SECONDS = 30
_MOST_GONE = 1000


class Server:
    """Only `request` and `find` are for other threads than the inbox's."""

    def __init__(
        self,
        connection: Connection,
        term: Term,
        rate: float,
        changed: Callable[[Name], None],
        keeps: Callable[[Json], bool] = bool,
    ) -> None:
        self.connection, self._term, self._changed, self._keeps = connection, term, changed, keeps
        self.api = Throttle(connection, rate, term.inbox.closed)
        self._pool, self._arrivals = ThreadPoolExecutor(_THREADS), count()
        self._tasks: PriorityQueue[tuple[int, int, Callable[[], None]]] = PriorityQueue()
        self.objects: dict[Name, Json] = {}
        self.unlisted: dict[str, tuple[float, KubeError | None]] = {}
        """The collections that it knows nothing certain of: since when, and why."""
        self.followed: set[str] = set()
        self._written: dict[Name, int] = {}
        self._gone: deque[str] = deque(maxlen=_MOST_GONE)

    def submit(self, task: Callable[[], None], rank: int) -> None:
        """Run it in one of this server's threads, after any task of a lower rank."""
        self._tasks.put((rank, next(self._arrivals), task))
        self._pool.submit(lambda: self._tasks.get()[2]())

    def request(self, method: str, path: str, body: Any = None, content: str | None = None) -> Json:
        self._term.check()
        return self.api.request(method, path, body, content)

    def find(self, name: Name) -> Json | None:
        """A server that is starting says of a whole kind that it is not found, and that raises."""
        try:
            return self.request("GET", name.path)
        except KubeError as error:
            if error.status == HTTPStatus.NOT_FOUND and f'"{name.name}"' in error.message:
                return None
            raise

    def follow(self, collection: str, query: Query, listed: Callable[[], None]) -> None:
        """`listed` is called whenever it begins or ceases to know the collection."""
        inbox = self._term.inbox
        self.followed.add(collection)
        self.unlisted[collection] = time.monotonic(), None

        def pass_on() -> None:
            for event in follow(
                self.connection,
                collection,
                inbox.closed,
                query=query,
                period=_WATCH_SECONDS,
                quiet=True,
            ):
                inbox.post(partial(self._take, collection, event, listed))

        inbox.spawn(pass_on)

    def knows(self, name: Name) -> bool:
        return name.collection in self.followed and name.collection not in self.unlisted

    def note(self, name: Name, obj: Json) -> None:
        """An object as a request has returned it. The watch may be behind that, or ahead."""
        known = self.objects.get(name)
        if obj["metadata"]["uid"] not in self._gone and _version(obj) > _version(known):
            self._written[name] = _version(obj)
            self._put(name, obj)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self.connection.close()

    def _take(self, collection: str, event: Event, listed: Callable[[], None]) -> None:
        if event.signal is Signal.LOST:
            was = self.unlisted.get(collection)
            self.unlisted[collection], self._written = (
                ((was or [time.monotonic()])[0], event.error),
                {},
            )
            if was is None or was[1] is None:
                listed()
        elif event.signal is Signal.SYNCED:
            self.unlisted.pop(collection, None)
            listed()
        elif event.signal is Signal.DELETED:
            self._gone.append(uid := event.object["metadata"]["uid"])
            known = self.objects.get(name := Name.of(collection, event.object))
            if known is None or known["metadata"]["uid"] == uid:
                self._written.pop(name, None)
                self._put(name, None)
        elif event.signal is Signal.CHANGED:
            name = Name.of(collection, event.object)
            if _version(event.object) >= self._written.get(name, 0):
                self._written.pop(name, None)
                self._put(name, event.object)

    def forget(self, name: Name) -> None:
        """A request has found it gone."""
        self._put(name, None)

    def _put(self, name: Name, obj: Json | None) -> None:
        known = self.objects.pop(name, None)
        if obj and self._keeps(obj):
            obj["metadata"].pop("managedFields", None)
            self.objects[name] = obj
        if known != self.objects.get(name):
            self._changed(name)


def _version(obj: Json | None) -> int:
    return int(obj["metadata"]["resourceVersion"]) if obj else 0
