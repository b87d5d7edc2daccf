"""Karmada's `FederatedResourceQuota`: a namespace's budget over all clusters, and its share.

`staticAssignments` is dropped. Karmada makes a ResourceQuota in each member from it, which counts
there like any other, and enforces `overall` in the same way with or without it.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

import orjson
from pydantic import Field, model_validator

from moorage.api.base import Quantities, View
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    PODS,
    Amounts,
    amount,
    is_extended,
    is_hugepages,
)
from moorage.api.workload import PREEMPTIBLE, WorkloadMeta

BUDGET_KIND = "FederatedResourceQuota"
WEIGHT = "moorage/weight"
GUARANTEED = "moorage/guaranteed"
MAX_WEIGHT = 1_000_000

_LIMITS = {f"limits.{name}" for name in (CPU, MEMORY, EPHEMERAL_STORAGE)}
_BY_DEVICE_CLASS = ".deviceclass.resource.k8s.io/devices"


class BudgetSpec(View):
    overall: Quantities = Field(max_length=256)


class Budget(View):
    api_version: str = "policy.karmada.io/v1alpha1"
    kind: Literal["FederatedResourceQuota"]
    metadata: WorkloadMeta
    spec: BudgetSpec

    @model_validator(mode="after")
    def _annotations_are_valid(self) -> Self:
        for name in self.metadata.annotations.keys() - {WEIGHT, GUARANTEED, PREEMPTIBLE}:
            known = f"{WEIGHT} and {GUARANTEED}, or {PREEMPTIBLE}"
            raise ValueError(f"annotation {name[:317]!r} is unknown; a quota takes {known}")
        if self.metadata.annotations.get(PREEMPTIBLE, "true") not in ("true", "false"):
            raise ValueError(f'annotation {PREEMPTIBLE} must be "true" or "false"')
        _ = self.weight, self.guaranteed
        return self

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or DEFAULT_NAMESPACE

    @property
    def key(self) -> str:
        return join_key(self.namespace, self.metadata.name)

    @cached_property
    def limits(self) -> Amounts:
        """The most of each resource that the namespace's pods may have, and of `pods`."""
        return _by_resource(self.spec.overall)

    @property
    def uncounted(self) -> list[str]:
        """The keys of `overall` that are about something else, such as `count/secrets`."""
        return [key for key in self.spec.overall if not resource_of(key)]

    @property
    def is_preemptible(self) -> bool:
        """Whether every binding of its namespace is."""
        return self.metadata.annotations.get(PREEMPTIBLE) == "true"

    @property
    def weight(self) -> float | None:
        """The namespace's weight in fair share, if this quota gives one."""
        if (text := self.metadata.annotations.get(WEIGHT)) is None:
            return None
        try:
            weight = float(text)
        except ValueError:
            weight = math.nan
        if not 1 / MAX_WEIGHT <= weight <= MAX_WEIGHT:
            raise ValueError(
                f"annotation {WEIGHT} must be a number above 0 and at most {MAX_WEIGHT}, "
                f"not {text[:60]!r}"
            )
        return weight

    @cached_property
    def guaranteed(self) -> Amounts:
        """What the namespace may take back from those that borrow it."""
        try:
            given = orjson.loads(self.metadata.annotations.get(GUARANTEED, "{}"))
        except orjson.JSONDecodeError:
            given = None
        if not isinstance(given, dict) or not all(map(resource_of, given)):
            example = '{"cpu": "40", "nvidia.com/gpu": 8}'
            raise ValueError(f"annotation {GUARANTEED} must be a JSON map of requests: {example}")
        try:
            return _by_resource({key: str(value) for key, value in given.items()})
        except ValueError as error:
            raise ValueError(f"annotation {GUARANTEED}: {error}") from None


def resource_of(key: str) -> str | None:
    """What a key of a quota stands for, if a budget counts that."""
    if key in _LIMITS or key.endswith(_BY_DEVICE_CLASS):
        return key
    name = key.removeprefix("requests.")
    if name.startswith(("limits.", "count/")) or ".k8s.io/" in name:
        return None
    known = name in (CPU, MEMORY, EPHEMERAL_STORAGE, PODS)
    return name if known or is_hugepages(name) or is_extended(name) else None


def _by_resource(quantities: Mapping[str, str]) -> Amounts:
    """`cpu` and `requests.cpu` are one resource, so the lower holds."""
    least: Amounts = {}
    for key, text in quantities.items():
        if resource := resource_of(key):
            value = amount(resource, text)
            least[resource] = min(value, least.get(resource, value))
    return least
