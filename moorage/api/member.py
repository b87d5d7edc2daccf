"""The objects inside a member that decide how much room it has."""

from typing import Literal

from pydantic import Field

from moorage.api.base import Labels, Quantities, View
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


MemberObject = Node | Pod | ResourceQuota | LimitRange | PriorityClass | RuntimeClass | Namespace

MEMBER_KINDS: dict[str, type[MemberObject]] = {
    "Node": Node,
    "Pod": Pod,
    "ResourceQuota": ResourceQuota,
    "LimitRange": LimitRange,
    "PriorityClass": PriorityClass,
    "RuntimeClass": RuntimeClass,
    "Namespace": Namespace,
}
