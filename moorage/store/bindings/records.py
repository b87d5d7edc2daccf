"""Reading stored bindings."""

from collections.abc import Iterator, Sequence
from functools import partial

import orjson

from moorage.api.events import Reference
from moorage.schedule.record import Record
from moorage.store import format_1
from moorage.store.connection import Store
from moorage.store.replicas import Replication, await_replica
from moorage.store.streams import UNRELEASED

PAGE = 500
"""How many bindings one command to Redis looks at, which takes it a few milliseconds."""


def read_records(store: Store, keys: Sequence[str]) -> list[Record]:
    """Those of the bindings that exist, in the order given."""
    found: dict[str, Record] = {}
    # The migration moves a binding from the first place to the second, so none is missed.
    for page in _pages(keys) if format_1.is_left(store) else ():
        found.update((record.key, record) for record in format_1.read(store, page))
    for page in _pages(keys):
        with store.reaching(), store.redis.pipeline() as pipeline:
            pipeline.hmget(store.key("states"), page).hmget(store.key("objects"), page)
            rows = zip(page, *pipeline.execute(), strict=True)
        found.update((key, Record.from_json(state, text)) for key, state, text in rows if state)
    return [found[key] for key in keys if key in found]


def read_lasting(store: Store, keys: Sequence[str]) -> list[Record]:
    """As `read_records`, but it returns no decision that a failover could still undo."""
    records = read_records(store, keys)
    with store.reaching():
        is_awaiting = store.redis.exists(store.key(UNRELEASED))
    if is_awaiting:
        await_replica(store, Replication.read(store))
    return records


def read_states(store: Store, keys: Sequence[str]) -> Iterator[Record]:
    """As `read_records`, but each binding itself is read only if it is asked for."""
    if format_1.is_left(store):
        yield from read_records(store, keys)
        return
    for page in _pages(keys):
        with store.reaching():
            states = store.redis.hmget(store.key("states"), page)
        for key, state in zip(page, states, strict=True):
            if state:
                yield Record.from_json(state, partial(_objects, store, key))


def all_keys(store: Store) -> list[str]:
    keys = set(format_1.keys(store))
    with store.reaching():
        keys.update(
            key.decode() for key, _ in store.redis.hscan_iter(store.key("states"), count=2000)
        )
    return sorted(keys)


def all_records(store: Store) -> Iterator[Record]:
    for page in _pages(all_keys(store)):
        yield from read_lasting(store, page)


def keys_in(store: Store, index: str) -> list[str]:
    """The bindings under one of `Record.indexes`."""
    if format_1.is_left(store):
        return [record.key for record in all_records(store) if index in record.indexes()]
    with store.reaching():
        return sorted(
            {key.decode() for key in store.redis.sscan_iter(store.key(index), count=2000)}
        )


def report_stuck(store: Store, key: str, replicas: dict[str, int]) -> None:
    """Have the binding decided again, moving these replicas, by cluster, where they can start."""
    with store.reaching():
        store.redis.xadd(store.key("events"), {"stuck": key, "replicas": orjson.dumps(replicas)})


def _pages(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[first : first + PAGE] for first in range(0, len(keys), PAGE))


def _objects(store: Store, key: str) -> bytes:
    """One that has been deleted since its state was read asks for nothing."""
    with store.reaching():
        text: bytes | None = store.redis.hget(store.key("objects"), key)
    return text or orjson.dumps(Reference.to(key).as_binding()) + b"\n\n"
