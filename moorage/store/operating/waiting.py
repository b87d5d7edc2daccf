"""What waits, in the order in which it would be served."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import orjson

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.place.queue.order import AGE_LENGTH
from moorage.place.queue.shares import dominant_share
from moorage.place.wave.budgets import use_of
from moorage.place.wave.jobs import Entry, prepare
from moorage.store.bindings.records import read_records
from moorage.store.connection import Store
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.listing import PAGE, read_fields
from moorage.store.operating.tenants import Tenant, fleet_total, read_tenants
from moorage.store.rules import rules_of

_SIZED = 20
"""Under fair share, a namespace's bindings after so many are taken to be as large as the last."""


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
        now, self._is_shared, self._queues, waves = store.run("operating/heads", page=PAGE)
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
        # A binding can be in several queues.
        same = groupby(heapq.merge(self._in_waves, *queues), itemgetter(1))
        entries: Iterator[_Entry] = (next(copies) for _, copies in same)
        if self._is_shared:
            entries = _by_share(self._store, entries)
        for position, (_, rank, state) in enumerate(entries, start=1):
            yield Waiter(position, _key(rank), state)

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


def _key(rank: bytes) -> str:
    return rank[AGE_LENGTH:].decode()


def _by_share(store: Store, entries: Iterator[_Entry]) -> Iterator[_Entry]:
    """As the workers would serve them if each found room, and so raised its namespace's share."""
    cache, rules = FleetCache(store), rules_of(store.settings)
    fleet, total = cache.read()[1], fleet_total(store, cache)
    tenants = defaultdict(Tenant, read_tenants(store, total))

    def asked(key: str) -> Amounts:
        more: Amounts = {}
        for record in read_records(store, [key]):
            job = prepare(Entry(record.binding, record.workload), fleet, rules)
            add_to(more, use_of(job, {"any": record.binding.spec.replicas}))
            add_to(more, record.use or {}, -1)
        return {resource: amount for resource, amount in more.items() if amount > 0}

    def turns(tenant: Tenant, line: list[_Entry]) -> Iterator[tuple[float, _Entry]]:
        size: Amounts = {}
        for index, entry in enumerate(line):
            yield dominant_share(tenant.use, total, tenant.weight), entry
            if index < _SIZED:
                size = asked(_key(entry[1]))
            add_to(tenant.use, size)

    for _, equals in groupby(entries, itemgetter(0)):
        lines: dict[str, list[_Entry]] = defaultdict(list)
        for entry in equals:
            lines[_key(entry[1]).rpartition("/")[0]].append(entry)
        merged = heapq.merge(*(turns(tenants[name], line) for name, line in lines.items()))
        yield from map(itemgetter(1), merged)
