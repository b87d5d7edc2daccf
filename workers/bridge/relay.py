"""Keeps Redis in step with the API server, and has the results written back.

The API server is the record. Whatever someone else changes there is published whole, and a
result for an earlier state is dropped. So starting afresh repairs any loss on either side.
"""

import logging
import time
from functools import partial

from moorage.api.base import Json
from moorage.api.errors import InvalidInput, Unavailable
from moorage.api.events import Event
from moorage.api.policies.budget import BUDGET_KIND
from moorage.kube.connection import Connection
from moorage.kube.watching import Signal
from moorage.store.connection import Store
from moorage.store.leadership import Leadership
from moorage.store.members import fleet
from moorage.workers.bridge import leftovers, objects
from moorage.workers.bridge.companions import Context
from moorage.workers.bridge.options import BridgeOptions
from moorage.workers.bridge.policies import Name
from moorage.workers.bridge.stuck import move_stuck_replicas
from moorage.workers.bridge.tracked import Tracked, Tracker
from moorage.workers.bridge.view import Changes, View
from moorage.workers.bridge.writing.write_back import WriteBack
from moorage.workers.leading.inbox import Inbox
from moorage.workers.leading.outbox import Outbox
from moorage.workers.leading.throttle import Throttle

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_LAG_SECONDS = 0.5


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
        self._inbox, self._connection = inbox, connection
        self._view = View(connection, options.scheduler_name, inbox)
        self._outbox = Outbox(store, leadership)
        self._tracker = Tracker(self._outbox)
        api = Throttle(connection, store.settings.kube_api_qps, inbox.closed)
        self._writing = WriteBack(
            store, api, options.scheduler_name, self._view, self._tracker, inbox
        )

    def run(self) -> None:
        try:
            self._view.follow_quotas(self._options.enforce_budgets)
            while not (self._view.is_complete or self._inbox.closed.is_set()):
                self._view.advance(_TICK_SECONDS)
            if not self._inbox.closed.is_set():
                self._begin()
            while not self._inbox.closed.is_set():
                for key in self._tracker.take_due():
                    self._look_at(key)
                self._publish()
                self._writing.start_writes()
                self._note(self._view.advance(_TICK_SECONDS))
        finally:
            self._inbox.closed.set()
            self._writing.close()
            self._connection.close()

    def trouble(self) -> str:
        """Why results do not reach Karmada, if they do not."""
        return (
            self._writing.trouble() if self._view.is_complete else "it is listing Karmada's objects"
        )

    def _begin(self) -> None:
        store, view, name = self._store, self._view, self._options.scheduler_name
        if view.policies.lists.get(BUDGET_KIND) is Signal.LOST:
            raise Unavailable(f"--enforce-budgets needs to list and watch {BUDGET_KIND}s")
        self._writing.start()
        if seconds := self._options.stuck_seconds:
            stop = self._inbox.closed
            self._inbox.spawn(partial(move_stuck_replicas, store, view.bindings, seconds, stop))
        fleet.admit_listed_only(store, self._leadership)
        clusters = {*view.clusters, *fleet.listed_clusters(store)}
        readable = {name for name, policy in view.policies.objects.items() if policy}
        policies = readable | leftovers.vanished_policies(store, view.policies)
        self._publish_fleet(clusters, policies)
        for key, metadata in leftovers.vanished(store, view.bindings, name):
            self._outbox.delete_binding(key, metadata)
        results = dict(leftovers.last_results(store, view.bindings))
        for key in leftovers.in_serving_order(view.bindings):
            # Their workloads and policies were listed after them, so there is no lag to wait for.
            self._tracker.all[key] = Tracked(result=results.get(key), waiting_since=-_LAG_SECONDS)
        self._tracker.look_soon(self._tracker.all)
        counts = {"clusters": len(view.clusters), "bindings": len(view.bindings)}
        log.info("listed Karmada's objects", extra={"action": "list", **counts})

    def _publish_fleet(self, clusters: set[str], policies: set[Name]) -> None:
        for name in sorted(clusters):
            self._outbox.put_in_fleet(Name("Cluster", "", name), self._view.clusters.get(name))
        for policy in policies:
            self._outbox.put_in_fleet(policy, self._view.policies.objects.get(policy))

    def _note(self, changes: Changes) -> None:
        self._publish_fleet(changes.clusters, changes.policies)
        self._tracker.look_soon(key for key, _, _ in changes.bindings)
        self._tracker.look_soon(changes.contexts)
        if leaving := set(filter(self._view.is_leaving, changes.clusters)):
            bindings = self._view.bindings.items()
            self._tracker.look_soon(
                k for k, b in bindings if objects.targets_of(b).keys() & leaving
            )
        if changes.quotas:
            self._writing.note_quotas(changes.quotas)

    def _look_at(self, key: str) -> None:
        tracker, live = self._tracker, self._view.bindings.get(key)
        tracked = tracker.all.setdefault(key, Tracked())
        if tracked.writing:
            return  # It is looked at again when the write ends.
        self._writing.unwant(key)
        if live is None:
            tracker.withdraw(key, tracker.all.pop(key))
        elif self._awaits_companions(tracked, live):
            tracker.look_in(_TICK_SECONDS, key)
        elif not tracked.is_current(live, context := self._view.companions.context(live)):
            self._writing.want(key, self._offer(key, tracked, live, context), live)
        elif key not in tracker.later:
            self._writing.want(key, tracked, live)

    def _awaits_companions(self, tracked: Tracked, live: Json) -> bool:
        companions = self._view.companions
        if companions.are_listed_for(live) and not companions.may_lag(live):
            tracked.waiting_since = None
            return False
        tracked.waiting_since = tracked.waiting_since or time.monotonic()
        waited = time.monotonic() - tracked.waiting_since
        return waited < _LAG_SECONDS or not companions.are_listed_for(live)

    def _offer(self, key: str, tracked: Tracked, live: Json, context: Context) -> Tracked:
        whole = tracked.with_unwritten_status(live)
        self._tracker.all[key] = fresh = Tracked(live, context, tracked.published)
        self._tracker.later.pop(key, None)
        try:
            binding = objects.to_binding(whole, context.annotations, self._options)
        except InvalidInput as error:
            log.warning("cannot read %s", error, extra={"action": "unreadable", "binding": key})
            self._tracker.withdraw(key, fresh)
            fresh.fault = str(error)
            return fresh
        fresh.published = objects.only(live["metadata"], "name", "namespace", "uid", "generation")
        self._outbox.put_binding(key, Event(binding, context.workload))
        return fresh

    def _publish(self) -> None:
        for receipt in self._outbox.flush():
            if (tracked := self._tracker.all.get(receipt.key)) and tracked.published:
                tracked.event_id = receipt.event_id
