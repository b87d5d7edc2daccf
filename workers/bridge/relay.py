"""Keeps Redis in step with the API server, and writes the results back.

The API server is the record. Whatever someone else changes there is published whole, and a
result for an earlier state is dropped. So starting afresh repairs any loss on either side.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import orjson

from moorage.api.base import Json
from moorage.api.errors import InvalidInput
from moorage.api.events import Event, ResultType
from moorage.kube.connection import Connection
from moorage.store import backoff, streams
from moorage.store.connection import Store
from moorage.store.leadership import Leadership
from moorage.store.members import fleet
from moorage.workers.bridge import leftovers, objects
from moorage.workers.bridge.companions import Context
from moorage.workers.bridge.inbox import Inbox
from moorage.workers.bridge.options import BridgeOptions
from moorage.workers.bridge.outbox import Outbox
from moorage.workers.bridge.policies import Name
from moorage.workers.bridge.stuck import move_stuck_replicas
from moorage.workers.bridge.tracked import Tracked
from moorage.workers.bridge.view import Changes, View
from moorage.workers.bridge.writing.recorder import Recorder
from moorage.workers.bridge.writing.throttle import Throttle
from moorage.workers.bridge.writing.writer import Write

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_LAG_SECONDS = 0.5
_WRITERS = 8
_WRITES_AHEAD = 4 * _WRITERS
_QUICK_CONFLICTS = 3


class Relay:
    """One spell as the leader. `run` ends when the inbox is closed, or by raising."""

    def __init__(
        self,
        store: Store,
        leadership: Leadership,
        connection: Connection,
        options: BridgeOptions,
        inbox: Inbox,
    ) -> None:
        self._store = store
        self._leadership = leadership
        self._options = options
        self._inbox = inbox
        self._view = View(connection, options.scheduler_name, inbox)
        self._outbox = Outbox(store, leadership)
        self._api = Throttle(connection, store.settings.kube_api_qps, inbox.closed)
        self._recorder = Recorder(self._api, options.scheduler_name)
        self._writers = ThreadPoolExecutor(_WRITERS)
        self._tracked: dict[str, Tracked] = {}
        self._due: dict[str, None] = {}
        self._later: dict[str, float] = {}
        self._to_write: dict[str, None] = {}
        self._writes = 0
        self._quota_changes: Counter[str] = Counter()

    def run(self) -> None:
        try:
            self._view.follow_quotas()
            while not (self._view.is_complete or self._inbox.closed.is_set()):
                self._view.advance(_TICK_SECONDS)
            if not self._inbox.closed.is_set():
                self._begin()
            while not self._inbox.closed.is_set():
                self._look_at_due()
                self._publish()
                self._start_writes()
                self._note(self._view.advance(_TICK_SECONDS))
        finally:
            self._inbox.closed.set()
            self._writers.shutdown(wait=False, cancel_futures=True)

    def _begin(self) -> None:
        store, view, name = self._store, self._view, self._options.scheduler_name
        self._inbox.spawn(partial(self._read_results, streams.newest_result(store)))
        self._inbox.spawn(partial(self._recorder.run, lambda: self._writes > 0, self._inbox.closed))
        if seconds := self._options.stuck_seconds:
            stop = self._inbox.closed
            self._inbox.spawn(partial(move_stuck_replicas, store, view.bindings, seconds, stop))
        fleet.admit_listed_only(store, self._leadership)
        clusters = {*view.clusters, *fleet.listed_clusters(store)}
        policies = {*view.policies.objects, *leftovers.stored_policies(store, view.policies)}
        self._note(Changes(clusters=clusters, policies=policies))
        for key, metadata in leftovers.vanished(store, view.bindings, name):
            self._outbox.delete_binding(key, metadata)
        results = dict(leftovers.last_results(store, view.bindings))
        for key in leftovers.in_serving_order(view.bindings):
            # Their workloads and policies were listed after them, so there is no lag to wait for.
            self._tracked[key] = Tracked(result=results.get(key), waiting_since=-_LAG_SECONDS)
            self._due[key] = None
        counts = {"clusters": len(view.clusters), "bindings": len(view.bindings)}
        log.info("listed Karmada's objects", extra={"action": "list", **counts})

    # From the API server to Redis

    def _note(self, changes: Changes) -> None:
        for name in sorted(changes.clusters):
            self._outbox.put_in_fleet(Name("Cluster", "", name), self._view.clusters.get(name))
        for policy in changes.policies:
            self._outbox.put_in_fleet(policy, self._view.policies.objects.get(policy))
        self._look_soon(key for key, _, _ in changes.bindings)
        self._look_soon(changes.contexts)
        if changes.quotas:
            self._quota_changes.update(changes.quotas)
            for key, tracked in self._tracked.items():
                if tracked.over_quota and key.partition("/")[0] in changes.quotas:
                    tracked.base, self._due[key] = None, None

    def _look_soon(self, keys: Iterable[str]) -> None:
        self._due.update(dict.fromkeys(keys))

    def _look_at_due(self) -> None:
        now = time.monotonic()
        for key in [key for key, when in self._later.items() if when <= now]:
            del self._later[key]
            self._due[key] = None
        due, self._due = self._due, {}
        for key in due:
            self._look_at(key)

    def _look_at(self, key: str) -> None:
        tracked, live = self._tracked.setdefault(key, Tracked()), self._view.bindings.get(key)
        if tracked.writing:
            return  # It is looked at again when the write ends.
        self._to_write.pop(key, None)
        if live is None:
            self._withdraw(key, self._tracked.pop(key))
        elif self._awaits_companions(tracked, live):
            self._later[key] = time.monotonic() + _TICK_SECONDS
        else:
            if not tracked.is_current(live, context := self._view.companions.context(live)):
                self._offer(key, tracked, live, context)
            if (tracked.result or tracked.fault) and key not in self._later:
                self._to_write[key] = None

    def _awaits_companions(self, tracked: Tracked, live: Json) -> bool:
        companions = self._view.companions
        if companions.are_listed_for(live) and not companions.may_lag(live):
            tracked.waiting_since = None
            return False
        tracked.waiting_since = tracked.waiting_since or time.monotonic()
        waited = time.monotonic() - tracked.waiting_since
        return waited < _LAG_SECONDS or not companions.are_listed_for(live)

    def _offer(self, key: str, tracked: Tracked, live: Json, context: Context) -> None:
        whole = tracked.with_unwritten_status(live)
        self._tracked[key] = fresh = Tracked(live, context, tracked.published)
        tracked.result, tracked.fault = None, ""
        self._later.pop(key, None)
        try:
            binding = objects.to_binding(whole, context.annotations, self._options)
        except InvalidInput as error:
            log.warning("cannot read %s", error, extra={"action": "unreadable", "binding": key})
            self._withdraw(key, fresh)
            fresh.fault, self._due[key] = str(error), None
            return
        fresh.published = objects.only(live["metadata"], "name", "namespace", "uid", "generation")
        self._outbox.put_binding(key, Event(binding, context.workload))

    def _withdraw(self, key: str, tracked: Tracked) -> None:
        """Take the binding out of Redis, which frees its holds."""
        if tracked.published:
            self._outbox.delete_binding(key, tracked.published)
        tracked.published = tracked.event_id = tracked.result = None

    def _publish(self) -> None:
        for receipt in self._outbox.flush():
            if (tracked := self._tracked.get(receipt.key)) and tracked.published:
                tracked.event_id = receipt.event_id

    # From Redis to the API server

    def _read_results(self, cursor: str) -> None:
        while not self._inbox.closed.is_set():
            if results := streams.read_results(self._store, cursor, 1):
                cursor = results[-1].id
                self._inbox.post(partial(self._take_results, results))

    def _take_results(self, results: list[streams.RawResult]) -> None:
        for raw in results:
            tracked = self._tracked.get(raw.key)
            if not (tracked and tracked.published and tracked.is_answered_by(raw.event_id)):
                continue
            result = orjson.loads(raw.text)
            if raw.type is ResultType.DELETED or not _is_about(result, tracked):
                self._reclaim(raw.key, tracked)
            elif raw.type is not ResultType.SKIPPED:
                tracked.result, self._due[raw.key] = result, None

    def _reclaim(self, key: str, tracked: Tracked) -> None:
        """Another producer changed the stored binding, or etcd went back to an older one."""
        log.warning("Redis differs from the API server", extra={"action": "reset", "binding": key})
        assert tracked.published is not None
        # A delete under another uid goes through whatever generation is stored.
        tracked.published |= {"uid": "reclaimed"}
        self._withdraw(key, tracked)
        tracked.base, self._later[key] = None, time.monotonic() + _LAG_SECONDS

    def _start_writes(self) -> None:
        while self._to_write and self._writes < _WRITES_AHEAD:
            del self._to_write[key := next(iter(self._to_write))]
            tracked = self._tracked[key]
            tracked.writing, self._writes = True, self._writes + 1
            write = Write(self._api, self._view.bindings[key])
            quotas = self._quota_changes[key.partition("/")[0]]
            done = partial(self._end_write, key, write, tracked.result, quotas)
            work = partial(self._write, write, tracked.result, tracked.fault, done)
            self._writers.submit(self._inbox.guard, work)

    def _write(self, write: Write, result: Json | None, fault: str, done: partial[None]) -> None:
        if result:
            write.result(result)
        else:
            write.failure(fault)
        self._inbox.post(done)

    def _end_write(self, key: str, write: Write, result: Json | None, quotas: int) -> None:
        tracked = self._tracked[key]
        tracked.writing, self._writes, self._due[key] = False, self._writes - 1, None
        tracked.base = tracked.base and write.live
        self._view.learn(write.newer or write.live)
        if write.noteworthy:
            self._recorder.record(write.live)
        if write.is_over_quota:
            self._withdraw(key, tracked)
            tracked.over_quota = True
            if quotas != self._quota_changes[key.partition("/")[0]]:
                tracked.base = None  # The quota changed while the refusal was on its way.
        elif write.error:
            self._retry(key, tracked, write)
        else:
            tracked.failures, tracked.fault = 0, ""
            tracked.result = None if tracked.result is result else tracked.result

    def _retry(self, key: str, tracked: Tracked, write: Write) -> None:
        tracked.failures += 1
        if write.newer and tracked.failures <= _QUICK_CONFLICTS:
            return
        level = logging.WARNING if tracked.failures % 30 == 1 else logging.DEBUG
        log.log(level, "%s; trying again", write.error, extra={"action": "write", "binding": key})
        self._later[key] = time.monotonic() + backoff.delay(backoff.QUICK, tracked.failures)


def _is_about(result: Json, tracked: Tracked) -> bool:
    published = tracked.published or {}
    return objects.only(result["metadata"], *published) == published
