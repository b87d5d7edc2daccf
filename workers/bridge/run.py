"""Deciding when a bridge may write."""

import gc
import threading
from contextlib import closing
from functools import partial

from moorage.config.settings import Settings
from moorage.kube.connection import Connection, KubeError
from moorage.store.connection import Store
from moorage.workers.bridge import objects
from moorage.workers.bridge.lease import SchedulerLease
from moorage.workers.bridge.options import BridgeOptions
from moorage.workers.bridge.relay import Relay
from moorage.workers.leading.election import Election, StandAside, Term
from moorage.workers.leading.inbox import Inbox
from moorage.workers.monitor import Monitor

_LEASE_SECONDS = 1


def run_bridge(settings: Settings, options: BridgeOptions, stop: threading.Event) -> None:
    """Schedule Karmada's bindings until `stop` is set."""
    # Every binding is kept as plain dicts, which the collector would otherwise go over and over.
    gc.set_threshold(100_000, 10, 10)
    with closing(Connection(options.karmada)) as connection, closing(Store(settings)) as store:
        bridge = _Bridge(store, connection, options)
        election = Election(store, f"bridge:{options.scheduler_name}", stop)
        with Monitor(settings, hindered=lambda: election.hindrance) as monitor:
            monitor.report_as(f"bridge/{options.scheduler_name}", election.why_idle)
            election.run(bridge.check, bridge.begin)


class _Bridge:
    def __init__(self, store: Store, connection: Connection, options: BridgeOptions) -> None:
        self._store, self._connection, self._options = store, connection, options
        self._lease = SchedulerLease(connection, options.lease) if options.lease else None

    def check(self) -> None:
        """A bridge that cannot reach Karmada must not take the lead from one that can."""
        self._connection.request("GET", objects.CLUSTERS, query={"limit": 1}, timeout=5)
        self._check_lease()

    def begin(self, term: Term) -> Relay:
        term.inbox.spawn(partial(self._watch_lease, term.inbox))
        return Relay(self._store, term.leadership, self._connection, self._options, term.inbox)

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
            raise StandAside(
                f"karmada-scheduler holds the Lease {self._options.lease}, and the two would "
                "fight. Stop it, or use --shadow or another --scheduler-name"
            )
