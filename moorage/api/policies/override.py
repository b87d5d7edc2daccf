"""Karmada's `OverridePolicy` and `ClusterOverridePolicy`, cut down to what can change a pod.

Image, command, args and annotation overriders cannot, and a field overrider only edits the text
inside one string. They are dropped, as is each patch, or part of one, that scheduling never reads.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from moorage.api.base import Labels, Name, View
from moorage.api.kinds.fields import Fields, below, pruned
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.policies.placement import ClusterAffinity
from moorage.api.policies.propagation import Precision, ResourceSelector
from moorage.api.workload import Workload, every_kinds_fields, fields_read

OVERRIDE_KINDS = ("OverridePolicy", "ClusterOverridePolicy")
MAX_RULES = 1000
MAX_PATCHES = 1000

Operator = Literal["add", "remove", "replace"]


class Patch(View):
    """One operation of a JSON patch."""

    path: str = Field(max_length=2048)
    operator: Operator
    value: Any = None

    @field_validator("path")
    @classmethod
    def _is_a_pointer(cls, path: str) -> str:
        if not path.startswith("/"):
            raise ValueError("should start with a slash, as in /spec/replicas")
        return path

    @property
    def steps(self) -> list[str]:
        return [step.replace("~1", "/").replace("~0", "~") for step in self.path.split("/")[1:]]


class LabelChange(View):
    operator: Operator
    value: Labels = Field(default_factory=dict)


class Overriders(View):
    labels_overrider: list[LabelChange] = Field(default_factory=list, max_length=MAX_PATCHES)
    plaintext: list[Patch] = Field(default_factory=list, max_length=MAX_PATCHES)


class OverrideRule(View):
    target_cluster: ClusterAffinity | None = None
    overriders: Overriders = Field(default_factory=Overriders)


class OverrideSpec(OverrideRule):
    """An older form has the fields of its one rule here. Parsing moves them to `overrideRules`."""

    resource_selectors: list[ResourceSelector] = Field(default_factory=list)
    override_rules: list[OverrideRule] = Field(default_factory=list, max_length=MAX_RULES)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.override_rules and (self.target_cluster or self.overriders != Overriders()):
            raise ValueError("overrideRules cannot stand beside targetCluster or overriders")
        return self


class OverrideMeta(View):
    name: Name
    namespace: str = ""


class OverridePolicy(View):
    """Either kind of override policy."""

    api_version: str = "policy.karmada.io/v1alpha1"
    kind: Literal["OverridePolicy", "ClusterOverridePolicy"]
    metadata: OverrideMeta
    spec: OverrideSpec

    @field_validator("spec")
    @classmethod
    def _cut_down(cls, spec: OverrideSpec) -> OverrideSpec:
        selectors = spec.resource_selectors
        trees = [fields_read(s.api_version, s.kind) for s in selectors] or every_kinds_fields()
        rules = (_cut_down(rule, trees) for rule in spec.override_rules or [spec])
        return OverrideSpec(resource_selectors=selectors, override_rules=list(filter(None, rules)))

    @property
    def namespace(self) -> str:
        """The one namespace whose workloads it can select, or "" for a cluster-wide policy."""
        if self.kind == "ClusterOverridePolicy":
            return ""
        return self.metadata.namespace or DEFAULT_NAMESPACE

    @property
    def key(self) -> str:
        return join_key(self.namespace, self.metadata.name)

    @property
    def changes_pods(self) -> bool:
        return bool(self.spec.override_rules)

    def precision(self, workload: Workload, namespace: str) -> Precision | None:
        """How it selects the workload, or `None` if it does not. With no selector it takes all."""
        if not self.spec.resource_selectors:
            return Precision.KIND
        found = (s.precision(workload, namespace) for s in self.spec.resource_selectors)
        return max(filter(None, found), default=None)


def _cut_down(rule: OverrideRule, trees: Sequence[Fields]) -> OverrideRule | None:
    patches = []
    for patch in rule.overriders.plaintext:
        inner = trees
        for step in patch.steps:
            # A path that goes on below a plain value can match nothing, which its note will say.
            if inner and not any(inner) and patch.operator != "remove":
                patch = patch.model_copy(update={"value": None})
                break
            inner = below(inner, step)
        if inner:
            patches.append(patch.model_copy(update={"value": pruned(patch.value, inner)}))
    # A workload's labels are a bare Pod's own, and later policies select by them.
    labels = rule.overriders.labels_overrider
    if not patches and not labels:
        return None
    overriders = Overriders(labels_overrider=labels, plaintext=patches)
    return OverrideRule(target_cluster=rule.target_cluster, overriders=overriders)
