"""What waits, in the order in which it would be served."""

import heapq
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import orjson

from moorage.place.queue.order import AGE_LENGTH
from moorage.store.connection import Store
from moorage.store.operating.listing import PAGE, read_fields


class State(StrEnum):
    DECIDING = "deciding"
    DUE = "due"
    WAITING = "waiting"
    """For room."""


class Waiter(NamedTuple):
    position: int
    key: str
    state: State


_Entry = tuple[float, bytes, State]
"""A score and a rank, by which Redis orders a queue."""


class Queue:
    """The queues as one. Its start is of one moment, and the rest is read as it is reached."""

    def __init__(self, store: Store) -> None:
        self._store = store
        now, self._queues, waves = store.run("operating/heads", page=PAGE)
        self.now = float(now)
        keys = [key for wave in waves for key in orjson.loads(wave)]
        # A retry that is under way keeps its place.
        self._in_waves = sorted(
            (float(score), rank.encode(), State.DECIDING)
            for score, rank in read_fields(store, keys, "score", "rank")
            if rank
        )

    def __iter__(self) -> Iterator[Waiter]:
        queues = [self._entries(name, waits, head) for name, waits, head in self._queues]
        position, last = 0, b""
        for _, rank, state in heapq.merge(self._in_waves, *queues):
            if rank != last:  # A binding can be in several queues.
                position, last = position + 1, rank
                yield Waiter(position, rank[AGE_LENGTH:].decode(), state)

    def position_of(self, key: str) -> int | None:
        return next((waiter.position for waiter in self if waiter.key == key), None)

    def _entries(self, queue: bytes, waits: int, head: list[bytes]) -> Iterator[_Entry]:
        state, read = State.WAITING if waits else State.DUE, 0
        page = list(zip(head[::2], map(float, head[1::2]), strict=True))
        while page:
            yield from ((score, rank, state) for rank, score in page)
            if len(page) < PAGE:
                return
            read += PAGE
            with self._store.reaching():
                page = self._store.redis.zrange(queue, read, read + PAGE - 1, withscores=True)
