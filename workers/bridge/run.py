"""Deciding when a bridge may write, and starting it afresh after any trouble."""

import gc
import logging
import threading
import time
from contextlib import closing, suppress

from moorage.api.errors import MoorageError, Unavailable
from moorage.config.settings import Settings
from moorage.kube.connection import Connection, KubeError
from moorage.store.checks import check_redis, run_of
from moorage.store.connection import Fenced, Store
from moorage.store.leadership import Leadership
from moorage.store.roles import STANDING_BY
from moorage.workers.bridge import objects
from moorage.workers.bridge.inbox import Inbox
from moorage.workers.bridge.lease import SchedulerLease
from moorage.workers.bridge.options import BridgeOptions
from moorage.workers.bridge.relay import Relay
from moorage.workers.monitor import Monitor

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_LEASE_SECONDS = 1


class _Yield(MoorageError):
    """karmada-scheduler is running."""


def run_bridge(settings: Settings, options: BridgeOptions, stop: threading.Event) -> None:
    """Schedule Karmada's bindings until `stop` is set."""
    # Every binding is kept as plain dicts, which the collector would otherwise go over and over.
    gc.set_threshold(100_000, 10, 10)
    with closing(Connection(options.karmada)) as connection, closing(Store(settings)) as store:
        bridge = _Bridge(store, connection, options, stop)
        with Monitor(settings, hindered=lambda: bridge.hindrance) as monitor:
            monitor.report_as(f"bridge/{options.scheduler_name}", bridge.why_idle)
            bridge.run()


class _Bridge:
    def __init__(
        self, store: Store, connection: Connection, options: BridgeOptions, stop: threading.Event
    ) -> None:
        self._store = store
        self._connection = connection
        self._options = options
        self._stop = stop
        self._lease = SchedulerLease(connection, options.lease) if options.lease else None
        self._state = ""
        self.hindrance = "starting"
        """Why it could not lead if its turn came."""

        self._relay: Relay | None = None

    def why_idle(self) -> str:
        if self._relay:
            return self._relay.trouble()
        return self._state.removeprefix("not writing: ") or "starting"

    def run(self) -> None:
        with suppress(Unavailable):
            for warning in check_redis(self._store):
                log.warning("%s", warning, extra={"action": "check"})
        while not self._stop.is_set():
            pause = _TICK_SECONDS
            try:
                self._lead_if_free()
            except Fenced:
                self._note("lost the lead, to another bridge or an emptied Redis", logging.WARNING)
            except MoorageError as error:
                self._note(f"not writing: {error}", logging.WARNING)
                self.hindrance = "" if isinstance(error, _Yield) else str(error)
                # Longer than a standby's pause, so that one gets its turn.
                pause = max(2 * pause, error.retry_after if isinstance(error, KubeError) else 0)
            except Exception:
                log.exception("starting over", extra={"action": "crash"})
                pause, self.hindrance = 5, "starting over after an error"
            self._stop.wait(min(pause, 60))

    def _lead_if_free(self) -> None:
        # A bridge that cannot reach Karmada must not take the lead from one that can.
        self._connection.request("GET", objects.CLUSTERS, query={"limit": 1}, timeout=5)
        self._check_lease()
        self.hindrance = ""
        leadership = Leadership(self._store, f"bridge:{self._options.scheduler_name}")
        if not leadership.acquire():
            self._note(STANDING_BY)
            return
        self._note("leading")
        inbox = Inbox()
        try:
            run = run_of(self._store)
            inbox.spawn(lambda: self._keep_lead(leadership, run, inbox))
            inbox.spawn(lambda: self._watch_lease(inbox))
            self._relay = Relay(self._store, leadership, self._connection, self._options, inbox)
            self._relay.run()
        finally:
            self._relay = None
            inbox.closed.set()
            self._connection.close()
            with suppress(Unavailable):
                leadership.release()

    def _keep_lead(self, leadership: Leadership, run: str, inbox: Inbox) -> None:
        renewed = time.monotonic()
        while not inbox.closed.wait(0.1):
            if self._stop.is_set():
                inbox.closed.set()
            elif time.monotonic() - renewed > _TICK_SECONDS:
                renewed = time.monotonic()
                leadership.renew()
                if run_of(self._store) != run:
                    raise Unavailable("Redis has restarted")

    def _watch_lease(self, inbox: Inbox) -> None:
        while not inbox.closed.wait(_LEASE_SECONDS):
            try:
                self._check_lease()
            except KubeError as error:
                # During an outage karmada-scheduler cannot write either.
                if error.status in (401, 403):
                    raise

    def _check_lease(self) -> None:
        if self._lease and self._lease.is_running():
            raise _Yield(
                f"karmada-scheduler holds the Lease {self._options.lease}, and the two would "
                "fight. Stop it, or use --shadow or another --scheduler-name"
            )

    def _note(self, state: str, level: int = logging.INFO) -> None:
        if state != self._state:
            self._state = state
            log.log(level, "%s", state, extra={"action": "bridge"})
