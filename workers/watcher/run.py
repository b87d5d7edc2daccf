"""Keeps live members in Redis: those that are named, and those that Karmada lists."""

import logging
import threading
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from urllib.parse import quote

from moorage.api.cluster import CLUSTER_API_VERSION
from moorage.config.settings import Settings
from moorage.kube.connection import Connection
from moorage.kube.watching import Signal, follow
from moorage.store.connection import Store
from moorage.store.roles import STANDING_BY
from moorage.workers.monitor import Monitor
from moorage.workers.watcher.member import MemberWatcher, start_thread

log = logging.getLogger(__name__)

_CLUSTERS = f"/apis/{CLUSTER_API_VERSION}/clusters"


def run_watchers(
    settings: Settings, members: Mapping[str, str], stop: threading.Event, karmada: str = ""
) -> None:
    """Watch until `stop` is set. Members and Karmada are given as `KUBECONFIG[#CONTEXT]`."""
    connections = {name: Connection(source) for name, source in members.items()}
    listing = Connection(karmada) if karmada else None
    watchers: dict[str, MemberWatcher] = {}
    monitor = Monitor(settings, hindered=partial(_hindrance, watchers))
    with closing(Store(settings)) as store, monitor:
        monitor.report_as("watcher", partial(_why_idle, watchers))
        watchers |= {name: MemberWatcher(store, name, each) for name, each in connections.items()}
        try:
            if listing:
                start_thread(partial(_close_on, stop, listing))
                _follow_karmada(store, listing, watchers, stop)
            stop.wait()
        finally:
            for watcher in watchers.values():
                watcher.stop()
            for watcher in watchers.values():
                watcher.join()


def _hindrance(watchers: dict[str, MemberWatcher]) -> str:
    """One member that is down must not fail the probe, and so hold up a rollout."""
    is_useful = any(watcher.is_in_touch() for watcher in list(watchers.values()))
    return "" if is_useful else "no member is heard from"


def _why_idle(watchers: dict[str, MemberWatcher]) -> str:
    is_reporting = any(watcher.is_reporting() for watcher in list(watchers.values()))
    return "" if is_reporting else _hindrance(watchers) or STANDING_BY


def _close_on(stop: threading.Event, connection: Connection) -> None:
    stop.wait()
    connection.close()


def _follow_karmada(
    store: Store, karmada: Connection, watchers: dict[str, MemberWatcher], stop: threading.Event
) -> None:
    """A member that has a kubeconfig of its own is not watched through the proxy as well."""
    named = set(watchers)
    for event in follow(karmada, _CLUSTERS, stop):
        name = event.object.get("metadata", {}).get("name")
        if name in named:
            continue
        if event.signal is Signal.CHANGED and name not in watchers:
            proxy = karmada.beneath(f"{_CLUSTERS}/{quote(name)}/proxy")
            watchers[name] = MemberWatcher(store, name, proxy)
        elif event.signal is Signal.DELETED and name in watchers:
            log.info("has left Karmada", extra={"action": "watch", "member": name})
            watchers.pop(name).forget()
