"""The objects inside a member that decide how much room it has."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import Field

from moorage.api.base import Json, Labels, Quantities, View
from moorage.api.pod import MemberMeta, Pod
from moorage.api.selectors import Taint, Toleration


class NodeSpec(View):
    unschedulable: bool = False
    taints: list[Taint] = Field(default_factory=list)


class NodeStatus(View):
    allocatable: Quantities = Field(default_factory=dict)
    capacity: Quantities = Field(default_factory=dict)


class Node(View):
    metadata: MemberMeta
    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)


class ScopeRequirement(View):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = Field(default_factory=list)


class ScopeSelector(View):
    match_expressions: list[ScopeRequirement] = Field(default_factory=list)


class QuotaSpec(View):
    hard: Quantities = Field(default_factory=dict)
    scopes: list[str] = Field(default_factory=list)
    scope_selector: ScopeSelector | None = None


class QuotaStatus(View):
    hard: Quantities = Field(default_factory=dict)
    used: Quantities = Field(default_factory=dict)


class ResourceQuota(View):
    metadata: MemberMeta
    spec: QuotaSpec = Field(default_factory=QuotaSpec)
    status: QuotaStatus = Field(default_factory=QuotaStatus)


class LimitRangeItem(View):
    type: str
    min: Quantities = Field(default_factory=dict)
    max: Quantities = Field(default_factory=dict)
    default: Quantities = Field(default_factory=dict)
    default_request: Quantities = Field(default_factory=dict)
    max_limit_request_ratio: Quantities = Field(default_factory=dict)


class LimitRangeSpec(View):
    limits: list[LimitRangeItem] = Field(default_factory=list)


class LimitRange(View):
    metadata: MemberMeta
    spec: LimitRangeSpec = Field(default_factory=LimitRangeSpec)


class PriorityClass(View):
    metadata: MemberMeta
    value: int = 0
    global_default: bool = False


class Overhead(View):
    pod_fixed: Quantities = Field(default_factory=dict)


class RuntimeScheduling(View):
    node_selector: Labels = Field(default_factory=dict)
    tolerations: list[Toleration] = Field(default_factory=list)


class RuntimeClass(View):
    metadata: MemberMeta
    overhead: Overhead = Field(default_factory=Overhead)
    scheduling: RuntimeScheduling = Field(default_factory=RuntimeScheduling)


class Namespace(View):
    metadata: MemberMeta


class MemberObject(Protocol):
    @property
    def metadata(self) -> MemberMeta: ...


class Kind(NamedTuple):
    """A kind that is read from members. Unless the fact writer knows better, it is stored whole."""

    model: type[Any]
    api_version: str
    resource: str
    namespaced: bool = False
    feature: str = ""
    """What goes unchecked in a member that does not list it. With none, the kind is required."""
    stand_in: Json | None = None
    """The spec of one that cannot be read, where leaving it out would add room."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.resource}"


_NO_PODS = {"hard": {"pods": "0"}}
_NO_CPU = {"limits": [{"type": "Pod", "max": {"cpu": "0"}}]}

KINDS: Mapping[str, Kind] = {
    kind.model.__name__: kind
    for kind in (
        Kind(Node, "v1", "nodes"),
        Kind(Pod, "v1", "pods", namespaced=True),
        Kind(ResourceQuota, "v1", "resourcequotas", namespaced=True, stand_in=_NO_PODS),
        Kind(LimitRange, "v1", "limitranges", namespaced=True, stand_in=_NO_CPU),
        Kind(PriorityClass, "scheduling.k8s.io/v1", "priorityclasses"),
        Kind(RuntimeClass, "node.k8s.io/v1", "runtimeclasses"),
        Kind(Namespace, "v1", "namespaces"),
    )
}
MEMBER_KINDS = {name: kind.model for name, kind in KINDS.items()}
