"""The workers' side of the event stream: read, validate, store.

Workers read and validate side by side, but store in stream order. So a newer event always
replaces an older one, and no binding is stored before the clusters published ahead of it.
"""

import logging
import time
from collections.abc import Mapping
from typing import Any

from moorage.api.base import Json
from moorage.api.errors import InvalidInput
from moorage.api.events import MAX_EVENT_BYTES, Event, scrub, stream_order
from moorage.store.bindings.intake.instructions import instruction
from moorage.store.connection import Blobs, Store

log = logging.getLogger(__name__)

_BATCH = 1000
_STORED_TOGETHER = 250
_ABANDONED_SECONDS = 2
_PARKED_SECONDS = 0.03


def take_in(store: Store, seconds: float) -> int:
    """Store the next events, waiting up to `seconds` for some. Returns how many it stored."""
    last, entries, unfinished, parked = _read(store)
    if parked:
        unfinished |= unpark(store)
        seconds = min(seconds, _PARKED_SECONDS)
    if not (entries or unfinished):
        with store.reaching():
            arrived = store.redis.xread({store.key("events"): last}, 1, int(seconds * 1000))
        entries = _read(store)[1] if arrived else []
    if not entries:
        return 0
    events = [
        _prepare(event_id.decode(), dict(zip(fields[::2], fields[1::2], strict=True)))
        for event_id, fields in entries
    ]
    return _store_in_turn(store, events)


def unpark(store: Store) -> bool:
    """Store some of the events that waited for a wave to end. Returns whether there were any."""
    return bool(store.run("bindings/intake/unpark"))


def _read(store: Store) -> Any:
    return store.run(
        "bindings/intake/read_events",
        count=_BATCH,
        max_bytes=MAX_EVENT_BYTES,
        max_dead_letters=store.settings.max_dead_letters,
        abandoned_ms=_ABANDONED_SECONDS * 1000,
    )


def _store_in_turn(store: Store, events: list[Json]) -> int:
    """What is not stored in time is left for whichever worker reads next."""
    done, give_up = 0, time.monotonic() + _ABANDONED_SECONDS
    while done < len(events) and time.monotonic() < give_up:
        blobs = Blobs()
        batch = [
            event | {"pieces": {name: blobs.add(piece) for name, piece in event["pieces"].items()}}
            for event in events[done : done + _STORED_TOGETHER]
        ]
        stored = store.run(
            "bindings/intake/store_events",
            blobs,
            events=batch,
            stale_seconds=store.settings.stale_seconds,
            max_results=store.settings.max_results,
            max_dead_letters=store.settings.max_dead_letters,
        )
        done += stored
        while not stored and _waits_for_another(store, batch[0]) and time.monotonic() < give_up:
            time.sleep(0.005)
    return done


def _waits_for_another(store: Store, event: Json) -> bool:
    oldest = store.run("bindings/oldest_event")
    return bool(oldest) and stream_order(oldest.decode()) < stream_order(event["id"])


def _prepare(event_id: str, fields: Mapping[bytes, bytes]) -> Json:
    """The instruction for `store_events.lua`."""
    common = {"id": event_id, "more": b"more" in fields, "pieces": {}}
    if fields.keys() == {b"member"}:
        return {**common, "action": "member", "name": fields[b"member"].decode(errors="replace")}
    text = fields.get(b"event")
    try:
        if text is None:
            raise InvalidInput("the stream entry has no field named `event`")
        action = instruction(Event.from_json(text), event_id)
    except Exception as error:  # Whatever is wrong with one event, it must not block the rest.
        cause = str(error) if isinstance(error, InvalidInput) else f"cannot be stored: {error!r}"
        log.warning("Refused an event: %s", cause, extra={"action": "refuse", "event": event_id})
        kept = scrub(max(fields.values(), key=len) if text is None else text)
        return {**common, "action": "dead", "pieces": {"text": kept}, "error": cause[:2000]}
    if "key" in action:
        extra = {"action": "intake", "binding": action["key"], "event": event_id}
        log.debug("Read an event", extra=extra)
    return common | action
