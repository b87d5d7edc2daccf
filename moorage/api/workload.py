"""The object that a binding places, cut down to what scheduling needs."""

from functools import lru_cache
from typing import Any

from pydantic import Field, field_validator, model_validator

from moorage.api.base import Count, Json, Labels, Name, View
from moorage.api.kinds.fields import Fields, fields_of
from moorage.api.pod import PodSpec

ANNOTATION_PREFIX = "moorage/"

_KINDS_WITH_REPLICAS = {
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "ReplicaSet"),
    ("batch", "Job"),
    ("", "Pod"),
}


def _has_replicas(api_version: object, kind: object) -> bool:
    return (str(api_version).rpartition("/")[0], str(kind)) in _KINDS_WITH_REPLICAS


def _dig(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _with_a_claim(spec: Json) -> Json:
    """A StatefulSet's controller adds its claims to each pod. Only their presence matters."""
    if not isinstance(pod := _dig(spec, "template", "spec"), dict):
        return spec
    claimed = {**pod, "volumes": [{"persistentVolumeClaim": {}}]}
    return {**spec, "template": {**spec["template"], "spec": claimed}}


class WorkloadMeta(View):
    name: Name
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    labels: Labels = Field(default_factory=dict)
    annotations: Labels = Field(default_factory=dict)

    @field_validator("annotations", mode="before")
    @classmethod
    def _only_ours(cls, annotations: Any) -> Any:
        # Other annotations may hold secrets. Near misses are kept so that they can be reported.
        if not isinstance(annotations, dict):
            return annotations
        return {k: v for k, v in annotations.items() if str(k).lower().startswith("moorage")}


class TemplateMeta(View):
    labels: Labels = Field(default_factory=dict)


class PodTemplate(View):
    metadata: TemplateMeta = Field(default_factory=TemplateMeta)
    spec: PodSpec


class WorkloadSpec(View):
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    template: PodTemplate | None = None


class Workload(View):
    """Any object that a policy can select. A Pod is read as its own template."""

    api_version: Name
    kind: Name
    metadata: WorkloadMeta
    spec: WorkloadSpec = Field(default_factory=WorkloadSpec)

    @model_validator(mode="before")
    @classmethod
    def _find_template(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if not _has_replicas(data.get("apiVersion"), data.get("kind")):
            # Another kind's spec has its own schema: trust only what is plainly a pod template.
            plain = isinstance(_dig(data, "spec", "template", "spec", "containers"), list)
            return {**data, "spec": {"template": data["spec"]["template"]} if plain else {}}
        if data["kind"] == "Pod" and _dig(data, "spec", "containers") is not None:
            template = {"metadata": data.get("metadata"), "spec": data["spec"]}
            return {**data, "spec": {"template": template}}
        if data["kind"] == "StatefulSet" and _dig(data, "spec", "volumeClaimTemplates"):
            return {**data, "spec": _with_a_claim(data["spec"])}
        return data

    @property
    def replicas(self) -> int | None:
        """How many pods it runs at once, or `None` for a kind that Karmada does not divide."""
        if not _has_replicas(self.api_version, self.kind):
            return None
        if self.kind != "Job":
            return self.spec.replicas
        if self.spec.completions is None:
            return self.spec.parallelism
        return min(self.spec.parallelism, self.spec.completions)

    def to_manifest(self) -> Json:
        """As `to_dict`, with every field where the kind has it."""
        data = self.to_dict()
        if self.kind == "Pod" and self.spec.template:
            data["spec"] = data["spec"]["template"]["spec"]
        return data


@lru_cache(maxsize=256)
def fields_read(api_version: str, kind: str) -> Fields:
    """The fields of such an object that can change its pods."""
    spec = fields_of(PodSpec if (api_version, kind) == ("v1", "Pod") else WorkloadSpec)
    return {"metadata": {"namespace": {}, "labels": fields_of(dict[str, str])}, "spec": spec}


def every_kinds_fields() -> list[Fields]:
    return [fields_read("v1", "Pod"), fields_read("apps/v1", "Deployment")]
