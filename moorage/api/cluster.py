"""Karmada's `Cluster`."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from moorage.api.base import Count, Model, Quantities, Quantity
from moorage.api.member_settings import check_settings
from moorage.api.meta import ObjectMeta
from moorage.api.selectors import Taint

CLUSTER_API_VERSION = "cluster.karmada.io/v1alpha1"


class Cordon(StrEnum):
    NONE = ""
    CORDONED = "cordoned"
    DRAINING = "draining"
    DRAINING_ALL = "draining-all"
    """Workloads leave even though their volumes stay behind."""
    EMPTIED = "emptied"
    """Draining, with no workload left, so that all else may leave. Only a drain leads to it."""

    @property
    def awaits_workloads(self) -> bool:
        return self in (Cordon.DRAINING, Cordon.DRAINING_ALL)


class GradeRange(Model):
    name: str
    min: Quantity = "0"


class ResourceModel(Model):
    grade: Count = 0
    ranges: list[GradeRange] = Field(default_factory=list)


class ClusterSpec(Model):
    provider: str = ""
    region: str = ""
    zone: str = ""
    zones: list[str] = Field(default_factory=list)
    taints: list[Taint] = Field(default_factory=list)
    resource_models: list[ResourceModel] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _drop_credentials(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if key not in ("proxyHeader", "proxyURL")}


class ApiResource(Model):
    kind: str


class ApiEnablement(Model):
    group_version: str
    resources: list[ApiResource] = Field(default_factory=list)


class GradeCount(Model):
    grade: Count = 0
    count: Count = 0


class ResourceSummary(Model):
    allocatable: Quantities = Field(default_factory=dict)
    allocated: Quantities = Field(default_factory=dict)
    allocating: Quantities = Field(default_factory=dict)
    allocatable_modelings: list[GradeCount] = Field(default_factory=list)


class ClusterCondition(Model):
    type: str = ""
    status: str = ""


class ClusterStatus(Model):
    conditions: list[ClusterCondition] = Field(default_factory=list)
    api_enablements: list[ApiEnablement] = Field(default_factory=list)
    resource_summary: ResourceSummary | None = None


class Cluster(Model):
    """A member cluster. One with no `status` serves every API."""

    api_version: str = CLUSTER_API_VERSION
    kind: Literal["Cluster"] = "Cluster"
    metadata: ObjectMeta
    spec: ClusterSpec = Field(default_factory=ClusterSpec)
    status: ClusterStatus | None = None

    @field_validator("metadata")
    @classmethod
    def _settings_are_valid(cls, metadata: ObjectMeta) -> ObjectMeta:
        check_settings(metadata.annotations)
        return metadata

    @classmethod
    def named(cls, name: str) -> "Cluster":
        """What stands for a member that has no `Cluster` object."""
        return cls(api_version=CLUSTER_API_VERSION, kind="Cluster", metadata=ObjectMeta(name=name))

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def ready(self) -> bool | None:
        """`None` if it has no `Ready` condition."""
        conditions = self.status.conditions if self.status else ()
        return next((c.status == "True" for c in conditions if c.type == "Ready"), None)
