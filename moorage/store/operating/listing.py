"""Finding bindings among many, without reading each one whole."""

from collections.abc import Collection, Iterator, Sequence

import orjson

from moorage.api.base import to_seconds
from moorage.api.events import stream_order
from moorage.api.meta import join_key
from moorage.place.standing import SKIPPED
from moorage.store.bindings.records import Record, all_keys, read_records
from moorage.store.connection import Store

PAGE = 500
"""How many bindings one command to Redis looks at, which takes it a few milliseconds."""


def read_fields(store: Store, keys: Sequence[str], *fields: str) -> Iterator[list[str]]:
    """These fields of each binding's record. An absent one is empty."""
    for first in range(0, len(keys), PAGE):
        reply = store.run("operating/fields", keys=keys[first : first + PAGE], fields=fields)
        yield from ([value or "" for value in row] for row in orjson.loads(reply))


def keys_on(store: Store, cluster: str) -> list[str]:
    """The bindings that have the cluster among their targets."""
    with store.reaching():
        found = store.redis.sscan_iter(store.key("targets", cluster), count=PAGE)
        return sorted({key.decode() for key in found})


def in_namespace(key: str, namespace: str | None) -> bool:
    return not namespace or key.startswith(f"{join_key(namespace)}/")


def seconds_waited(record: Record, now: float) -> float:
    """Since it began to fail, or else since the event that it is to be decided for."""
    condition = record.binding.scheduled
    if condition and condition.status != "True" and condition.last_transition_time:
        return max(0.0, now - to_seconds(condition.last_transition_time))
    if record.answered == record.event_id:
        return 0
    return max(0.0, now - stream_order(record.event_id)[0] / 1000)


def likely_records(
    store: Store, namespace: str | None, cluster: str | None, outcomes: Collection[str]
) -> Iterator[Record]:
    """Every binding that matches, in order of key, and some whose outcome only they can tell."""
    keys = keys_on(store, cluster) if cluster else all_keys(store)
    keys = [key for key in keys if in_namespace(key, namespace)]
    if outcomes:
        # One that Moorage has not decided may carry the outcome that it was published with.
        likely = {*outcomes, "", SKIPPED}
        reasons = zip(keys, read_fields(store, keys, "reason"), strict=True)
        keys = [key for key, (reason,) in reasons if reason in likely]
    for first in range(0, len(keys), PAGE):
        yield from read_records(store, keys[first : first + PAGE])
