"""The parts of a pod that decide where it can run. The rest, `env` above all, is dropped."""

from typing import Any, Literal

from pydantic import Field, model_validator

from moorage.api.base import Count, Labels, Name, Quantities, Reported, Timestamp, View
from moorage.api.claims import ClaimStatus, PodResourceClaim, Volume
from moorage.api.selectors import LabelSelector, NodeSelector, Toleration

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"


class Present(View):
    """Something whose presence matters and whose content does not."""


class Resources(View):
    requests: Quantities = Field(default_factory=dict)
    limits: Quantities = Field(default_factory=dict)


class Port(View):
    container_port: Count = 0
    host_port: Count = 0
    host_ip: str = Field(default="", alias="hostIP")
    protocol: str = "TCP"


class Container(View):
    name: str = ""
    resources: Resources = Field(default_factory=Resources)
    ports: list[Port] = Field(default_factory=list)
    restart_policy: str = ""


class PodAffinityTerm(View):
    topology_key: Name
    label_selector: LabelSelector | None = None
    namespaces: list[str] = Field(default_factory=list)
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] = Field(default_factory=list)
    mismatch_label_keys: list[str] = Field(default_factory=list)


class WeightedTerm(View):
    pod_affinity_term: PodAffinityTerm


class PodAffinity(View):
    required: list[PodAffinityTerm] = Field(default_factory=list, alias=_REQUIRED)
    # Kept for the CrossNamespacePodAffinity quota scope, which counts soft terms too.
    preferred: list[WeightedTerm] = Field(default_factory=list, alias=_PREFERRED)


class NodeAffinity(View):
    required: NodeSelector | None = Field(default=None, alias=_REQUIRED)


class Affinity(View):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class TopologySpread(View):
    topology_key: Name
    max_skew: Count = Field(ge=1)
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Count = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: list[str] = Field(default_factory=list)


class Topology(View):
    """The node label of which a workload's pods must, or should, share a value."""

    key: Name
    required: bool


class PodSpec(View):
    containers: list[Container] = Field(default_factory=list)
    init_containers: list[Container] = Field(default_factory=list)
    resources: Resources | None = None
    overhead: Quantities = Field(default_factory=dict)
    node_name: str = ""
    node_selector: Labels = Field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: list[Toleration] = Field(default_factory=list)
    topology_spread_constraints: list[TopologySpread] = Field(default_factory=list)
    host_network: bool = False
    priority_class_name: str = ""
    runtime_class_name: str = ""
    scheduler_name: str = ""
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int | None = None
    volumes: list[Volume] = Field(default_factory=list)
    resource_claims: list[PodResourceClaim] = Field(default_factory=list)
    scheduling_gates: list[Present] = Field(default_factory=list)
    least: Quantities | None = Field(default=None, alias="moorageLeastRequests")
    """Not Kubernetes': what the pod is known to request at least, whatever defaults it is given."""
    unknown: str = Field(default="", alias="moorageUnknownSize")
    """Not Kubernetes': why its size cannot be told. No member then has room for it."""
    topology: Topology | None = Field(default=None, alias="moorageTopology")
    """Not Kubernetes': what its template's annotations say."""
    dispatched: bool = Field(default=False, alias="moorageDispatched")
    """Not Kubernetes': the dispatcher creates it, steers it to its nodes, and brings no claim."""


class TopologyAnnotations(View):
    required: str = Field(default="", alias=REQUIRED_TOPOLOGY)
    preferred: str = Field(default="", alias=PREFERRED_TOPOLOGY)


class TemplateMeta(View):
    labels: Labels = Field(default_factory=dict)
    annotations: TopologyAnnotations | None = Field(default=None, exclude=True)


class PodTemplate(View):
    metadata: TemplateMeta = Field(default_factory=TemplateMeta)
    spec: PodSpec

    @model_validator(mode="before")
    @classmethod
    def _topology_goes_with_the_pod(cls, data: Any) -> Any:
        try:
            given = data["metadata"]["annotations"]
            required, preferred = given.get(REQUIRED_TOPOLOGY), given.get(PREFERRED_TOPOLOGY)
            topology = {"key": required or preferred, "required": bool(required)}
            spec = {**data.get("spec", {}), "moorageTopology": topology}
        except (AttributeError, KeyError, TypeError):
            return data
        return {**data, "spec": spec} if required or preferred else data


class OwnerReference(View):
    kind: str
    name: str
    controller: bool = False


class MemberMeta(View):
    """The metadata of an object inside a member."""

    name: Name
    namespace: str = ""
    labels: Labels = Field(default_factory=dict)
    owner_references: list[OwnerReference] = Field(default_factory=list)
    deletion_timestamp: Timestamp | None = None
    deletion_grace_period_seconds: int | None = None


class ContainerStatus(View):
    name: str = ""
    allocated_resources: Quantities = Field(default_factory=dict)
    resources: Resources | None = None


class PodCondition(View):
    type: str
    status: str = ""
    reason: str = ""
    last_transition_time: Timestamp | None = None


class PodStatus(View):
    phase: str = ""
    nominated_node_name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities = Field(default_factory=dict)
    resource_claim_statuses: list[ClaimStatus] = Field(default_factory=list)
    extended_resource_claim_status: ClaimStatus | None = None
    conditions: list[PodCondition] = Field(default_factory=list)
    container_statuses: list[ContainerStatus] = Field(default_factory=list)
    init_container_statuses: list[ContainerStatus] = Field(default_factory=list)


class Pod(Reported):
    metadata: MemberMeta
    spec: PodSpec = Field(default_factory=PodSpec)
    status: PodStatus = Field(default_factory=PodStatus)
