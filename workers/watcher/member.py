"""Keeps one live member in Redis.

One thread per kind fills a `Mirror`, one probes the API server, one holds the lead, and one
reports. A watcher leads, and reports, only while it hears from the member. So a standby takes over
from one that is cut off, and a member that nobody hears goes stale.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus

from moorage.api.errors import Unavailable
from moorage.api.member import KINDS
from moorage.estimate.facts import encode
from moorage.estimate.rules.prerequisites import APIS
from moorage.kube.connection import Connection, KubeError
from moorage.kube.optional import until_refused
from moorage.kube.watching import follow
from moorage.store.connection import Fenced, Store
from moorage.store.leadership import LEAD_SECONDS, Leadership
from moorage.store.members.reports import OutOfStep, Reporter
from moorage.workers.watcher.endings import Endings
from moorage.workers.watcher.mirror import TIMELY, Mirror
from moorage.workers.watcher.stranded import StrandedJobs

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_BATCH_SECONDS = 0.05
_RESTART_SECONDS = 5
# Comparing everything now and then undoes any other writer, such as a snapshot of this member.
_COMPARE_SECONDS = 30
_MAX_PERIOD_SECONDS, _LONG_PERIOD_SECONDS = 20, 300
_SLACK_SECONDS = 2
# Through Karmada's proxy each request costs a handshake.
_PROBE_SECONDS, _PROXIED_PROBE_SECONDS = 5, 10
_ASK_AGAIN_SECONDS = 60


def start_thread(job: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread


class MemberWatcher:
    """Starts at once, and starts over after any unforeseen error."""

    def __init__(self, store: Store, name: str, connection: Connection) -> None:
        self._stop = threading.Event()
        self._is_gone = False
        self._watch: _Watch | None = None
        self._thread = start_thread(partial(self._run, store, name, connection))

    def is_in_touch(self) -> bool:
        return self._watch is not None and self._watch.is_in_touch()

    def is_reporting(self) -> bool:
        return self._watch is not None and self._watch.may_report()

    def stop(self) -> None:
        self._stop.set()

    def join(self) -> None:
        self._thread.join()

    def forget(self) -> None:
        """Stop, and take the member's nodes and pods out of Redis."""
        self._is_gone = True
        self.stop()
        self.join()

    def _run(self, store: Store, name: str, connection: Connection) -> None:
        while not self._stop.is_set():
            watch = self._watch = _Watch(store, name, connection)
            watch.run(self._stop)
            with suppress(Unavailable, Fenced):
                watch.leave(self._is_gone)
            self._stop.wait(_RESTART_SECONDS)


class _Watch:
    """One member, from its first list until it is stopped or meets an unforeseen error."""

    def __init__(self, store: Store, name: str, connection: Connection) -> None:
        self._store = store
        self._name = name
        self._connection = connection
        self._unhurried = connection.beneath(connection.prefix)
        stale = store.settings.stale_seconds
        self._period = max(int(min(stale / 3, _MAX_PERIOD_SECONDS)), 1)
        self._mirror = Mirror(name)
        self._endings = Endings(name)
        self._stranded = StrandedJobs(store)
        self._leadership = Leadership(store, f"watcher:{name}")
        self._reporter = Reporter(store, name, self._leadership)
        self._over = threading.Event()
        self._reached = threading.Event()
        self._trouble: KubeError | None = None
        self._leading_since: float | None = None
        self._served: list[str] = []
        self._compare_at = self._discover_at = 0.0
        self._state = "", False

    def run(self, stop: threading.Event) -> None:
        start_thread(partial(self._guard, self._probe))
        for name, kind in KINDS.items():
            job = self._follow_optional if kind.feature else self._follow
            start_thread(partial(self._guard, partial(job, name)))
        writers = [start_thread(partial(self._guard, job)) for job in (self._lead, self._report)]
        while not (stop.wait(0.1) or self._over.is_set()):
            pass
        self._over.set()
        self._reached.set()
        self._mirror.changed.set()
        # The followers are not waited for: one may be stuck in a plugin or a slow list.
        self._connection.close()
        self._unhurried.close()
        for writer in writers:
            writer.join()

    def leave(self, is_gone: bool) -> None:
        if is_gone and self._leadership.acquire():
            self._reporter.forget()
        self._leadership.release()

    def _guard(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception:
            log.exception("starting over", extra={"action": "crash", "member": self._name})
            self._over.set()

    def _probe(self) -> None:
        """A list takes etcd's word. Watches go on from the API server's cache without it."""
        usual = _PROXIED_PROBE_SECONDS if self._connection.prefix else _PROBE_SECONDS
        path, pause = KINDS["Namespace"].path, min(self._period, usual)
        while not self._over.is_set():
            try:
                self._connection.request("GET", path, query={"limit": 1}, timeout=pause + 2)
                self._trouble = None
                self._discover()
                self._reached.set()
            except KubeError as error:
                self._trouble = error
                if error.status is None:  # The watches would be slow to notice a dead line.
                    self._connection.close()
                    self._unhurried.close()
            self._over.wait(min(pause, 2) if self._trouble else pause)

    def _discover(self) -> None:
        """Which APIs the member serves. Redis hears of it when everything is next compared."""
        if time.monotonic() >= self._discover_at:
            self._discover_at = time.monotonic() + _ASK_AGAIN_SECONDS
            with suppress(KubeError):
                groups = self._connection.request("GET", "/apis", timeout=10)["groups"]
                versions = (each["groupVersion"] for group in groups for each in group["versions"])
                self._served = sorted(["v1", *versions])
                release = self._connection.request("GET", "/version", timeout=10)["gitVersion"]
                self._mirror.set_release(release)

    def _follow(self, kind: str) -> None:
        self._reached.wait()
        connection, period = self._unhurried, _LONG_PERIOD_SECONDS
        if kind in TIMELY:
            connection, period = self._connection, self._period
        for event in follow(connection, KINDS[kind].path, self._over, period=period):
            if kind in TIMELY and event.error and event.error.status is None:
                self._unhurried.close()  # Those watches would be slow to notice a dead line.
            self._mirror.take(kind, event)
            if kind == "Pod":
                self._endings.take(event)

    def _follow_optional(self, kind: str) -> None:
        self._reached.wait()
        known, period = KINDS[kind], _LONG_PERIOD_SECONDS
        while not self._over.is_set():
            # Until the member's APIs are known, its newest version is tried.
            paths = [p for p in known.paths if p.split("/")[-2] in self._versions(known.group)]
            for path in paths if self._served and not known.is_common else [known.path]:
                try:
                    events = follow(self._unhurried, path, self._over, period=period, quiet=True)
                    with closing(events):
                        for event in until_refused(events):
                            self._mirror.take(kind, event)
                except KubeError as refusal:
                    if known.is_common or refusal.status != HTTPStatus.NOT_FOUND:
                        extra = {"action": "lack", "member": self._name}
                        log.warning("going on without %s: %s", kind, refusal, extra=extra)
            self._mirror.lack(kind)
            self._over.wait(_ASK_AGAIN_SECONDS)

    def _versions(self, group: str) -> list[str]:
        return [api.partition("/")[2] for api in self._served if api.startswith(f"{group}/")]

    def is_in_touch(self) -> bool:
        slack = max(_SLACK_SECONDS, self._period / 2)
        return not self._trouble and self._mirror.silence() < self._period + slack

    def may_report(self) -> bool:
        """One that takes over must have heard from the member since the last leader wrote."""
        since = self._leading_since
        if since is None or not self.is_in_touch():
            return False
        return time.monotonic() - self._mirror.silence() > since - LEAD_SECONDS

    def _lead(self) -> None:
        """A thread of its own, since the first report of a large member can outlast the lead."""
        while not self._over.wait(_TICK_SECONDS):
            try:
                if not self.is_in_touch():
                    self._leading_since = None
                    self._leadership.release()
                    self._note("waiting for the API server", self._trouble)
                elif self._leadership.acquire():
                    self._leading_since = self._leading_since or time.monotonic()
                    self._note("leading")
                else:
                    self._leading_since = None
                    self._note("standing by")
            except Unavailable as error:
                self._leading_since = None
                self._note("waiting for Redis", error)

    def _report(self) -> None:
        while not self._over.wait(_BATCH_SECONDS):
            changes = self._mirror.changes()
            if not (self.may_report() and self._send(changes)):
                self._compare_at = 0
                self._over.wait(_TICK_SECONDS / 2)
            else:
                self._mirror.changed.wait(_TICK_SECONDS)

    def _send(self, changes: Mapping[str, bytes | None]) -> bool:
        try:
            if time.monotonic() < self._compare_at:
                self._reporter.change(changes)
            else:
                apis = {APIS: encode(self._served)} if self._served else {}
                self._reporter.replace(self._mirror.facts() | apis)
                self._compare_at = time.monotonic() + _COMPARE_SECONDS
            self._endings.publish(self._store)
            if member := self._reporter.member:
                self._stranded.report(member)
        except (Fenced, OutOfStep):
            return False
        except Unavailable as error:
            log.warning("%s", error, extra={"action": "report", "member": self._name})
            self._over.wait(1)
            return False
        return True

    def _note(self, state: str, error: Exception | None = None) -> None:
        if (state, bool(error)) != self._state:
            self._state = state, bool(error)
            level, text = (logging.WARNING, f"{state}: {error}") if error else (logging.INFO, state)
            log.log(level, "%s", text, extra={"action": "watch", "member": self._name})
