"""The producers' side of the streams: events in, results and dead letters out."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import orjson

from moorage.api.binding import Binding
from moorage.api.errors import ResultsMissed
from moorage.api.events import BINDING_KINDS, Event, Receipt, Result, ResultType
from moorage.store.connection import Blobs, Store
from moorage.store.leadership import Leadership
from moorage.store.replicas import run_replicated

UNRELEASED = "unreleased"
"""The stream of results whose write no replica is known to have yet."""

BATCH = 5000
"""How many events are published in one step, and so become pending together."""

# More would keep Redis from everyone else for too long.
_BATCH_BYTES = 12 * 2**20
_START = "0-0"


def publish(
    store: Store, events: Iterable[Event], leadership: Leadership | None = None
) -> list[Receipt]:
    texts, subjects = [], []
    for event in events:
        texts.append(event.to_json())
        subjects.append((event.key, event.object.kind in BINDING_KINDS))
    receipts: list[Receipt] = []
    while (first := len(receipts)) < len(texts):
        sizes = list(accumulate(map(len, texts[first : first + BATCH])))
        batch = slice(first, first + bisect_right(sizes, _BATCH_BYTES))
        newest, *ids = _append(store, texts[batch], leadership)
        for (key, answered), event_id in zip(subjects[batch], ids, strict=True):
            receipts.append(Receipt(key, event_id, newest, answered))
    return receipts


def _append(store: Store, texts: Sequence[bytes], leadership: Leadership | None) -> list[str]:
    fence = leadership.fence if leadership else None
    most = store.settings.max_backlog
    ids = run_replicated(store, "publish", Blobs(texts), max_backlog=most, fence=fence)
    return [stream_id.decode() for stream_id in ids]


@dataclass(frozen=True, slots=True)
class RawResult:
    """A result whose binding is not parsed yet, since a waiter skips most of them."""

    id: str
    key: str
    event_id: str
    type: ResultType
    text: bytes
    preempted_by: str
    """On the one result that takes a victim's replicas."""

    def parse(self) -> Result:
        binding = Binding.model_validate(orjson.loads(self.text))
        return Result(self.type, binding, self.event_id, self.id)


def newest_result(store: Store) -> str:
    with store.reaching():
        entries = store.redis.xrevrange(store.key("results"), count=1)
    return entries[0][0].decode() if entries else _START


def read_results(store: Store, after: str, seconds: float) -> list[RawResult]:
    """The next results, waiting up to `seconds` for the first. Raises `ResultsMissed` at a gap."""
    stream = store.key("results")
    # The block must end before the socket times out, and 0 would mean for ever.
    block = max(1, int(min(seconds, 2) * 1000))
    with store.reaching():
        reply = store.redis.xread({stream: after}, count=1000, block=block)
        if after != _START:
            # After a failover, a result that was read may be about to be released once more.
            places = stream, store.key(UNRELEASED), stream
            whole = any(store.redis.xrange(place, after, after) for place in places)
        else:
            info = store.redis.xinfo_stream(stream) if reply else None
            whole = info is None or info["entries-added"] == info["length"]
    if not whole:
        raise ResultsMissed(f"results after {after} are gone; read the bindings again")
    return [
        RawResult(
            result_id.decode(),
            fields[b"key"].decode(),
            fields[b"event_id"].decode(),
            ResultType(fields[b"type"].decode()),
            fields[b"result"],
            fields.get(b"preempted_by", b"").decode(),
        )
        for result_id, fields in (reply[0][1] if reply else ())
    ]


def is_queued(store: Store, event_id: str) -> bool:
    """Whether the event still waits for intake."""
    with store.reaching():
        return bool(store.redis.xrange(store.key("events"), event_id, event_id))


@dataclass(frozen=True, slots=True)
class DeadLetter:
    id: str
    event_id: str
    event: bytes
    error: str


def dead_letters(store: Store) -> list[DeadLetter]:
    with store.reaching():
        entries = store.redis.xrange(store.key("dead"))
    return [
        DeadLetter(i.decode(), f[b"event_id"].decode(), f[b"event"], f[b"error"].decode())
        for i, f in entries
    ]


def replay(store: Store, letter: DeadLetter) -> str:
    """Publish a dead letter's event again, then remove the letter. Returns the event's new ID."""
    event_id = _append(store, [letter.event], None)[1]
    discard(store, letter)
    return event_id


def discard(store: Store, letter: DeadLetter) -> None:
    with store.reaching():
        store.redis.xdel(store.key("dead"), letter.id)
