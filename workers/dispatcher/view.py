"""What the hub, the members and Redis say, kept current by watches."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial

import orjson

from moorage.api.base import Json
from moorage.api.binding import DISPATCHED
from moorage.api.errors import InvalidInput
from moorage.api.member import PriorityClass
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.kube.connection import Connection, KubeError
from moorage.schedule.record import Record
from moorage.store import streams
from moorage.store.bindings.records import all_records, read_lasting
from moorage.store.connection import Store
from moorage.store.members.fleet import FleetCache, removed_clusters
from moorage.workers.dispatcher.discovery import BUDGETS, CLASSES, JOBS, collections_of
from moorage.workers.dispatcher.marks import HUB_UID, Name, is_for_dispatch
from moorage.workers.dispatcher.servers import Server
from moorage.workers.leading.election import Term
from moorage.workers.leading.outbox import Outbox

log = logging.getLogger(__name__)

_DISCOVER_SECONDS, _FLEET_SECONDS = 30, 1


class View:
    def __init__(
        self,
        store: Store,
        term: Term,
        hub: Connection,
        members: Mapping[str, Connection],
        outbox: Outbox,
    ) -> None:
        self._store, self._inbox, self._outbox = store, term.inbox, outbox
        self.changed: set[Name] = set()
        self.answered: dict[str, str] = {}
        """The bindings with new results, each with the newest event that one covers."""
        self.has_all_changed = False
        rate = store.settings.kube_api_qps
        self.hub = Server(hub, term, rate, self._note_in_the_hub, _is_kept)
        self.members = {
            n: Server(each, term, rate, self.changed.add) for n, each in members.items()
        }
        self.classes: Mapping[str, PriorityClass] = {}
        self.records: dict[str, Record] = {}
        """Those of the dispatcher's."""
        self.in_the_fleet: set[str] = set()
        self.removed: set[str] = set()

    def start(self) -> None:
        self._follow([CLASSES, JOBS, *collections_of(self.hub.connection, ())])
        cursor = streams.newest_result(self._store)
        self._take_records({}, all_records(self._store))
        fleet = FleetCache(self._store)
        self._take_fleet(set(fleet.read().clusters), removed_clusters(self._store))
        self._inbox.spawn(partial(self._follow_results, cursor))
        self._inbox.spawn(partial(self._follow_the_fleet, fleet))
        self._inbox.spawn(self._discover)

    def close(self) -> None:
        for server in self.hub, *self.members.values():
            server.close()

    def hindrance(self, server: Server) -> str:
        """Why it does not know what the server has. A member need not serve every kind."""
        for collection, (_, error) in list(server.unlisted.items()):
            if server is self.hub or collection == JOBS:
                return str(error or "it is listing jobs")
        return ""

    def out_of_reach(self, member: str, name: Name, seconds: float) -> str:
        """Why a job cannot be sent there, if that has lasted so long or will not pass."""
        server = self.members.get(member)
        since, error = server.unlisted.get(name.collection, (0, None)) if server else (0, None)
        if error and error.status == 404:
            return f"it does not serve {name.collection}"
        return (
            f"it is out of reach: {error}" if error and time.monotonic() > since + seconds else ""
        )

    def _follow(self, collections: Iterable[str]) -> None:
        for collection in set(collections) - self.hub.followed:
            self.hub.follow(collection, {}, self._note_all)
            for member in () if collection in (CLASSES, BUDGETS) else self.members.values():
                member.follow(collection, {"labelSelector": HUB_UID}, self._note_all)

    def _discover(self) -> None:
        while not self._inbox.closed.wait(_DISCOVER_SECONDS):
            with suppress(KubeError):
                found = list(collections_of(self.hub.connection, self.hub.followed))
                self._inbox.post(partial(self._follow, found))

    def _follow_results(self, cursor: str) -> None:
        while not self._inbox.closed.is_set():
            if batch := streams.read_results(self._store, cursor, 1):
                cursor, events = batch[-1].id, {each.key: each.event_id for each in batch}
                records = read_lasting(self._store, list(events))
                self._inbox.post(partial(self._take_records, events, records))

    def _follow_the_fleet(self, fleet: FleetCache) -> None:
        while not self._inbox.closed.wait(_FLEET_SECONDS):
            clusters, removed = set(fleet.read().clusters), removed_clusters(self._store)
            self._inbox.post(partial(self._take_fleet, clusters, removed))

    def _take_records(self, events: Mapping[str, str], records: Iterable[Record]) -> None:
        for key in events:
            self.records.pop(key, None)
        marker = orjson.dumps(DISPATCHED)
        self.records |= {r.key: r for r in records if marker in r.binding_document.text}
        self.answered |= events

    def _take_fleet(self, clusters: set[str], removed: set[str]) -> None:
        if (clusters, removed) != (self.in_the_fleet, self.removed):
            self.in_the_fleet, self.removed, self.has_all_changed = clusters, removed, True

    def _note_all(self) -> None:
        self.has_all_changed = True

    def _note_in_the_hub(self, name: Name) -> None:
        obj = self.hub.objects.get(name)
        if name.collection == CLASSES:
            others = {each: known for each, known in self.classes.items() if each != name.name}
            self.classes = others | ({name.name: PriorityClass.parse(obj)} if obj else {})
            self.has_all_changed = True
        elif name.collection == BUDGETS:
            self._put_budget(name, obj)
        else:
            self.changed.add(name)

    def _put_budget(self, name: Name, obj: Json | None) -> None:
        try:
            self._outbox.put_in_fleet(name[1:], Budget.parse(obj) if obj else None)
        except InvalidInput as error:
            log.warning("cannot read %s", error, extra={"action": "unreadable"})


def _is_kept(obj: Json) -> bool:
    return obj["kind"] in ("PriorityClass", BUDGET_KIND) or is_for_dispatch(obj)
