"""What each namespace has used, in resource-hours, by the hour for two days and by the day for 90.

A stretch of steady use is booked when it ends. The one that is still open is added on reading.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from moorage.api.quantity import CPU, Amounts
from moorage.store.bindings.budgets import namespace_use
from moorage.store.connection import Store
from moorage.store.cycle.write import Writer

HOUR, DAY = 3600, 86400
KEPT_SECONDS = 90 * DAY
_SINCE = "use-since"


class _Scale(NamedTuple):
    name: str
    step: int
    kept: int

    def stretches(self, start: float, end: float) -> Iterator[tuple[str, int, float]]:
        """Each bucket's key and start, with the seconds of it that lie between the two."""
        start = max(start, end - self.kept)
        for first in range(int(start // self.step) * self.step, int(end) + 1, self.step):
            if (seconds := min(end, first + self.step) - max(start, first)) > 0:
                yield f"usage:{self.name}:{first}", first, seconds


_SCALES = _Scale("hour", HOUR, 2 * DAY), _Scale("day", DAY, KEPT_SECONDS)


class Ledger:
    """The scheduler's side."""

    def __init__(self, store: Store, writer: Writer, now: float) -> None:
        self._writer, self._use, self._since = writer, namespace_use(store), _since(store)
        new = dict.fromkeys(self._use.keys() - self._since.keys(), now)
        self._since |= new
        writer.set_fields(_SINCE, new)

    def note(self, changed: Mapping[str, Amounts], now: float) -> None:
        """These namespaces use this much from now on."""
        expiries = {}
        for namespace, use in changed.items():
            before, since = self._use.pop(namespace, {}), self._since.pop(namespace, now)
            for scale in _SCALES:
                for key, first, seconds in scale.stretches(since, now):
                    expiries[key] = first + scale.step + scale.kept
                    for resource, hours in _hours(before, seconds).items():
                        field = orjson.dumps([namespace, resource])
                        self._writer.add("HINCRBYFLOAT", key, field, hours)
            if use:
                self._use[namespace], self._since[namespace] = dict(use), now
        for key, at in expiries.items():
            self._writer.add("EXPIRE", key, math.ceil(at - now))
        self._writer.set_fields(_SINCE, {name: self._since.get(name) for name in changed})


def read_usage(store: Store, seconds: float) -> dict[str, dict[str, float]]:
    """By namespace and resource, for the last `seconds`. The oldest bucket counts in proportion."""
    now, found = store.now(), defaultdict[str, Counter[str]](Counter)
    scale = next(each for each in _SCALES if seconds <= each.kept)
    stretches = list(scale.stretches(now - seconds, now))
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.hgetall(store.key("use")).hgetall(store.key(_SINCE))
        for key, _, _ in stretches:
            pipeline.hgetall(store.key(key))
        uses, since, *buckets = pipeline.execute()
    for (_, first, inside), bucket in zip(stretches, buckets, strict=True):
        share = inside / min(scale.step, now - first)
        for field, hours in bucket.items():
            namespace, resource = orjson.loads(field)
            found[namespace].update({resource: float(hours) * share})
    for name, use in uses.items():
        open_for = min(now - float(since.get(name, now)), seconds)
        found[name.decode()].update(_hours(orjson.loads(use), open_for))
    return {name: dict(hours) for name, hours in found.items()}


def _hours(use: Amounts, seconds: float) -> dict[str, float]:
    """Of whole CPUs. Limits are not use."""
    return {
        resource: amount / (1000 if resource == CPU else 1) * seconds / HOUR
        for resource, amount in use.items()
        if not resource.startswith("limits.")
    }


def _since(store: Store) -> dict[str, float]:
    with store.reaching():
        return {n.decode(): float(at) for n, at in store.redis.hscan_iter(store.key(_SINCE))}
