"""Karmada's `placement`, as bindings and policies carry it."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field

from moorage.api.base import Count, Model
from moorage.api.selectors import LabelSelector, Requirement, Toleration

PLUGINS = (
    "APIEnablement",
    "ClusterAffinity",
    "ClusterEviction",
    "ClusterLocality",
    "SpreadConstraint",
    "TaintToleration",
    "WorkloadAffinity",
    "WorkloadAntiAffinity",
)
"""karmada-scheduler's filters and scores, by the names that its `--plugins` takes."""


class FieldRequirement(Requirement):
    key: Literal["provider", "region", "zone"]
    operator: Literal["In", "NotIn"]


class FieldSelector(Model):
    match_expressions: list[FieldRequirement] = Field(default_factory=list)


class ClusterAffinity(Model):
    cluster_names: list[str] = Field(default_factory=list)
    exclude: list[str] = Field(default_factory=list)
    label_selector: LabelSelector | None = None
    field_selector: FieldSelector | None = None


class OverflowAffinity(ClusterAffinity):
    affinity_name: str


class AffinityTerm(ClusterAffinity):
    affinity_name: str
    overflow_affinities: list[OverflowAffinity] = Field(default_factory=list)


class SpreadConstraint(Model):
    spread_by_field: Literal["", "cluster", "region", "zone", "provider"] = ""
    spread_by_label: str = ""
    min_groups: Count = 0
    max_groups: Count = 0


class StaticWeight(Model):
    target_cluster: ClusterAffinity
    weight: Annotated[int, Field(strict=True, ge=0, le=2**63 - 1)]


class WeightPreference(Model):
    static_weight_list: list[StaticWeight] = Field(default_factory=list)
    dynamic_weight: Literal["", "AvailableReplicas"] = ""


class ReplicaScheduling(Model):
    replica_scheduling_type: Literal["", "Duplicated", "Divided"] = ""
    replica_division_preference: Literal["", "Aggregated", "Weighted"] = ""
    weight_preference: WeightPreference | None = None


class GroupRule(Model):
    group_by_label_key: str


class WorkloadAffinity(Model):
    affinity: GroupRule | None = None
    anti_affinity: GroupRule | None = None


class Placement(Model):
    cluster_affinity: ClusterAffinity | None = None
    cluster_affinities: list[AffinityTerm] = Field(default_factory=list)
    cluster_tolerations: list[Toleration] = Field(default_factory=list)
    spread_constraints: list[SpreadConstraint] = Field(default_factory=list)
    replica_scheduling: ReplicaScheduling | None = None
    workload_affinity: WorkloadAffinity | None = None

    @cached_property
    def text(self) -> str:
        """The JSON that the applied-placement annotation holds, and that caches are keyed by."""
        return self.model_dump_json(exclude_unset=True, exclude_none=True)

    def __copy__(self) -> Self:
        copy = super().__copy__()
        copy.__dict__.pop("text", None)  # It is copied to be changed.
        return copy
