"""What the bridge knows of Karmada's API server."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from moorage.api.base import Json
from moorage.api.cluster import Cluster
from moorage.api.errors import Unavailable
from moorage.api.policies.budget import BUDGET_KIND
from moorage.api.policies.override import OVERRIDE_KINDS, OverridePolicy
from moorage.kube.connection import Connection
from moorage.kube.optional import Kind, follow_if_able
from moorage.kube.watching import Event, Signal, follow
from moorage.workers.bridge import objects
from moorage.workers.bridge.companions import POLICY_API_VERSION, Companions
from moorage.workers.bridge.policies import Name, Policies
from moorage.workers.leading.inbox import Inbox

_QUOTA = Kind(POLICY_API_VERSION, BUDGET_KIND)
_ESSENTIAL = (objects.CLUSTERS, objects.RESOURCE_BINDINGS, objects.CLUSTER_RESOURCE_BINDINGS)
_PATIENCE_SECONDS = 10


@dataclass
class Changes:
    clusters: set[str] = field(default_factory=set)
    bindings: list[tuple[str, Json | None, Json | None]] = field(default_factory=list)
    """Each step that a binding took: its key, what it was and what it became."""
    contexts: set[str] = field(default_factory=set)
    """Bindings whose workload or policy changed."""
    policies: set[Name] = field(default_factory=set)
    quotas: set[str] = field(default_factory=set)
    """Namespaces where a federated quota changed."""


class View:
    """The clusters, the bindings that are this scheduler's, and their workloads and policies."""

    def __init__(self, connection: Connection, scheduler_name: str, inbox: Inbox) -> None:
        self.clusters: dict[str, Cluster] = {}
        self.bindings: dict[str, Json] = {}
        self.companions = Companions(self._follow_companions)
        self.policies = Policies(OVERRIDE_KINDS)
        self._connection = connection
        self._scheduler_name = scheduler_name
        self._inbox = inbox
        self._changes = Changes()
        self._unlisted = set(_ESSENTIAL)
        self._lost_since: dict[str, float] = {}
        # Bindings that a write has told of, with the version that their watch has yet to reach.
        self._ahead: dict[str, int] = {}
        for path in _ESSENTIAL:
            self._feed(follow(connection, path, inbox.closed), partial(self._take, path))
        for kind in self.policies.lists:
            events = follow_if_able(connection, Kind(POLICY_API_VERSION, kind), inbox.closed)
            self._feed(events, partial(self._take_policy, kind))

    @property
    def is_complete(self) -> bool:
        listed = all(self.policies.lists.values()) and self.companions.are_listed
        return listed and not self._unlisted

    @property
    def overrides(self) -> list[OverridePolicy]:
        return [each for each in self.policies.objects.values() if isinstance(each, OverridePolicy)]

    def is_leaving(self, cluster: str) -> bool:
        """Whether it is being deleted, or has been."""
        found = self.clusters.get(cluster)
        return found is None or found.metadata.deletion_timestamp is not None

    def follow_quotas(self, as_budgets: bool) -> None:
        def take(event: Event) -> None:
            if event.signal in (Signal.CHANGED, Signal.DELETED):
                self._changes.quotas.add(event.object["metadata"]["namespace"])
            if as_budgets:
                self._take_policy(BUDGET_KIND, event)

        if as_budgets:
            self.policies.lists[BUDGET_KIND] = None
        self._feed(follow_if_able(self._connection, _QUOTA, self._inbox.closed), take)

    def advance(self, seconds: float) -> Changes:
        """Handle the inbox, waiting up to `seconds` for something to come."""
        self._inbox.handle(seconds)
        for path, since in self._lost_since.items():
            if time.monotonic() - since > _PATIENCE_SECONDS:
                raise Unavailable(f"cannot follow {path} at Karmada's API server")
        changes, self._changes = self._changes, Changes()
        return changes

    def learn(self, binding: Json) -> None:
        """Take a binding from an answer of the API server, which may be ahead of the watch."""
        key = objects.key_of(binding)
        known = self.bindings.get(key)
        if known and objects.version_of(known) < objects.version_of(binding):
            self._ahead[key] = objects.version_of(binding)
            self._put(key, binding)

    def _follow_companions(self, kind: Kind) -> None:
        def take(event: Event) -> None:
            self._changes.contexts |= self.companions.take(kind, event)

        self._feed(follow_if_able(self._connection, kind, self._inbox.closed), take)

    def _feed(self, events: Iterable[Event], take: Callable[[Event], None]) -> None:
        def pass_on() -> None:
            for event in events:
                self._inbox.post(partial(take, event))

        self._inbox.spawn(pass_on)

    def _take(self, path: str, event: Event) -> None:
        if event.signal is Signal.LOST:
            self._lost_since.setdefault(path, time.monotonic())
            self._unlisted.add(path)
            self._ahead.clear()  # after etcd is restored, versions start lower
            return
        # A new list can take long, and each item of it shows contact.
        self._lost_since.pop(path, None)
        if event.signal is Signal.SYNCED:
            self._unlisted.discard(path)
        elif event.signal is not Signal.ALIVE:
            take = self._take_cluster if path == objects.CLUSTERS else self._take_binding
            take(event.object, event.signal is Signal.DELETED)

    def _take_cluster(self, obj: Json, deleted: bool) -> None:
        name = obj["metadata"]["name"]
        self._changes.clusters.add(name)
        if deleted:
            self.clusters.pop(name, None)
        else:
            self.clusters[name] = objects.to_cluster(obj)

    def _take_binding(self, obj: Json, deleted: bool) -> None:
        key = objects.key_of(obj)
        if deleted or objects.version_of(obj) >= self._ahead.get(key, 0):
            self._ahead.pop(key, None)
            self._put(key, None if deleted else obj)

    def _put(self, key: str, obj: Json | None) -> None:
        old = self.bindings.get(key)
        new = objects.trimmed(obj) if obj and objects.is_taken(obj, self._scheduler_name) else None
        if new == old:
            return
        if new is None:
            del self.bindings[key]
        else:
            self.bindings[key] = new
        self.companions.link(key, old, new)
        self._changes.bindings.append((key, old, new))

    def _take_policy(self, kind: str, event: Event) -> None:
        self._changes.policies |= self.policies.take(kind, event)
