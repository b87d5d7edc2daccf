"""Turns a member's objects into facts, and a change of one object into a few changed facts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from moorage.api.member import KINDS, MemberObject, Namespace, Node, ResourceQuota
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.pod import Pod
from moorage.api.quantity import MAX_AMOUNT, Amounts, amounts
from moorage.estimate import facts
from moorage.estimate.facts import LOAD, NODE, OWNER, QUOTA, add_to, encode, less, without_empty
from moorage.estimate.pods.quota_usage import Usage, charge, hard, reported_use
from moorage.estimate.report.existing_pod import ExistingPod, Size

_Key = TypeVar("_Key", bound=Hashable)

_PREFIXES = {kind.model: f"{name.lower()}/" for name, kind in KINDS.items()} | {
    ResourceQuota: QUOTA
}


@dataclass(slots=True)
class _Load:
    used: Amounts = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class _Quota:
    source: ResourceQuota
    charged: Amounts


_Replica = tuple[Size, bool, Usage, float | None]
"""A size, whether the pod is bound, its usage, and since when it has been stuck."""


class FactWriter:
    """The same objects give the same facts, whatever their order and history.

    `complete` says that every kind is listed, as it is for a watched member. In a snapshot a
    kind may simply have been left out, and then its rules go unchecked.
    """

    def __init__(self, complete: bool = False) -> None:
        self._keys: defaultdict[type, set[str]] = defaultdict(set)
        self._pods: dict[str, ExistingPod] = {}
        self._allocatable: dict[str, Amounts] = {}
        self._loads: dict[str, _Load] = {}
        self._groups: dict[str, int] = {}
        self._owners: dict[str, dict[_Replica, int]] = {}
        self._usages: dict[str, dict[Usage, int]] = {}
        self._quotas: dict[str, dict[str, _Quota]] = {}
        self._facts: dict[str, bytes] = {}
        self._stale: dict[str, Callable[[str], object]] = {}
        self._published: dict[str, bytes | None] = {}
        self._unlisted: set[str] = set()
        if complete:
            self._write(facts.COMPLETE, encode(True))

    def put(self, obj: MemberObject) -> None:
        key = _key(obj)
        self._keys[type(obj)].add(key)
        if isinstance(obj, Pod):
            self._set_pod(key, ExistingPod.of(obj))
        elif isinstance(obj, Node):
            self._set_node(key, obj)
        elif isinstance(obj, ResourceQuota):
            self._set_quota(key, obj)
        else:
            self._write(key, encode(_whole(obj)))

    def remove(self, obj: MemberObject) -> None:
        self._remove(type(obj), _key(obj))

    def replace(self, kind: type, objects: Iterable[MemberObject]) -> None:
        """Make these the only objects of their kind."""
        gone = set(self._keys[kind])
        for obj in objects:
            self.put(obj)
            gone.discard(_key(obj))
        for key in gone:
            self._remove(kind, key)

    def set_listed(self, kind: str, listed: bool) -> None:
        """Say whether the member lists an optional kind."""
        (self._unlisted.discard if listed else self._unlisted.add)(kind)

    def changes(self) -> dict[str, bytes | None]:
        """The facts that differ since the last call. `None` is a fact that is gone."""
        self._render()
        published, self._published = self._published, {}
        return {key: new for key, old in published.items() if (new := self._facts.get(key)) != old}

    def facts(self) -> dict[str, bytes]:
        self._render()
        return dict(self._facts)

    def _remove(self, kind: type, key: str) -> None:
        self._keys[kind].discard(key)
        if kind is Pod:
            self._set_pod(key, None)
        elif kind is Node:
            self._set_node(key, None)
        elif kind is ResourceQuota:
            self._set_quota(key, None)
        else:
            self._write(key, None)

    def _set_pod(self, key: str, pod: ExistingPod | None) -> None:
        old = self._pods.pop(key, None)
        if pod:
            self._pods[key] = pod
        if pod != old:
            if pod:
                self._count(pod, 1)
            if old:
                self._count(old, -1)

    def _count(self, pod: ExistingPod, change: int) -> None:
        _tally(self._usages, pod.namespace, pod.usage, change)
        for key, quota in self._quotas.get(pod.namespace, {}).items():
            add_to(quota.charged, charge(pod.usage, quota.source), change)
            self._stale[key] = self._quota_fact
        for owner in pod.owners:
            replica = (pod.size, bool(pod.node), pod.usage, pod.stuck_since)
            _tally(self._owners, OWNER + owner, replica, change)
            self._stale[OWNER + owner] = self._owner_fact
        if pod.group:
            account = LOAD + pod.node
            load = self._loads.setdefault(account, _Load())
            add_to(load.used, dict(pod.size), change)
            add_to(load.groups, {pod.group.key: change})
            if not load.groups:
                del self._loads[account]
            self._stale[account] = self._load_fact
            add_to(self._groups, {pod.group.key: change})
            self._write(pod.group.key, pod.group.fact if pod.group.key in self._groups else None)

    def _set_node(self, key: str, node: Node | None) -> None:
        name = key.removeprefix(NODE)
        self._stale[LOAD + name] = self._load_fact
        if node is None:
            self._allocatable.pop(LOAD + name, None)
            self._write(key, None)
            return
        stated = amounts(node.status.allocatable or node.status.capacity)
        allocatable = self._allocatable[LOAD + name] = {r: n for r, n in stated.items() if n}
        # A label that repeats the name is null, so the nodes of one pool have equal facts.
        labels = {k: None if v == name else v for k, v in node.metadata.labels.items()}
        fact = without_empty(
            allocatable=allocatable,
            labels=labels,
            taints=[[taint.key, taint.value, taint.effect] for taint in node.spec.taints],
            cordoned=node.spec.unschedulable,
        )
        self._write(key, encode(fact))

    def _set_quota(self, key: str, source: ResourceQuota | None) -> None:
        namespace = _namespace(key)
        quotas = self._quotas.setdefault(namespace, {})
        old = quotas.pop(key, None)
        self._stale[key] = self._quota_fact
        if old and source and _terms(old.source) == _terms(source):
            quotas[key] = _Quota(source, old.charged)
            return
        if source:
            quotas[key] = _Quota(source, _charged(self._usages.get(namespace, {}), source))
        elif not quotas:
            del self._quotas[namespace]
        prefix = f"{OWNER}{namespace}/"
        self._stale |= {key: self._owner_fact for key in self._owners if key.startswith(prefix)}

    def _load_fact(self, key: str) -> object:
        if key not in self._allocatable:
            return None
        load = self._loads.get(key) or _Load()
        return {"free": less(self._allocatable[key], load.used), "pods": load.groups}

    def _quota_fact(self, key: str) -> object:
        quota = self._quotas.get(_namespace(key), {}).get(key)
        if quota is None:
            return None
        # A pod and its charge are reported apart, in either order: believe whichever is more.
        bounds, reported = hard(quota.source), reported_use(quota.source)
        used = {k: max(reported.get(k, 0), quota.charged.get(k, 0)) for k in bounds}
        return {
            "free": less(bounds, used),
            "ahead": without_empty(**less(used, quota.charged)),
            "quota": _terms(quota.source),
        }

    def _owner_fact(self, key: str) -> object:
        if key not in self._owners:
            return None
        sizes: defaultdict[Size, Counter[bool]] = defaultdict(Counter)
        usages: Counter[Usage] = Counter()
        stuck: Counter[float] = Counter()
        for (size, bound, usage, since), pods in self._owners[key].items():
            sizes[size][bound] += pods
            usages[usage] += pods
            if since is not None:
                stuck[since] += pods
        quotas = self._quotas.get(_namespace(key), {})
        return {
            "pending": sum(pods[False] for pods in sizes.values()),
            "sizes": [[dict(s), pods[True], pods[False]] for s, pods in sorted(sizes.items())],
            **without_empty(
                stuck=sorted(stuck.items()),
                charged={a: _bounded(_charged(usages, q.source)) for a, q in quotas.items()},
            ),
        }

    def _render(self) -> None:
        for key, render in self._stale.items():
            value = render(key)
            self._write(key, None if value is None else encode(value))
        self._stale = {}

    def _write(self, key: str, fact: bytes | None) -> None:
        self._published.setdefault(key, self._facts.pop(key, None))
        if fact is not None:
            self._facts[key] = fact


def _key(obj: MemberObject) -> str:
    namespaced = KINDS[type(obj).__name__].namespaced
    namespace = (obj.metadata.namespace or DEFAULT_NAMESPACE) if namespaced else ""
    return _PREFIXES[type(obj)] + join_key(namespace, obj.metadata.name)


def _namespace(key: str) -> str:
    return key.split("/")[1]


def _whole(obj: Any) -> object:
    if isinstance(obj, Namespace):
        return obj.metadata.labels
    fields = obj.model_dump(mode="json", exclude_defaults=True, exclude={"metadata"})
    return {**fields, "metadata": {"name": obj.metadata.name}}


def _terms(quota: ResourceQuota) -> object:
    """The quota without its use."""
    return {
        "metadata": {"name": quota.metadata.name},
        "spec": quota.spec.model_dump(mode="json", exclude_defaults=True),
        "status": {"hard": quota.status.hard},
    }


def _charged(usages: dict[Usage, int], quota: ResourceQuota) -> Amounts:
    total: Amounts = {}
    for usage, pods in usages.items():
        add_to(total, charge(usage, quota), pods)
    return total


def _bounded(total: Amounts) -> Amounts:
    return {key: min(value, MAX_AMOUNT) for key, value in total.items()}


def _tally(tallies: dict[str, dict[_Key, int]], name: str, item: _Key, change: int) -> None:
    tally = tallies.setdefault(name, {})
    tally[item] = tally.get(item, 0) + change
    if not tally[item]:
        del tally[item]
        if not tally:
            del tallies[name]
