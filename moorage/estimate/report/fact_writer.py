"""Turns a member's objects into facts, and a change of one object into a few changed facts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from moorage.api.base import to_seconds
from moorage.api.member import KINDS, MODELLED, MemberObject, Namespace, Node, ResourceQuota
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.pod import Pod
from moorage.api.quantity import Amounts, amounts
from moorage.estimate.facts import (
    COMPLETE,
    CONTAINERS,
    LOAD,
    NAMESPACE,
    NAMESPACE_GATE,
    NEWER_RELEASE,
    NODE,
    OWNER,
    QUOTA,
    SUCCEEDED,
    add_to,
    less,
    without_empty,
)
from moorage.estimate.pods.claims import LISTED
from moorage.estimate.pods.quota_usage import Usage, as_an_object, claim_usage
from moorage.estimate.report.claims.findings import Findings
from moorage.estimate.report.claims.reporter import ClaimReporter
from moorage.estimate.report.existing_pod import ExistingPod, Size
from moorage.estimate.report.quotas import Quotas, namespace_of
from moorage.estimate.report.sheet import Sheet, count_in

_FEATURES = sorted({kind.feature for kind in KINDS.values() if kind.feature and kind.is_common})
_NO_CLAIMS = Findings()

_Replica = tuple[Size, bool, tuple[Usage, Usage], float | None]
"""A size, whether the pod is bound, its usage and its claims', and since when it has been stuck."""


@dataclass(slots=True)
class _Load:
    used: Amounts = field(default_factory=dict)
    staying: Amounts = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)


class FactWriter:
    """The same objects give the same facts, whatever their order and history.

    `complete` says that every kind is listed, as it is for a watched member. In a snapshot a
    kind may simply have been left out, and then its rules go unchecked.
    """

    def __init__(self, complete: bool = False) -> None:
        self._complete = complete
        self._sheet = Sheet()
        self._quotas = Quotas(self._sheet)
        self._claims = ClaimReporter()
        self._keys: defaultdict[type, set[str]] = defaultdict(set)
        self._unlisted: set[str] = set()
        self._pods: dict[str, ExistingPod] = {}
        self._nodes: dict[str, dict[str, Any]] = {}
        self._claimable: dict[str, Findings] = {}
        """The volumes and devices of each node."""
        self._claimed: dict[str, Findings] = {}
        """Those of each pod."""
        self._loads: dict[str, _Load] = {}
        self._created: dict[str, int] = {}
        self._too_new: dict[str, tuple[int, ...]] = {}
        self._groups: dict[str, int] = {}
        self._owners: dict[str, dict[_Replica, int]] = {}
        self._containers: dict[str, dict[str, int]] = {}
        self._succeeded: dict[str, dict[Size, int]] = {}
        self._in_grace: dict[str, float] = {}
        self._now = 0.0
        self._sheet.write(COMPLETE, complete or None)

    def put(self, obj: MemberObject) -> None:
        self._set(type(obj), _key(obj), obj)

    def remove(self, obj: MemberObject) -> None:
        self._set(type(obj), _key(obj), None)

    def replace(self, kind: type, objects: Iterable[MemberObject]) -> None:
        """Make these the only objects of their kind."""
        gone = set(self._keys[kind])
        for obj in objects:
            self.put(obj)
            gone.discard(_key(obj))
        for key in gone:
            self._set(kind, key, None)

    def set_listed(self, kind: str, listed: bool) -> None:
        """Say whether the member lists an optional kind."""
        (self._unlisted.discard if listed else self._unlisted.add)(kind)

    def set_release(self, source: str, version: str) -> None:
        """The version of Kubernetes that a node runs, or with "" the API server."""
        release, was_too_new = (
            tuple(map(int, re.findall(r"[0-9]{1,9}", version)[:2])),
            self._too_new.pop(source, None),
        )
        if release > MODELLED:
            self._too_new[source] = release
        if was_too_new or release > MODELLED:
            self._sheet.write_later(NEWER_RELEASE, self._release_fact)

    def _release_fact(self, _: str) -> object:
        return ".".join(map(str, max(self._too_new.values(), default=()))) or None

    def set_time(self, now: float) -> None:
        self._now = now
        for key in [key for key, end in self._in_grace.items() if end < now]:
            self._set_pod(key, self._pods[key])

    def changes(self) -> dict[str, bytes | None]:
        """The facts that differ since the last call. `None` is a fact that is gone."""
        self._render()
        return self._sheet.changes()

    def facts(self) -> dict[str, bytes]:
        self._render()
        return dict(self._sheet.facts)

    def _set(self, kind: type, key: str, obj: Any) -> None:
        (self._keys[kind].add if obj else self._keys[kind].discard)(key)
        if kind is Pod:
            self._set_pod(key, obj and ExistingPod.of(obj))
        elif kind is Node:
            self._set_node(key, obj)
        elif kind is ResourceQuota:
            self._set_quota(QUOTA + key, obj)
        elif kind is Namespace:
            self._sheet.write(NAMESPACE + key, obj and obj.metadata.labels)
            self._sheet.write(f"{NAMESPACE_GATE}{key}/{key}", obj and _gate(obj))
        elif not self._claims.reads(kind):
            self._sheet.write(f"{kind.__name__.lower()}/{key}", obj and _whole(obj))
        self._claims.set(kind, key, obj)

    def _set_pod(self, key: str, pod: ExistingPod | None) -> None:
        old = self._pods.pop(key, None)
        self._in_grace.pop(key, None)
        if pod and (end := pod.uncharged_after) is not None:
            if end < self._now:
                pod = replace(pod, usage=as_an_object(pod.usage))
            else:
                self._in_grace[key] = end
        if pod and (own := self._claimed.get(key)):
            group = pod.group and pod.group.claiming(own.claimed)
            pod = replace(pod, group=group, claims=claim_usage(own.freed_charges))
        if pod:
            self._pods[key] = pod
        if pod != old:
            if pod:
                self._count(pod, 1)
            if old:
                self._count(old, -1)

    def _count(self, pod: ExistingPod, change: int) -> None:
        self._quotas.count(pod.namespace, pod.usage, change)
        for owner in pod.owners:
            replica = (pod.size, pod.bound, (pod.usage, pod.claims), pod.stuck_since)
            count_in(self._owners, OWNER + owner, replica, change)
            self._sheet.write_later(OWNER + owner, self._owner_fact)
            if pod.containers:
                count_in(self._containers, CONTAINERS + owner, pod.containers, change)
                self._sheet.write_later(CONTAINERS + owner, self._containers_fact)
        for owner in pod.succeeded_for:
            count_in(self._succeeded, SUCCEEDED + owner, pod.size, change)
            self._sheet.write_later(SUCCEEDED + owner, self._succeeded_fact)
        if group := pod.group:
            account = LOAD + pod.node
            load = self._loads.setdefault(account, _Load())
            add_to(load.used, dict(pod.size), change)
            if pod.stays:
                add_to(load.staying, dict(pod.size), change)
            add_to(load.groups, {group.key: change})
            if not load.groups:
                del self._loads[account]
            self._sheet.write_later(account, self._load_fact)
            add_to(self._groups, {group.key: change})
            self._sheet.write(group.key, group.fact if group.key in self._groups else None)

    def _set_node(self, key: str, node: Node | None) -> None:
        self._touch_node(key)
        self._created.pop(key, None)
        self.set_release(key, node.status.node_info.kubelet_version if node else "")
        if node is None:
            self._nodes.pop(key, None)
            return
        name = node.metadata.name
        if created := node.metadata.creation_timestamp:
            self._created[key] = int(to_seconds(created))
        self._nodes[key] = {
            "allocatable": amounts(node.status.allocatable or node.status.capacity),
            # A label that repeats the name is null, so the nodes of one pool have equal facts.
            "labels": {k: None if v == name else v for k, v in node.metadata.labels.items()},
            "taints": [[taint.key, taint.value, taint.effect] for taint in node.spec.taints],
            "cordoned": node.spec.unschedulable,
        }

    def _touch_node(self, key: str) -> None:
        self._sheet.write_later(NODE + key, self._node_fact)
        self._sheet.write_later(LOAD + key, self._load_fact)

    def _set_quota(self, key: str, source: ResourceQuota | None) -> None:
        if self._quotas.set(key, source):
            prefix = f"{OWNER}{namespace_of(key)}/"
            for owner in (owner for owner in self._owners if owner.startswith(prefix)):
                self._sheet.write_later(owner, self._owner_fact)

    def _allocatable(self, name: str) -> Amounts:
        more = self._claimable.get(name, _NO_CLAIMS).allocatable
        return {r: n for r, n in (self._nodes[name]["allocatable"] | more).items() if n}

    def _node_fact(self, key: str) -> object:
        if (name := key.removeprefix(NODE)) not in self._nodes:
            return None
        return without_empty(**self._nodes[name] | {"allocatable": self._allocatable(name)})

    def _load_fact(self, key: str) -> object:
        if (name := key.removeprefix(LOAD)) not in self._nodes:
            return None
        load, more = self._loads.get(key) or _Load(), self._claimable.get(name, _NO_CLAIMS)
        claimed = less(more.allocatable, more.free)
        free = less(self._allocatable(name), load.used | claimed)
        rest = without_empty(created=self._created.get(name), staying=load.staying)
        return {"free": free, "pods": load.groups, **rest}

    def _succeeded_fact(self, key: str) -> object:
        return [[dict(size), n] for size, n in sorted(self._succeeded.get(key, {}).items())] or None

    def _owner_fact(self, key: str) -> object:
        if key not in self._owners:
            return None
        sizes: defaultdict[Size, Counter[bool]] = defaultdict(Counter)
        usages: Counter[Usage] = Counter()
        stuck: Counter[float] = Counter()
        for (size, bound, usage, since), pods in self._owners[key].items():
            sizes[size][bound] += pods
            usages.update(dict.fromkeys(usage, pods))
            if since is not None:
                stuck[since] += pods
        charged = self._quotas.charged(namespace_of(key), usages)
        return {
            "pending": sum(pods[False] for pods in sizes.values()),
            "sizes": [[dict(s), pods[True], pods[False]] for s, pods in sorted(sizes.items())],
            **without_empty(stuck=sorted(stuck.items()), charged=charged),
        }

    def _containers_fact(self, key: str) -> object:
        return sorted(self._containers.get(key, ())) or None

    def _render(self) -> None:
        for key, before, now in self._claims.changes():
            for fact in {*before.facts, *now.facts}:
                self._sheet.write(fact, now.facts.get(fact))
            for charges, change in ((now.charges, 1), (before.charges, -1)):
                if charges:
                    self._quotas.count(key.partition("/")[0], claim_usage(charges), change)
            if (before.claimed, before.freed_charges) != (now.claimed, now.freed_charges):
                self._claimed[key] = now
                self._set_pod(key, self._pods.get(key))
                if not (now.claimed or now.freed_charges):
                    del self._claimed[key]
            if before.allocatable or now.allocatable:
                self._claimable.pop(key, None)
                self._claimable |= {key: now} if now.allocatable else {}
                self._touch_node(key)
        for feature in _FEATURES:
            self._sheet.write(LISTED + feature, self._is_listed(feature) or None)
        self._sheet.render()

    def _is_listed(self, feature: str) -> bool:
        kinds = {name: kind for name, kind in KINDS.items() if kind.feature == feature}
        if self._complete:
            return self._unlisted.isdisjoint(kinds)
        return any(self._keys[kind.model] for kind in kinds.values() if not kind.namespaced)


def _key(obj: MemberObject) -> str:
    namespaced = KINDS[type(obj).__name__].namespaced
    namespace = (obj.metadata.namespace or DEFAULT_NAMESPACE) if namespaced else ""
    return join_key(namespace, obj.metadata.name)


def _gate(namespace: Namespace) -> object:
    """What it demands of new pods."""
    leaving = namespace.metadata.deletion_timestamp or namespace.status.phase == "Terminating"
    selector = namespace.metadata.annotations.node_selector
    return without_empty(terminating=bool(leaving), nodeSelector=selector) or None


def _whole(obj: Any) -> object:
    fields = obj.model_dump(mode="json", exclude_defaults=True, exclude={"metadata"})
    return {**fields, "metadata": {"name": obj.metadata.name}}
