"""Reading the stream of events, and validating them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter

from moorage.api.base import Count
from moorage.api.binding import Binding
from moorage.api.dead_letters import scrub
from moorage.api.errors import InvalidInput
from moorage.api.events import MAX_EVENT_BYTES, Event
from moorage.schedule.arrival import Arrival
from moorage.schedule.changes import Tombstone
from moorage.store.connection import Store

START = "0-0"

_READ_AT_ONCE, _KEPT_SECONDS = 1000, 600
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


Message = Arrival | Event | FirstReport | Stuck | Refused


def read_entries(
    store: Store, after: str, up_to: str | None = None, most: int | None = None
) -> list[Entry]:
    limits = {"count": most or _READ_AT_ONCE, "max_bytes": MAX_EVENT_BYTES}
    entries = store.run("cycle/read_events", after=after, up_to=up_to, **limits)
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
        if isinstance(event.object, Binding):
            return Arrival.of(event.object, event.workload)
        orjson.dumps(event.object.to_dict())  # What cannot be written out could never be stored.
    except Exception as error:  # Whatever is wrong with one event, it must not block the rest.
        return refused(entry, error)
    return event


def refused(entry: Entry, error: Exception) -> Refused:
    cause = str(error) if isinstance(error, InvalidInput) else f"cannot be stored: {error!r}"
    text = entry.fields.get(b"event") or max(entry.fields.values(), key=len, default=b"")
    return Refused(scrub(text), cause[:2000])


def send_arrivals(store: Store, reply: str, arrivals: Mapping[str, Arrival]) -> None:
    """JSON has no zero byte, so that can part them."""
    text = b"\0".join(
        b"%s %s" % (event.encode(), each.to_json()) for event, each in arrivals.items()
    )
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.rpush(key := store.key("answers", reply), text).expire(
            key, _KEPT_SECONDS
        ).execute()


def await_arrivals(store: Store, reply: str, seconds: float) -> dict[str, bytes] | None:
    """Each one's JSON by its event. `None` if they have not come in time."""
    with store.reaching():
        found = store.redis.blpop([store.key("answers", reply)], seconds)
    if found is None:
        return None
    parts = (line.partition(b" ") for line in found[1].split(b"\0") if line)
    return {event.decode(): text for event, _, text in parts}


def read_tombstones(store: Store, bindings: Iterable[Binding]) -> dict[str, Tombstone]:
    if not (keys := list({binding.key for binding in bindings if binding.metadata.uid})):
        return {}
    with store.reaching(), store.redis.pipeline(transaction=False) as pipeline:
        for key in keys:
            pipeline.hmget(store.key("deleted", key), "uid", "generation")
        found = zip(keys, pipeline.execute(), strict=True)
    return {key: Tombstone(uid.decode(), int(number)) for key, (uid, number) in found if uid}
