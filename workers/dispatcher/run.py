"""The dispatcher as a process, which leads or stands by."""

import gc
import threading
from collections.abc import Mapping
from contextlib import closing
from functools import partial

from moorage.config.settings import Settings
from moorage.kube.connection import Connection
from moorage.store.connection import Store
from moorage.store.roles import STANDING_BY
from moorage.workers.dispatcher.discovery import JOBS
from moorage.workers.dispatcher.dispatch import Dispatch
from moorage.workers.leading.election import Election
from moorage.workers.monitor import Monitor

ROLE = "dispatcher"


def run_dispatcher(
    settings: Settings, hub: str, members: Mapping[str, str], stop: threading.Event
) -> None:
    """Until `stop` is set. Each server is given as `KUBECONFIG[#CONTEXT]`."""
    gc.set_threshold(100_000, 10, 10)  # Every job is kept as plain dicts.
    connections = {name: Connection(source) for name, source in members.items()}
    with closing(Connection(hub)) as connection, closing(Store(settings)) as store:
        election = Election(store, ROLE, stop)
        with Monitor(settings, hindered=lambda: election.hindrance) as monitor:
            monitor.report_as(ROLE, election.why_idle)
            for name in members:
                monitor.report_as(f"{ROLE}/{name}", partial(_why_idle_in, name, election))
            election.run(
                partial(connection.request, "GET", JOBS, query={"limit": 1}, timeout=5),
                lambda term: Dispatch(store, term, connection, connections),
            )


def _why_idle_in(member: str, election: Election) -> str:
    if not isinstance(work := election.work, Dispatch):
        return STANDING_BY
    return work.view.hindrance(work.view.members[member])
