"""The workloads and policies that bindings point to."""

import logging
from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from moorage.api.base import Json
from moorage.api.errors import InvalidInput
from moorage.api.kinds.table import kind_of
from moorage.api.kinds.unlisted import may_hide_pods
from moorage.api.workload import Workload
from moorage.kube.optional import Kind
from moorage.kube.watching import Event, Signal
from moorage.workers.bridge.objects import has_pods, version_of

log = logging.getLogger(__name__)

POLICY_API_VERSION = "policy.karmada.io/v1alpha1"
_POLICY = Kind(POLICY_API_VERSION, "PropagationPolicy")
_CLUSTER_POLICY = Kind(POLICY_API_VERSION, "ClusterPropagationPolicy")


class Context(NamedTuple):
    """What a binding's workload and policy add to it."""

    workload: Workload | None
    annotations: dict[str, str]


class _Name(NamedTuple):
    kind: Kind
    namespace: str
    name: str


class Companions:
    """A kind is followed from when a binding first points to it. Both are kept as a `Workload`,
    which drops all but the `moorage/` annotations and what scheduling needs of a pod template.
    """

    def __init__(self, follow: Callable[[Kind], None]) -> None:
        self._follow = follow
        self._lists: dict[Kind, Signal | None] = {}
        self._objects: dict[_Name, tuple[int, Workload | str]] = {}
        self._readers: dict[_Name, set[str]] = {}
        self._reported: set[_Name] = set()

    @property
    def are_listed(self) -> bool:
        return all(self._lists.values())

    def link(self, key: str, old: Json | None, new: Json | None) -> None:
        before, after = set(_names(old)), set(_names(new))
        for name in before - after:
            self._readers[name].discard(key)
            if not self._readers[name]:
                del self._readers[name]
                self._reported.discard(name)
        for name in after - before:
            self._readers.setdefault(name, set()).add(key)
            if name.kind not in self._lists:
                self._lists[name.kind] = None
                self._follow(name.kind)

    def take(self, kind: Kind, event: Event) -> Set[str]:
        """Returns the keys of the bindings that the event may bear on."""
        if event.signal is Signal.ALIVE:
            return set()
        if event.signal is Signal.LOST and self._lists[kind] is not Signal.LOST:
            self._objects = {n: found for n, found in self._objects.items() if n.kind != kind}
        if event.signal in (Signal.SYNCED, Signal.LOST):
            self._lists[kind] = event.signal
            return set()
        metadata = event.object["metadata"]
        name = _Name(kind, metadata.get("namespace", ""), metadata["name"])
        if event.signal is Signal.DELETED:
            self._objects.pop(name, None)
        else:
            self._objects[name] = (version_of(event.object), _read(event.object))
        return self._readers.get(name, set())

    def are_listed_for(self, binding: Json) -> bool:
        return all(self._lists[name.kind] for name in _names(binding))

    def may_lag(self, binding: Json) -> bool:
        """Whether the binding may have overtaken its workload or policy, on another watch."""
        missing = {name for name in _names(binding) if name not in self._objects} - self._reported
        if any(self._lists[name.kind] is not Signal.LOST for name in missing):
            return True
        name = _workload_name(binding)
        if name is None or name not in self._objects:
            return False
        seen = str(binding["spec"]["resource"].get("resourceVersion", ""))
        return seen.isdecimal() and self._objects[name][0] < int(seen)

    def context(self, binding: Json) -> Context:
        policy, workload = self._find(_policy_name(binding)), self._find(_workload_name(binding))
        found = [each.metadata.annotations for each in (policy, workload) if each]
        return Context(workload, {name: text for each in found for name, text in each.items()})

    def _find(self, name: _Name | None) -> Workload | None:
        if name is None:
            return None
        missing = f"{name.kind.name} {name.namespace}/{name.name}: it does not exist"
        _, found = self._objects.get(name, (0, missing))
        if isinstance(found, Workload):
            return found
        if name not in self._reported and self._lists[name.kind] is not Signal.LOST:
            self._reported.add(name)
            log.warning("going on without %s", found, extra={"action": "lack"})
        return None


def _read(obj: Json) -> Workload | str:
    """The object, or why it cannot be read."""
    try:
        return Workload.parse(obj)
    except InvalidInput as error:
        return str(error)


def _names(binding: Json | None) -> Iterator[_Name]:
    return filter(None, (_policy_name(binding), _workload_name(binding)) if binding else ())


def _policy_name(binding: Json) -> _Name | None:
    annotations = binding["metadata"]["annotations"]
    if name := annotations.get("propagationpolicy.karmada.io/name"):
        return _Name(_POLICY, annotations.get("propagationpolicy.karmada.io/namespace", ""), name)
    if name := annotations.get("clusterpropagationpolicy.karmada.io/name"):
        return _Name(_CLUSTER_POLICY, "", name)
    return None


def _workload_name(binding: Json) -> _Name | None:
    """One of Kubernetes' own kinds that runs no pods is never read: it may be a Secret."""
    resource = binding["spec"].get("resource") or {}
    if not resource.keys() >= {"apiVersion", "kind", "name"}:
        return None
    kind = Kind(resource["apiVersion"], resource["kind"])
    # Karmada gives no size to a kind that it has no interpreter for.
    is_sized = (known := kind_of(*kind)) and not known.size
    if not (has_pods(binding) or is_sized or may_hide_pods(*kind)):
        return None
    return _Name(kind, resource.get("namespace", ""), resource["name"])
