"""Events and results, as they travel on the streams."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

import orjson

from moorage.api.base import Json, Model, describe
from moorage.api.binding import BINDING_API_VERSION, Binding
from moorage.api.cluster import Cluster
from moorage.api.errors import InvalidInput
from moorage.api.kinds.kind import End
from moorage.api.meta import DEFAULT_NAMESPACE, ObjectMeta, join_key
from moorage.api.policies.budget import Budget
from moorage.api.policies.override import OverridePolicy
from moorage.api.workload import Workload

MAX_EVENT_BYTES = 2 * 1024 * 1024
MAX_EVENT_DEPTH = 100

_TYPES = ("ADDED", "MODIFIED", "DELETED", "FINISHED")

BINDING_KINDS = ("ResourceBinding", "ClusterResourceBinding")
FleetObject = Cluster | OverridePolicy | Budget
"""What is stored with the fleet, and gets no result."""
FLEET_KINDS: dict[str, type[FleetObject]] = {
    "Cluster": Cluster,
    "OverridePolicy": OverridePolicy,
    "ClusterOverridePolicy": OverridePolicy,
    "FederatedResourceQuota": Budget,
}


class Reference(Model):
    """What a delete needs of an object."""

    kind: Literal[
        "ResourceBinding",
        "ClusterResourceBinding",
        "Cluster",
        "OverridePolicy",
        "ClusterOverridePolicy",
        "FederatedResourceQuota",
    ]
    metadata: ObjectMeta

    @staticmethod
    def to(key: str, kind: str | None = None) -> "Reference":
        """By its key. Without a `kind`, it is a binding."""
        namespace, name = split_key(key)
        metadata = {"name": name, "namespace": namespace or None}
        scoped = "ResourceBinding" if namespace else "ClusterResourceBinding"
        return Reference.parse({"kind": kind or scoped, "metadata": metadata})

    @property
    def key(self) -> str:
        if self.kind == "Cluster":
            return self.metadata.name
        if self.kind.startswith("Cluster"):
            return join_key(self.metadata.name)
        return join_key(self.metadata.namespace or DEFAULT_NAMESPACE, self.metadata.name)

    def as_binding(self) -> Json:
        """A binding of this name with an empty spec, to answer the delete of an unknown one."""
        resource = {"apiVersion": "unknown", "kind": "Unknown", "name": self.metadata.name}
        return {
            "apiVersion": BINDING_API_VERSION,
            "kind": self.kind,
            "metadata": self.metadata.to_dict(),
            "spec": {"resource": resource},
        }


@dataclass(frozen=True, slots=True)
class Event:
    """An object as it now is, or a `Reference` to one that is deleted or has finished."""

    object: Binding | FleetObject | Reference
    workload: Workload | None = None
    end: End | None = None
    """Of a binding that has finished."""

    @property
    def key(self) -> str:
        return self.object.name if isinstance(self.object, Cluster) else self.object.key

    @staticmethod
    def of(subject: Any, workload: Any = None) -> "Event":
        """From an object and its workload, each a model or its JSON."""
        if isinstance(subject, FleetObject):
            return Event(subject)
        kind = subject.get("kind") if isinstance(subject, Mapping) else None
        if isinstance(kind, str) and kind in FLEET_KINDS:
            return Event(FLEET_KINDS[kind].parse(subject))
        binding = subject if isinstance(subject, Binding) else Binding.parse(subject)
        known = workload is None or isinstance(workload, Workload)
        return Event(binding, workload if known else Workload.parse(workload))

    @staticmethod
    def parse(data: Any) -> "Event":
        """Read a Kubernetes watch event, with its optional `workload`."""
        if not isinstance(data, dict) or not isinstance(data.get("object"), dict):
            raise InvalidInput("an event is a JSON object with `type` and `object`")
        subject = data["object"]
        if data.get("type") not in _TYPES:
            raise InvalidInput(f"{describe(subject)}: type: should be one of {', '.join(_TYPES)}")
        finished = data["type"] == "FINISHED"
        if finished and subject.get("kind") not in BINDING_KINDS:
            raise InvalidInput(f"{describe(subject)}: type: only a binding can be FINISHED")
        if finished or data["type"] == "DELETED":
            named = {field: subject.get(field) for field in ("kind", "metadata")}
            return Event(Reference.parse(named), end=End.parse(data) if finished else None)
        return Event.of(subject, data.get("workload"))

    @staticmethod
    def from_json(raw: bytes) -> "Event":
        if len(raw) > MAX_EVENT_BYTES:
            raise InvalidInput(f"the event is larger than {MAX_EVENT_BYTES} bytes")
        try:
            data = orjson.loads(raw)
        except orjson.JSONDecodeError as error:
            raise InvalidInput(f"the event is not JSON: {error}") from None
        if raw.count(b"{") + raw.count(b"[") > MAX_EVENT_DEPTH and _depth(data) > MAX_EVENT_DEPTH:
            raise InvalidInput(f"the event is nested deeper than {MAX_EVENT_DEPTH} levels")
        return Event.parse(data)

    def to_json(self) -> bytes:
        kind = "DELETED" if isinstance(self.object, Reference) else "MODIFIED"
        data = {"type": "FINISHED" if self.end else kind, "object": self.object.to_dict()}
        if self.end:
            data |= self.end.to_dict()
        if self.workload:
            data["workload"] = self.workload.to_dict()
        raw = orjson.dumps(data)
        if len(raw) > MAX_EVENT_BYTES:
            name = describe(data["object"])
            raise InvalidInput(f"{name}: the event is larger than {MAX_EVENT_BYTES} bytes")
        return raw


def split_key(key: str) -> tuple[str, str]:
    """The namespace, which may be empty, and the name."""
    parts = [part.replace("%2F", "/").replace("%25", "%") for part in key.split("/", 1)]
    return (parts[0], parts[1]) if len(parts) == 2 else ("", parts[0])


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [c for item in level for c in (item.values() if isinstance(item, dict) else item)]
    return depth


class ResultType(StrEnum):
    DECIDED = "DECIDED"
    UNCHANGED = "UNCHANGED"
    SKIPPED = "SKIPPED"
    DELETED = "DELETED"


@dataclass(frozen=True, slots=True)
class Result:
    type: ResultType
    binding: Binding
    """The binding as it now stands."""
    event_id: str
    """The stream ID of the newest event that this result covers."""
    id: str
    """Its own stream ID, from which `Client.follow` can resume."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """Proof that Redis accepted an event, and what `Client.wait` needs to find its result."""

    key: str
    """The object's `namespace/name`, or its name if it has no namespace."""
    event_id: str
    results_after: str
    """The newest result when the event was published."""
    answered: bool = True
    """Whether a result will follow. Only bindings get one."""


def stream_order(stream_id: str) -> tuple[int, int]:
    milliseconds, _, sequence = stream_id.partition("-")
    return int(milliseconds), int(sequence or 0)
