"""Keeps live members in Redis.

Each member has threads of its own: one per kind fills a `Mirror`, one holds the lead, and one
reports. A watcher leads, and reports, only while it hears from the member's API server. So a
standby takes over from one that is cut off, and a member that nobody hears goes stale.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial

from moorage.api.errors import Unavailable
from moorage.config.settings import Settings
from moorage.kube.connection import Connection
from moorage.kube.watching import follow
from moorage.store.connection import Fenced, Store
from moorage.store.leadership import Leadership
from moorage.store.members.reports import OutOfStep, Reporter
from moorage.workers.watcher.mirror import Mirror

log = logging.getLogger(__name__)

PATHS = {
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/pods",
    "ResourceQuota": "/api/v1/resourcequotas",
    "LimitRange": "/api/v1/limitranges",
    "Namespace": "/api/v1/namespaces",
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
    "RuntimeClass": "/apis/node.k8s.io/v1/runtimeclasses",
}

_TICK_SECONDS = 0.5
_BATCH_SECONDS = 0.05
_RESTART_SECONDS = 5
# Comparing everything now and then undoes any other writer, such as a snapshot of this member.
_COMPARE_SECONDS = 30
# A period and its slack are no longer than a lead lasts, so a standby that takes over from a
# dead watcher has heard from the member since that one last wrote.
_MAX_PERIOD_SECONDS = 4
_SLACK_SECONDS = 2


def run_watchers(settings: Settings, members: Mapping[str, str], stop: threading.Event) -> None:
    """Watch members, given as names and `KUBECONFIG[#CONTEXT]`, until `stop` is set."""
    connections = {name: Connection(source) for name, source in members.items()}
    with closing(Store(settings)) as store:
        threads = [_start(partial(_supervise, store, *item, stop)) for item in connections.items()]
        for thread in threads:
            thread.join()


def _supervise(store: Store, name: str, connection: Connection, stop: threading.Event) -> None:
    while not stop.is_set():
        _Watch(store, name, connection).run(stop)
        stop.wait(_RESTART_SECONDS)


def _start(job: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread


class _Watch:
    """One member, from its first list until it is stopped or meets an unforeseen error."""

    def __init__(self, store: Store, name: str, connection: Connection) -> None:
        self._name = name
        self._connection = connection
        self._period = int(min(max(store.settings.stale_seconds / 4, 1), _MAX_PERIOD_SECONDS))
        self._mirror = Mirror(name)
        self._leadership = Leadership(store, f"watcher:{name}")
        self._reporter = Reporter(store, name, self._leadership)
        self._over = threading.Event()
        self._leading = False
        self._compare_at = 0.0
        self._state = ""

    def run(self, stop: threading.Event) -> None:
        for kind in PATHS:
            _start(partial(self._guard, partial(self._follow, kind)))
        writers = [_start(partial(self._guard, job)) for job in (self._lead, self._report)]
        while not (stop.wait(0.1) or self._over.is_set()):
            pass
        self._over.set()
        self._mirror.changed.set()
        # The followers are not waited for: one may be stuck in a plugin or a slow list.
        self._connection.close()
        for writer in writers:
            writer.join()
        with suppress(Unavailable):
            self._leadership.release()

    def _guard(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception:
            log.exception("starting over", extra={"action": "crash", "member": self._name})
            self._over.set()

    def _follow(self, kind: str) -> None:
        events = follow(self._connection, PATHS[kind], self._over, period=self._period)
        for event in events:
            self._mirror.take(kind, event)

    def _is_in_touch(self) -> bool:
        return self._mirror.silence() < self._period + _SLACK_SECONDS

    def _lead(self) -> None:
        """A thread of its own, since the first report of a large member can outlast the lead."""
        while not self._over.wait(_TICK_SECONDS):
            try:
                if self._is_in_touch():
                    self._leading = self._leadership.acquire()
                    self._note("leading" if self._leading else "standing by")
                else:
                    self._leading = False
                    self._leadership.release()
                    self._note("waiting for the API server")
            except Unavailable as error:
                self._leading = False
                self._note("waiting for Redis", error)

    def _report(self) -> None:
        while not self._over.wait(_BATCH_SECONDS):
            changes = self._mirror.changes()
            if not (self._leading and self._is_in_touch() and self._send(changes)):
                self._compare_at = 0
                self._over.wait(_TICK_SECONDS / 2)
            else:
                self._mirror.changed.wait(_TICK_SECONDS)

    def _send(self, changes: Mapping[str, bytes | None]) -> bool:
        try:
            if time.monotonic() < self._compare_at:
                self._reporter.change(changes)
            else:
                self._reporter.replace(self._mirror.facts())
                self._compare_at = time.monotonic() + _COMPARE_SECONDS
        except (Fenced, OutOfStep):
            return False
        except Unavailable as error:
            log.warning("%s", error, extra={"action": "report", "member": self._name})
            self._over.wait(1)
            return False
        return True

    def _note(self, state: str, error: Exception | None = None) -> None:
        if state != self._state:
            self._state = state
            level, text = (logging.WARNING, f"{state}: {error}") if error else (logging.INFO, state)
            log.log(level, "%s", text, extra={"action": "watch", "member": self._name})
