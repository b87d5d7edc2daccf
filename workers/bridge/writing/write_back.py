"""From Redis to the API server: takes results, and writes them in an order that is safe."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Set
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import orjson

from moorage.api.base import Json
from moorage.api.binding import FINISHED
from moorage.api.events import ResultType
from moorage.store import backoff, streams
from moorage.store.connection import Store
from moorage.workers.bridge import objects
from moorage.workers.bridge.tracked import Tracked, Tracker
from moorage.workers.bridge.view import View
from moorage.workers.bridge.writing.verdicts import record_verdict
from moorage.workers.bridge.writing.writer import Write
from moorage.workers.leading.inbox import Inbox
from moorage.workers.leading.recorder import Recorder
from moorage.workers.leading.throttle import Throttle

log = logging.getLogger(__name__)

_WRITERS = 8
_WRITES_AHEAD = 4 * _WRITERS
_QUICK_CONFLICTS = 3
_PAUSE_SECONDS = 0.5
_TROUBLE_SECONDS = 30


class WriteBack:
    def __init__(
        self, store: Store, api: Throttle, name: str, view: View, tracker: Tracker, inbox: Inbox
    ) -> None:
        self._store = store
        self._api = api
        self._view = view
        self._tracker = tracker
        self._inbox = inbox
        self._recorder = Recorder(api, name)
        self._writers = ThreadPoolExecutor(_WRITERS)
        self._waiting: dict[str, None] = {}
        self._victims: dict[str, set[str]] = {}
        self._writes = 0
        self._refused = "", 0.0
        self._quota_changes: Counter[str] = Counter()

    def start(self) -> None:
        self._inbox.spawn(partial(self._read_results, streams.newest_result(self._store)))
        self._inbox.spawn(partial(self._recorder.run, lambda: self._writes > 0, self._inbox.closed))

    def close(self) -> None:
        self._writers.shutdown(wait=False, cancel_futures=True)

    def trouble(self) -> str:
        error, at = self._refused
        return error if time.monotonic() < at + _TROUBLE_SECONDS else ""

    def want(self, key: str, tracked: Tracked, live: Json) -> None:
        """Queue the binding, if there is anything to write to it."""
        if tracked.result or tracked.fault or self._tidying(tracked, live):
            self._waiting[key] = None

    def unwant(self, key: str) -> None:
        self._waiting.pop(key, None)

    def note_quotas(self, namespaces: Set[str]) -> None:
        self._quota_changes.update(namespaces)
        for key, tracked in self._tracker.all.items():
            if tracked.over_quota and key.partition("/")[0] in namespaces:
                tracked.base = None
                self._tracker.look_soon([key])

    def _read_results(self, cursor: str) -> None:
        while not self._inbox.closed.is_set():
            if results := streams.read_results(self._store, cursor, 1):
                cursor = results[-1].id
                self._inbox.post(partial(self._take_results, results))

    def _take_results(self, results: list[streams.RawResult]) -> None:
        for raw in results:
            tracked = self._tracker.all.get(raw.key)
            if tracked and tracked.published:
                self._take_result(raw, tracked)

    def _take_result(self, raw: streams.RawResult, tracked: Tracked) -> None:
        result = orjson.loads(raw.text)
        winner = raw.preempted_by
        if winner and result["metadata"].get("uid") == (tracked.published or {}).get("uid"):
            # Its room is given away, so this is written even if a newer event is on its way.
            tracked.result, tracked.is_victim = result, True
            self._victims.setdefault(winner, set()).add(raw.key)
        elif tracked.is_victim or not tracked.is_answered_by(raw.event_id):
            return
        elif raw.type is ResultType.DELETED or not tracked.is_subject_of(result):
            self._reclaim(raw.key, tracked)
            return
        elif raw.type is ResultType.SKIPPED:
            tracked.is_finished = bool(objects.condition(result, FINISHED))
        else:
            tracked.result = result
            tracked.has_failed = objects.scheduled(result).get("status") == "False"
        self._tracker.look_soon([raw.key])

    def _awaits_victims(self, key: str) -> bool:
        victims = (self._tracker.all.get(victim) for victim in self._victims.get(key, ()))
        if any(victim and victim.is_victim for victim in victims):
            return True
        self._victims.pop(key, None)
        return False

    def _reclaim(self, key: str, tracked: Tracked) -> None:
        """Another producer changed the stored binding, or etcd went back to an older one."""
        log.warning("Redis differs from the API server", extra={"action": "reset", "binding": key})
        assert tracked.published is not None
        # A delete under another uid goes through whatever generation is stored.
        tracked.published |= {"uid": "reclaimed"}
        self._tracker.withdraw(key, tracked)
        tracked.base = None
        self._tracker.look_in(_PAUSE_SECONDS, key)

    def start_writes(self) -> None:
        while self._waiting and self._writes < _WRITES_AHEAD:
            del self._waiting[key := next(iter(self._waiting))]
            tracked, write = self._tracker.all[key], Write(self._api, self._view.bindings[key])
            if self._awaits_victims(key):
                self._tracker.look_in(_PAUSE_SECONDS, key)
                continue
            work = self._work(tracked, write)
            tracked.writing, self._writes = True, self._writes + 1
            quotas = self._quota_changes[key.partition("/")[0]]
            done = partial(self._end_write, key, write, tracked.result, quotas)
            self._writers.submit(self._inbox.guard, partial(self._write, work, done))

    def _work(self, tracked: Tracked, write: Write) -> Callable[[], None]:
        if (result := tracked.result) is None:
            if tracked.fault:
                return partial(write.failure, tracked.fault)
            return partial(write.spec, self._tidying(tracked, write.live))
        # `moorage drain` waits to hear that a cluster has really been left.
        write.is_news = bool(objects.targets_of(write.live).keys() - objects.targets_of(result))
        return partial(write.result, result)

    def _tidying(self, tracked: Tracked, live: Json) -> Json:
        """Karmada deletes no cluster that is still a target, and no decision may drop it."""
        if not (tracked.is_finished or tracked.has_failed):
            return {}
        kept = [t for t in live["spec"]["clusters"] if not self._view.is_leaving(t["name"])]
        return {"clusters": kept or None} if kept != live["spec"]["clusters"] else {}

    def _write(self, work: Callable[[], None], done: Callable[[], None]) -> None:
        work()
        self._inbox.post(done)

    def _end_write(self, key: str, write: Write, result: Json | None, quotas: int) -> None:
        tracked = self._tracker.all[key]
        tracked.writing, self._writes = False, self._writes - 1
        self._tracker.look_soon([key])
        if not write.is_news:
            tracked.base = tracked.base and write.live
        self._view.learn(write.newer or write.live)
        # A conflict or a webhook's verdict concerns one binding, and anything else concerns all.
        if not write.error or write.error.status not in (400, 404, 409, 422):
            is_refused = write.error and "admission webhook" not in write.error.message
            self._refused = str(write.error) if is_refused else "", time.monotonic()
        if write.noteworthy:
            record_verdict(self._recorder, write.live)
        if write.is_over_quota:
            self._tracker.withdraw(key, tracked)
            tracked.over_quota = True
            if quotas != self._quota_changes[key.partition("/")[0]]:
                tracked.base = None  # The quota changed while the refusal was on its way.
        elif write.error:
            self._retry(key, tracked, write)
        else:
            tracked.failures, tracked.fault = 0, ""
            if tracked.result is result:
                # A victim's later results were passed over, so it is published again.
                tracked.base = None if tracked.is_victim else tracked.base
                tracked.result, tracked.is_victim = None, False

    def _retry(self, key: str, tracked: Tracked, write: Write) -> None:
        tracked.failures += 1
        if write.newer and tracked.failures <= _QUICK_CONFLICTS:
            return
        level = logging.WARNING if tracked.failures % 30 == 1 else logging.DEBUG
        log.log(level, "%s; trying again", write.error, extra={"action": "write", "binding": key})
        self._tracker.look_in(backoff.delay(backoff.QUICK, tracked.failures), key)
