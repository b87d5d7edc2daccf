"""Reading the stream of events, and validating them."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter

from moorage.api.base import Count
from moorage.api.binding import Binding
from moorage.api.errors import InvalidInput
from moorage.api.events import MAX_EVENT_BYTES, Event, scrub
from moorage.schedule.changes import Tombstone
from moorage.store.connection import Store

log = logging.getLogger(__name__)

START = "0-0"

_STUCK = TypeAdapter(dict[str, Count])


class Entry(NamedTuple):
    """Of the stream."""

    id: str
    fields: Mapping[bytes, bytes]

    @property
    def has_more(self) -> bool:
        """The next event was published in the same step, and must be queued with it."""
        return b"more" in self.fields


@dataclass(frozen=True, slots=True)
class FirstReport:
    """It takes its place in the stream, behind any `Cluster` that describes the member."""

    member: str


@dataclass(frozen=True, slots=True)
class Stuck:
    key: str
    replicas: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Refused:
    text: bytes
    error: str


Message = Event | FirstReport | Stuck | Refused


def read_entries(store: Store, after: str, count: int) -> list[Entry]:
    entries = store.run("cycle/read_events", after=after, count=count, max_bytes=MAX_EVENT_BYTES)
    return [Entry(i.decode(), dict(zip(f[::2], f[1::2], strict=True))) for i, f in entries]


def await_entry(store: Store, after: str, seconds: float) -> None:
    with store.reaching():
        store.redis.xread({store.key("events"): after}, 1, int(seconds * 1000))


def validate(entry: Entry) -> Message:
    fields = entry.fields
    try:
        if fields.keys() == {b"member"}:
            return FirstReport(fields[b"member"].decode(errors="replace"))
        if fields.keys() == {b"stuck", b"replicas"}:
            return Stuck(fields[b"stuck"].decode(), _STUCK.validate_json(fields[b"replicas"]))
        if not fields:
            raise InvalidInput(f"the event is larger than {MAX_EVENT_BYTES} bytes")
        if b"event" not in fields:
            raise InvalidInput("the stream entry has no field named `event`")
        event = Event.from_json(fields[b"event"])
        orjson.dumps(event.object.to_dict())  # What cannot be written out could never be stored.
    except Exception as error:  # Whatever is wrong with one event, it must not block the rest.
        return refused(entry, error)
    return event


def refused(entry: Entry, error: Exception) -> Refused:
    cause = str(error) if isinstance(error, InvalidInput) else f"cannot be stored: {error!r}"
    log.warning("Refused an event: %s", cause, extra={"action": "refuse", "event": entry.id})
    text = entry.fields.get(b"event") or max(entry.fields.values(), key=len, default=b"")
    return Refused(scrub(text), cause[:2000])


def read_tombstones(store: Store, bindings: Iterable[Binding]) -> dict[str, Tombstone]:
    if not (keys := list({binding.key for binding in bindings if binding.metadata.uid})):
        return {}
    with store.reaching(), store.redis.pipeline(transaction=False) as pipeline:
        for key in keys:
            pipeline.hmget(store.key("deleted", key), "uid", "generation")
        found = zip(keys, pipeline.execute(), strict=True)
    return {key: Tombstone(uid.decode(), int(number)) for key, (uid, number) in found if uid}
