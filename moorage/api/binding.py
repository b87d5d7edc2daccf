"""Karmada's `ResourceBinding` and `ClusterResourceBinding`."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field

from moorage.api.base import MAX_COUNT, Count, Labels, Model, Name, Quantities, Timestamp, View
from moorage.api.meta import DEFAULT_NAMESPACE, Generation, ObjectMeta, join_key
from moorage.api.policies.placement import Placement
from moorage.api.selectors import NodeSelector, Toleration

BINDING_API_VERSION = "work.karmada.io/v1alpha2"
APPLIED_PLACEMENT = "policy.karmada.io/applied-placement"
DEFAULT_SCHEDULER = "default-scheduler"
SCHEDULED = "Scheduled"
FINISHED = "Finished"
SUSPENDED = "Suspended"
"""The condition of a binding whose workload is."""
PREEMPTED = "Preempted"
"""The condition of the one result that takes a victim's replicas."""
# Annotations by which a bridge tells workers its own settings. They never reach the API server.
BRIDGED_AS = "moorage-bridge/scheduler-name"
BRIDGE_KEEPS_EMPTY_TARGETS = "moorage-bridge/keep-empty-targets"
BRIDGE_DISABLED_PLUGINS = "moorage-bridge/disabled-plugins"
DISPATCHED = "moorage-dispatcher/digest"
"""On a binding of the dispatcher's: a digest of what it was made from."""
MOVE = "moorage-bridge/move"
"""An `Overlap`, as JSON. Unlike the bridge's settings, it is kept in the API server."""
POLICY_LABELS = (
    "propagationpolicy.karmada.io/permanent-id",
    "clusterpropagationpolicy.karmada.io/permanent-id",
)

_key = lru_cache(maxsize=8192)(join_key)


class Reason(StrEnum):
    """The reasons that Moorage gives on the `Scheduled` condition."""

    SUCCESS = "Success"
    NO_CLUSTER_FIT = "NoClusterFit"
    UNSCHEDULABLE = "Unschedulable"
    SCHEDULER_ERROR = "SchedulerError"
    QUOTA_EXCEEDED = "QuotaExceeded"


class ResourceReference(Model):
    api_version: Name
    kind: Name
    namespace: str = ""
    name: Name
    uid: str = ""


class NodeClaim(Model):
    node_selector: Labels = Field(default_factory=dict)
    hard_node_affinity: NodeSelector | None = None
    tolerations: list[Toleration] = Field(default_factory=list)


class ReplicaRequirements(Model):
    resource_request: Quantities = Field(default_factory=dict)
    node_claim: NodeClaim | None = None
    namespace: str = ""
    priority_class_name: str = ""


class Component(Model):
    name: str = ""
    replicas: Count = 0
    replica_requirements: ReplicaRequirements | None = None


class TargetCluster(Model):
    name: Name
    replicas: Count = 0
    components: list[Component] = Field(default_factory=list)


class EvictionTask(Model):
    from_cluster: str


class Suspension(Model):
    scheduling: bool = False


class SchedulePriority(Model):
    priority: Annotated[int, Field(strict=True, ge=-MAX_COUNT - 1, le=MAX_COUNT)] = 0


class WorkloadGroups(Model):
    affinity_group: str = ""
    anti_affinity_group: str = ""


class BindingSpec(Model):
    resource: ResourceReference
    replicas: Count = 0
    replica_requirements: ReplicaRequirements | None = None
    components: list[Component] = Field(default_factory=list)
    placement: Placement | None = None
    clusters: list[TargetCluster] = Field(default_factory=list)
    graceful_eviction_tasks: list[EvictionTask] = Field(default_factory=list)
    required_by: list[dict[str, Any]] | None = None
    scheduler_name: str = ""
    suspension: Suspension | None = None
    schedule_priority: SchedulePriority | None = None
    reschedule_triggered_at: Timestamp | None = None
    workload_affinity_groups: WorkloadGroups | None = None


class Condition(Model):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: Timestamp | None = None


class AggregatedStatus(Model):
    cluster_name: str
    health: str = ""
    status: dict[str, Any] = Field(default_factory=dict)


class BindingStatus(Model):
    conditions: list[Condition] = Field(default_factory=list)
    scheduler_observed_generation: Generation = 0
    scheduler_observing_affinity_name: str = ""
    last_scheduled_time: Timestamp | None = None
    aggregated_status: list[AggregatedStatus] = Field(default_factory=list)


class Overlap(View):
    """A move under way, and how the binding stood before it, so that it can be called off."""

    old: dict[str, Count]
    """The replicas that run until the binding's targets are ready."""
    since: Timestamp
    why: str = ""
    is_failback: bool = False
    can_be_undone: bool = False
    """Its cause is something that could be taken back, such as a drain or an edit."""
    placement: str = ""
    affinity_name: str = ""
    scheduled_at: Timestamp | None = None
    size: str = ""
    requests: dict[str, int] = Field(default_factory=dict)

    def leaving(self, targets: Mapping[str, int]) -> list[str]:
        """The clusters that run more than they will."""
        return [name for name, has in self.old.items() if has > targets.get(name, -1)]


class Binding(Model):
    """A `ResourceBinding` or a `ClusterResourceBinding`: the two differ only in scope."""

    api_version: str = BINDING_API_VERSION
    kind: Literal["ResourceBinding", "ClusterResourceBinding"]
    metadata: ObjectMeta
    spec: BindingSpec
    status: BindingStatus = Field(default_factory=BindingStatus)

    @property
    def namespace(self) -> str:
        return namespace_of(self.kind, self.metadata)

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for a `ClusterResourceBinding`."""
        return _key(self.namespace, self.metadata.name)

    @property
    def priority(self) -> int:
        return self.spec.schedule_priority.priority if self.spec.schedule_priority else 0

    @property
    def is_attached(self) -> bool:
        """Whether it only follows the bindings that require it, as a ConfigMap does its pods."""
        return self.spec.placement is None and bool(self.spec.required_by)

    @property
    def is_finished(self) -> bool:
        finished = self._condition(FINISHED)
        return finished is not None and finished.status == "True"

    @property
    def disabled_plugins(self) -> frozenset[str]:
        """The filters and scores that its bridge's `--plugins` turns off."""
        names = self.metadata.annotations.get(BRIDGE_DISABLED_PLUGINS)
        return frozenset(names.split(",")) if names else frozenset()

    @property
    def is_bridged(self) -> bool:
        return BRIDGED_AS in self.metadata.annotations

    @property
    def policy(self) -> str:
        """The ID of the propagation policy that has claimed it."""
        return next(filter(None, map(self.metadata.labels.get, POLICY_LABELS)), "")

    @property
    def overlap(self) -> Overlap | None:
        with suppress(KeyError, ValueError):
            return Overlap.model_validate_json(self.metadata.annotations[MOVE])
        return None

    def with_overlap(self, overlap: Overlap | None) -> "Binding":
        annotations = {k: v for k, v in self.metadata.annotations.items() if k != MOVE}
        if overlap:
            annotations[MOVE] = overlap.model_dump_json(exclude_defaults=True, by_alias=True)
        metadata = self.metadata.model_copy(update={"annotations": annotations})
        return self.model_copy(update={"metadata": metadata})

    def without_overlap_in(self, clusters: Collection[str]) -> "Binding":
        """Nothing beyond its targets runs in these any longer."""
        if (overlap := self.overlap) is None:
            return self
        old = {n: has for n, has in overlap.old.items() if n not in clusters}
        old |= {
            n: min(has, overlap.old.get(n, 0)) for n, has in self.targets.items() if n in clusters
        }
        return self.with_overlap(overlap.model_copy(update={"old": old}))

    @property
    def targets(self) -> dict[str, int]:
        """Replicas by target cluster, in the order of `spec.clusters`."""
        clusters = self.spec.clusters
        return {target.name: target.replicas for target in clusters} if clusters else {}

    @property
    def scheduled(self) -> Condition | None:
        """The `Scheduled` condition, which holds the outcome of the last decision."""
        return self._condition(SCHEDULED)

    def _condition(self, kind: str) -> Condition | None:
        for condition in self.status.conditions:
            if condition.type == kind:
                return condition
        return None

    @property
    def groups(self) -> dict[str, str]:
        """Keys of its workload groups, under `affinity` and `anti-affinity`."""
        named = self.spec.workload_affinity_groups
        if named is None:
            return {}
        names = {"affinity": named.affinity_group, "anti-affinity": named.anti_affinity_group}
        return {kind: join_key(kind, self.namespace, name) for kind, name in names.items() if name}


def namespace_of(kind: str, metadata: ObjectMeta) -> str:
    return "" if kind == "ClusterResourceBinding" else metadata.namespace or DEFAULT_NAMESPACE
