"""The objects inside a member that decide how much room it has."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import Field, model_validator

from moorage.api.base import Json, Labels, Quantities, Reported, Timestamp, View
from moorage.api.kinds import trainer
from moorage.api.kinds.expression import dig
from moorage.api.member import devices, storage
from moorage.api.pod import MemberMeta, Pod
from moorage.api.selectors import Taint, Toleration
from moorage.api.workload import PREEMPTIBLE


class NodeSpec(View):
    unschedulable: bool = False
    taints: list[Taint] = Field(default_factory=list)


class NodeInfo(View):
    kubelet_version: str = ""


class NodeMeta(MemberMeta):
    creation_timestamp: Timestamp | None = None


class NodeStatus(View):
    node_info: NodeInfo = Field(default_factory=NodeInfo)
    allocatable: Quantities = Field(default_factory=dict)
    capacity: Quantities = Field(default_factory=dict)


class Node(Reported):
    metadata: NodeMeta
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


class ResourceQuota(Reported):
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


class LimitRange(Reported):
    metadata: MemberMeta
    spec: LimitRangeSpec = Field(default_factory=LimitRangeSpec)


class PriorityClass(Reported):
    metadata: MemberMeta
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"
    moorage_preemptible: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_its_annotation(cls, data: Any) -> Any:
        is_marked = dig(data, ("metadata", "annotations", PREEMPTIBLE)) == "true"
        return data | {"mooragePreemptible": True} if is_marked else data


class Overhead(View):
    pod_fixed: Quantities = Field(default_factory=dict)


class RuntimeScheduling(View):
    node_selector: Labels = Field(default_factory=dict)
    tolerations: list[Toleration] = Field(default_factory=list)


class RuntimeClass(Reported):
    metadata: MemberMeta
    overhead: Overhead = Field(default_factory=Overhead)
    scheduling: RuntimeScheduling = Field(default_factory=RuntimeScheduling)


class NamespaceAnnotations(View):
    node_selector: str = Field(default="", alias="scheduler.alpha.kubernetes.io/node-selector")


class NamespaceMeta(MemberMeta):
    annotations: NamespaceAnnotations = Field(default_factory=NamespaceAnnotations)


class NamespaceStatus(View):
    phase: str = ""


class Namespace(Reported):
    metadata: NamespaceMeta
    status: NamespaceStatus = Field(default_factory=NamespaceStatus)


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
    is_common: bool = True
    """Whether a member that does not serve it is worth a warning."""
    earlier_versions: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.resource}"

    @property
    def paths(self) -> list[str]:
        """The newest first."""
        earlier = (f"/apis/{self.group}/{v}/{self.resource}" for v in self.earlier_versions)
        return [self.path, *earlier]


_STORAGE, _DEVICES = "storage.k8s.io/v1", "resource.k8s.io/v1"
_NO_PODS = {"hard": {"pods": "0"}}
_NO_CPU = {"limits": [{"type": "Pod", "max": {"cpu": "0"}}]}

MODELLED = (1, 37)
"""The newest Kubernetes whose rules Moorage follows."""


def _runtime(model: type[Any], namespaced: bool) -> Kind:
    version, resource = f"{trainer.GROUP}/v1alpha1", f"{model.__name__.lower()}s"
    return Kind(model, version, resource, namespaced, "runtimes", is_common=False)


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
        Kind(storage.PersistentVolumeClaim, "v1", "persistentvolumeclaims", True, "volumes"),
        Kind(storage.PersistentVolume, "v1", "persistentvolumes", False, "volumes"),
        Kind(storage.StorageClass, _STORAGE, "storageclasses", False, "volumes"),
        Kind(storage.CSINode, _STORAGE, "csinodes", False, "volumes"),
        Kind(storage.CSIDriver, _STORAGE, "csidrivers", False, "volumes"),
        Kind(storage.CSIStorageCapacity, _STORAGE, "csistoragecapacities", True, "volumes"),
        Kind(storage.VolumeAttachment, _STORAGE, "volumeattachments", False, "volumes"),
        Kind(devices.DeviceClass, _DEVICES, "deviceclasses", False, "devices"),
        Kind(devices.ResourceSlice, _DEVICES, "resourceslices", False, "devices"),
        Kind(devices.ResourceClaim, _DEVICES, "resourceclaims", True, "devices"),
        Kind(devices.ResourceClaimTemplate, _DEVICES, "resourceclaimtemplates", True, "devices"),
        Kind(
            devices.DeviceTaintRule,
            *(_DEVICES, "devicetaintrules", False, "device taints"),
            is_common=False,
            earlier_versions=("v1beta2", "v1alpha3"),
        ),
        _runtime(trainer.TrainingRuntime, namespaced=True),
        _runtime(trainer.ClusterTrainingRuntime, namespaced=False),
    )
}
MEMBER_KINDS = {name: kind.model for name, kind in KINDS.items()}
