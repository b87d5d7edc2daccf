"""The workers' side of the event stream: read, validate, store.

Workers read and validate side by side, but store in stream order. So a newer event always
replaces an older one, and no binding is stored before the clusters published ahead of it.
"""

import logging
import time
from collections.abc import Mapping

import orjson

from moorage.api.base import Json, to_seconds
from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.errors import InvalidInput
from moorage.api.events import MAX_EVENT_BYTES, Event, Reference, scrub, stream_order
from moorage.api.meta import ObjectMeta
from moorage.estimate.member.summary import SUMMARY, summary_fact
from moorage.store.bindings.records import split
from moorage.store.connection import Blobs, Store

log = logging.getLogger(__name__)

_BATCH = 1000
_ABANDONED_SECONDS = 2
_NEWEST = 10**12 - 1


def take_in(store: Store, seconds: float) -> int:
    """Store the next events, waiting up to `seconds` for some. Returns how many it stored."""
    last, entries = _read(store)
    if not entries:
        with store.reaching():
            arrived = store.redis.xread({store.key("events"): last}, 1, int(seconds * 1000))
        entries = _read(store)[1] if arrived else []
    if not entries:
        return 0
    blobs = Blobs()
    events = [
        _prepare(event_id.decode(), dict(zip(fields[::2], fields[1::2], strict=True)), blobs)
        for event_id, fields in entries
    ]
    return _store_in_turn(store, events, blobs)


def _read(store: Store) -> tuple[bytes, list[tuple[bytes, list[bytes]]]]:
    last, entries = store.run(
        "bindings/read_events",
        count=_BATCH,
        max_bytes=MAX_EVENT_BYTES,
        max_dead_letters=store.settings.max_dead_letters,
        abandoned_ms=_ABANDONED_SECONDS * 1000,
    )
    return last, entries


def _store_in_turn(store: Store, events: list[Json], blobs: Blobs) -> int:
    """What is not stored in time is left for whichever worker reads next."""
    done, give_up = 0, time.monotonic() + _ABANDONED_SECONDS
    while done < len(events) and time.monotonic() < give_up:
        oldest = store.run("bindings/oldest_event")
        if oldest and stream_order(oldest.decode()) < stream_order(events[done]["id"]):
            time.sleep(0.005)
            continue
        done += store.run(
            "bindings/store_events",
            blobs,
            events=events[done:],
            summary_fact=SUMMARY,
            max_results=store.settings.max_results,
            max_dead_letters=store.settings.max_dead_letters,
        )
    return done


def _prepare(event_id: str, fields: Mapping[bytes, bytes], blobs: Blobs) -> Json:
    """The instruction for `store_events.lua`."""
    common = {"id": event_id, "more": b"more" in fields}
    if fields.keys() == {b"member"}:
        return {**common, "action": "member", "name": fields[b"member"].decode(errors="replace")}
    text = fields.get(b"event")
    try:
        if text is None:
            raise InvalidInput("the stream entry has no field named `event`")
        action = _action(Event.from_json(text), blobs)
    except Exception as error:  # Whatever is wrong with one event, it must not block the rest.
        cause = str(error) if isinstance(error, InvalidInput) else f"cannot be stored: {error!r}"
        log.warning("Refused an event: %s", cause, extra={"action": "refuse", "event": event_id})
        kept = scrub(max(fields.values(), key=len) if text is None else text)
        return {**common, "action": "dead", "text": blobs.add(kept), "error": cause[:2000]}
    if "key" in action:
        extra = {"action": "intake", "binding": action["key"], "event": event_id}
        log.debug("Read an event", extra=extra)
    return common | action


def _action(event: Event, blobs: Blobs) -> Json:
    subject = event.object
    if isinstance(subject, Binding):
        return _put_binding(subject, event, blobs)
    if isinstance(subject, Cluster):
        return _put_cluster(subject, blobs)
    return _delete(subject, blobs)


def _identity(metadata: ObjectMeta) -> Json:
    known = {"uid": metadata.uid, "generation": metadata.generation}
    return {name: str(value) for name, value in known.items() if value not in (None, "")}


def _put_binding(binding: Binding, event: Event, blobs: Blobs) -> Json:
    data = binding.to_dict()
    pieces = split(data)
    pieces["object"] = orjson.dumps(data)
    pieces["workload"] = orjson.dumps(event.workload.to_dict()) if event.workload else b""
    created = binding.metadata.creation_timestamp
    age = max(0, int(to_seconds(created))) if created else _NEWEST
    action = {
        "action": "binding",
        "key": binding.key,
        "rank": f"{age:012d}{binding.key}",
        "score": str(-binding.priority),
        "groups": list(binding.groups.values()),
        "fields": {name: blobs.add(piece) for name, piece in pieces.items()},
        **_identity(binding.metadata),
    }
    if "clusters" in pieces:
        action["targets"] = sorted(binding.targets)
    if "status" in pieces:
        reports = binding.status.aggregated_status
        action["healthy"] = [r.cluster_name for r in reports if r.health == "Healthy"]
    return action


def _put_cluster(cluster: Cluster, blobs: Blobs) -> Json:
    # Only what filters read is kept, so that a heartbeat does not count as a changed cluster.
    kept = cluster.model_dump(
        mode="json",
        exclude_unset=True,
        include={
            "api_version": True,
            "kind": True,
            "metadata": {"name", "labels", "deletion_timestamp"},
            "spec": {"provider", "region", "zone", "zones", "taints"},
            "status": {"api_enablements"},
        },
    )
    action = {
        "action": "cluster",
        "name": cluster.name,
        "object": blobs.add(orjson.dumps(kept, option=orjson.OPT_SORT_KEYS)),
        "leaving": cluster.metadata.deletion_timestamp is not None,
    }
    if summary := summary_fact(cluster):
        action["summary"] = blobs.add(summary)
    return action


def _delete(subject: Reference, blobs: Blobs) -> Json:
    if subject.kind == "Cluster":
        return {"action": "delete_cluster", "name": subject.key}
    placeholder = blobs.add(orjson.dumps(subject.as_binding()))
    return {
        "action": "delete",
        "key": subject.key,
        "object": placeholder,
        **_identity(subject.metadata),
    }
