"""Publishing bindings and reading their results from Python."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from moorage.api.binding import Binding
from moorage.api.errors import InvalidInput, ResultsMissed
from moorage.api.events import (
    Event,
    FleetObject,
    Receipt,
    Reference,
    Result,
    ResultType,
    split_key,
    stream_order,
)
from moorage.api.kinds.kind import End
from moorage.api.meta import join_key
from moorage.api.workload import Workload
from moorage.config.settings import load_settings
from moorage.store import streams
from moorage.store.bindings import records
from moorage.store.bindings.held_nodes import held_nodes
from moorage.store.bindings.submission import submission
from moorage.store.connection import Store

Object = Mapping[str, Any]
Publishable = Binding | FleetObject | Object


class Client:
    """A producer's connection to Moorage. Threads may share one.

    Redis is `redis_url`, else `MOORAGE_REDIS_URL`, else the private one of `moorage up`.
    Bad objects raise `InvalidInput`, and a Redis that cannot be used raises `Unavailable`.
    A binding's key is `namespace/name`, or the name alone for a `ClusterResourceBinding`.
    """

    def __init__(self, redis_url: str | None = None, *, prefix: str | None = None) -> None:
        self._store = Store(load_settings(redis_url, prefix=prefix))

    def publish(self, obj: Publishable, workload: Workload | Object | None = None) -> Receipt:
        """Publish a binding, `Cluster` or policy. A workload gives a binding its pod template."""
        return self.publish_all([(obj, workload)])[0]

    def publish_all(
        self, objects: Iterable[Publishable | tuple[Publishable, Workload | Object | None]]
    ) -> list[Receipt]:
        """Validate all, then publish in order. Each 5,000 become pending together."""
        pairs = (item if isinstance(item, tuple) else (item, None) for item in objects)
        return streams.publish(self._store, (Event.of(obj, workload) for obj, workload in pairs))

    def submit(
        self,
        workload: Workload | Object,
        placement: Object | None = None,
        priority: int | None = None,
    ) -> Receipt:
        """Publish a manifest with no policy, as the binding `<name>-<kind>`.

        By default all its pods go to one cluster, and its priority is that of their class.
        """
        return self._send(submission(self._store, workload, placement, priority))

    def finish(self, key: str, reason: str | None = None, message: str = "") -> Receipt:
        """Say that a binding's job has ended: it frees its room, and is never decided again.

        `reason` is `Succeeded` or `Failed`, if that is known.
        """
        end = End.parse_field({"reason": reason, "message": message or None}, "finish")
        return self._send(Event(Reference.to(key), end=end))

    def delete(self, key: str, *, kind: str | None = None) -> Receipt:
        """Forget a binding and free what it still holds, or forget an object of another `kind`."""
        return self._send(Event(Reference.to(key, kind)))

    def delete_cluster(self, name: str) -> Receipt:
        """Take a cluster out of the fleet until it is published again."""
        return self._send(Event(Reference.parse({"kind": "Cluster", "metadata": {"name": name}})))

    def get(self, key: str) -> Binding | None:
        """The binding as it now stands, or `None` if no worker has stored one by that key."""
        found = records.read_lasting(self._store, [join_key(*split_key(key))])
        return found[0].binding if found else None

    def held_nodes(self, key: str) -> dict[str, dict[str, int]]:
        """By cluster and node, how many of the binding's pods have room held until they bind."""
        return held_nodes(self._store, join_key(*split_key(key)))

    def domains(self, key: str) -> dict[str, dict[str, str]]:
        """By cluster, the node labels of the rack or other domain that was chosen for its pods."""
        found = records.read_lasting(self._store, [join_key(*split_key(key))])
        return {name: dict(labels) for each in found for name, labels in each.domains.items()}

    def bindings(self) -> Iterator[Binding]:
        """Every stored binding, in order of key."""
        return (record.binding for record in records.all_records(self._store))

    def wait(self, receipt: Receipt, timeout: float | None = 30) -> Result:
        """The first result that covers the event. Raises `TimeoutError` after `timeout` seconds."""
        return self.wait_all([receipt], timeout)[0]

    def wait_all(self, receipts: Sequence[Receipt], timeout: float | None = 30) -> list[Result]:
        """As `wait`, for many events at once. The results are in the order of the receipts."""
        if not all(receipt.answered for receipt in receipts):
            raise InvalidInput(
                "a Cluster or a policy gets no result, so there is nothing to wait for"
            )
        wanted = _Wanted(receipts)
        cursor = min((r.results_after for r in receipts), key=stream_order, default="")
        clock = _Countdown(timeout)
        while wanted.open:
            try:
                batch = streams.read_results(self._store, cursor, clock.left())
            except ResultsMissed:
                cursor = streams.newest_result(self._store)
                self._answer_from_store(wanted, cursor)
                continue
            for raw in batch:
                cursor = raw.id
                if raw.key in wanted.open:
                    wanted.offer(raw.key, raw.parse())
            if wanted.open and not clock.left():
                first = next(iter(wanted.open))
                raise TimeoutError(f"no result for {first} in {timeout} s; is a worker running?")
        return [wanted.results[receipt] for receipt in receipts]

    def follow(self, after: str | None = None, timeout: float | None = None) -> Iterator[Result]:
        """Every result from now on, or from after the result with the ID `after`.

        It ends when none has come for `timeout` seconds. It raises `ResultsMissed` at a gap:
        start a new `follow`, then read `bindings()` to catch up.
        """
        return self._follow(after or streams.newest_result(self._store), timeout)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, event: Event) -> Receipt:
        return streams.publish(self._store, [event])[0]

    def _follow(self, cursor: str, timeout: float | None) -> Iterator[Result]:
        clock = _Countdown(timeout)
        while (batch := streams.read_results(self._store, cursor, clock.left())) or clock.left():
            for raw in batch:
                cursor = raw.id
                yield raw.parse()
                clock = _Countdown(timeout)

    def _answer_from_store(self, wanted: "_Wanted", cursor: str) -> None:
        """The results were trimmed before they were read, but the stored bindings tell as much."""
        stored = [
            key
            for key, receipts in wanted.open.items()
            if not all(streams.is_queued(self._store, r.event_id) for r in receipts)
        ]
        found = {r.binding.key: r for r in records.read_lasting(self._store, stored)}
        for key in stored:
            if key not in found:
                raise ResultsMissed(f"the result for {key} is gone, and so is the binding")
            record = found[key]
            wanted.offer(
                key, Result(ResultType.UNCHANGED, record.binding, record.answered or "0-0", cursor)
            )


class _Wanted:
    """The receipts that still wait, and the results of the others."""

    def __init__(self, receipts: Iterable[Receipt]) -> None:
        self.results: dict[Receipt, Result] = {}
        self.open: dict[str, list[Receipt]] = defaultdict(list)
        for receipt in receipts:
            self.open[receipt.key].append(receipt)

    def offer(self, key: str, result: Result) -> None:
        for receipt in self.open.pop(key):
            if stream_order(receipt.event_id) <= stream_order(result.event_id):
                self.results[receipt] = result
            else:
                self.open[key].append(receipt)


class _Countdown:
    def __init__(self, seconds: float | None) -> None:
        self._end = float("inf") if seconds is None else time.monotonic() + seconds

    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())
