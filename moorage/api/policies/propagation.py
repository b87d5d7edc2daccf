"""Karmada's `PropagationPolicy` and `ClusterPropagationPolicy`."""

from enum import IntEnum
from typing import Annotated, Literal

from pydantic import Field

from moorage.api.base import MAX_COUNT, Name, View
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.api.policies.placement import Placement
from moorage.api.selectors import LabelSelector
from moorage.api.workload import Workload, WorkloadMeta


class Precision(IntEnum):
    """How closely a selector picks out a workload. Among equal priorities the greater wins."""

    KIND = 1
    LABELS = 2
    NAME = 3


class ResourceSelector(View):
    api_version: Name
    kind: Name
    namespace: str = ""
    name: str = ""
    label_selector: LabelSelector | None = None

    def precision(self, workload: Workload, namespace: str) -> Precision | None:
        """How it selects the workload, or `None` if it does not."""
        if (self.api_version, self.kind) != (workload.api_version, workload.kind):
            return None
        if self.namespace not in ("", namespace):
            return None
        if self.name:
            return Precision.NAME if self.name == workload.metadata.name else None
        if self.label_selector is None:
            return Precision.KIND
        return Precision.LABELS if self.label_selector.matches(workload.metadata.labels) else None


class PriorityReference(View):
    priority_class_source: Literal["KubePriorityClass"] = "KubePriorityClass"
    priority_class_name: Name


class PolicySpec(View):
    resource_selectors: list[ResourceSelector] = Field(min_length=1)
    placement: Placement = Field(default_factory=Placement)
    priority: Annotated[int, Field(strict=True, ge=-MAX_COUNT - 1, le=MAX_COUNT)] = 0
    scheduler_name: str = ""
    schedule_priority: PriorityReference | None = None


class Policy(View):
    """Either kind of policy, cut down to what bears on scheduling."""

    kind: Literal["PropagationPolicy", "ClusterPropagationPolicy"]
    metadata: WorkloadMeta
    spec: PolicySpec

    @property
    def namespace(self) -> str:
        """The one namespace whose workloads it can select, or "" for a cluster-wide policy."""
        if self.kind == "ClusterPropagationPolicy":
            return ""
        return self.metadata.namespace or DEFAULT_NAMESPACE
