"""Finding bindings among many, without reading each one whole."""

from collections.abc import Collection, Iterator

from moorage.api.base import to_seconds
from moorage.api.events import stream_order
from moorage.api.meta import join_key
from moorage.place.standing import SKIPPED
from moorage.schedule.record import Record
from moorage.store.bindings.records import PAGE, all_keys, keys_in, read_records, read_states
from moorage.store.connection import Store


def keys_on(store: Store, cluster: str) -> list[str]:
    """The bindings that have the cluster among their targets."""
    return keys_in(store, f"targets:{cluster}")


def in_namespace(key: str, namespace: str | None) -> bool:
    return not namespace or key.startswith(f"{join_key(namespace)}/")


def seconds_waited(record: Record, now: float) -> float:
    """Since it began to fail, or else since the event that it is to be decided for."""
    condition = record.binding.scheduled
    if condition and condition.status != "True" and condition.last_transition_time:
        return max(0.0, now - to_seconds(condition.last_transition_time))
    if record.answered == record.event:
        return 0
    return max(0.0, now - stream_order(record.event)[0] / 1000)


def likely_records(
    store: Store, namespace: str | None, cluster: str | None, outcomes: Collection[str]
) -> Iterator[Record]:
    """Every binding that matches, in order of key, and some whose outcome only they can tell."""
    keys = keys_on(store, cluster) if cluster else all_keys(store)
    keys = [key for key in keys if in_namespace(key, namespace)]
    if outcomes:
        # One that Moorage has not decided may carry the outcome that it was published with.
        likely = {*outcomes, "", SKIPPED}
        keys = [record.key for record in read_states(store, keys) if record.reason in likely]
    for first in range(0, len(keys), PAGE):
        yield from read_records(store, keys[first : first + PAGE])
