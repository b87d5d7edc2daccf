"""The object that a binding places, cut down to what scheduling needs."""

import random
from functools import cached_property, lru_cache
from typing import Any, Self

import orjson
from pydantic import Field, field_validator, model_validator

from moorage.api.base import Count, Json, Labels, Model, Name, View
from moorage.api.kinds.components import Component, Reading
from moorage.api.kinds.expression import dig
from moorage.api.kinds.fields import Fields, fields_of, pruned
from moorage.api.kinds.flink import FlinkSpec
from moorage.api.kinds.kind import End, Kind
from moorage.api.kinds.kserve import ServiceSpec
from moorage.api.kinds.lifetime import lifetime_of
from moorage.api.kinds.spark import SparkSpec
from moorage.api.kinds.table import added_kinds, all_kinds, kind_of
from moorage.api.kinds.trainer import RuntimeReference, TrainSpec
from moorage.api.kinds.unlisted import may_hide_pods, shows_pods
from moorage.api.pod import PodTemplate as PodTemplate

ANNOTATION_PREFIX = "moorage/"
PREEMPTIBLE = f"{ANNOTATION_PREFIX}preemptible"

_READERS: dict[str, type[SparkSpec | FlinkSpec | TrainSpec | ServiceSpec]] = {
    "spark": SparkSpec,
    "flink": FlinkSpec,
    "trainer": TrainSpec,
    "kserve": ServiceSpec,
}
_USUAL_PATH = ("spec", "template")
_TEMPLATE = fields_of(PodTemplate)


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


class WorkloadSpec(Model):
    """The fields that the table of kinds reads, each where the kind has it."""


class Workload(View):
    """Any object that a policy can select. A Pod is read as its own template."""

    api_version: Name
    kind: Name
    metadata: WorkloadMeta
    spec: WorkloadSpec = Field(default_factory=WorkloadSpec)
    finished: bool | None = None
    """Whether its status says that it will run no more pods. The status itself is not kept."""
    moorage_end: End | None = None
    moorage_ended_pods: int = Field(default=0, ge=0)
    moorage_time_limit: Count | None = None
    moorage_suspended: bool = False
    moorage_unlisted_pods: bool = False
    """Its kind is not in the table, and it has containers or resource requests."""
    moorage_kind: str | None = None
    """The added entry of the table that it was cut down by, so that any process reads it alike."""

    @model_validator(mode="before")
    @classmethod
    def _cut_down(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        api_version, kind = str(data.get("apiVersion")), str(data.get("kind"))
        spec = data.get("spec")
        if (api_version, kind) == ("v1", "Pod") and dig(spec, ("containers",)) is not None:
            spec = {"template": {"metadata": data.get("metadata"), "spec": spec}}
        carried = data.get("moorageKind")
        known = _carried_kind(carried) if isinstance(carried, str) else kind_of(api_version, kind)
        lifetime = lifetime_of(known, {**data, "spec": spec}) if known else {}
        data = {**data, **lifetime, "spec": _kept(spec, known)}
        if known and any(known is added for added in added_kinds()):
            data["moorageKind"] = orjson.dumps(known.to_dict()).decode()
        if not known and may_hide_pods(api_version, kind) and shows_pods(spec):
            data["moorageUnlistedPods"] = True
        return data

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        _ = self.components if self.replicas is None else self.template
        _ = self.pods_to_finish
        return self

    @cached_property
    def replicas(self) -> int | None:
        """How many pods it runs at once, or `None` for a kind whose pods cannot be divided."""
        kind = self._kind
        return self._reading(kind).count(kind.pods.replicas) if kind and kind.pods else None

    @cached_property
    def template(self) -> PodTemplate | None:
        """Its one pod template, as its controller completes it. A kind with components has none."""
        if (kind := self._kind) is None:
            return self._spec.get("template")
        return self._reading(kind).template(kind.pods) if kind.pods else None

    @cached_property
    def components(self) -> tuple[Component, ...]:
        """All the pods that it runs at once. Empty for a kind that is not in the table."""
        if not self._spec:  # It is only named.
            return ()
        found = []
        if (kind := self._kind) and kind.reader:
            found = list(_READERS[kind.reader].parse(self._spec).components(self.metadata.name))
        elif kind and kind.components:
            found = list(self._reading(kind).components(kind.components))
        elif self.template and self.replicas:
            found = [Component(self.metadata.name, self.replicas, self.template)]
        return tuple(component for component in found if component.replicas)

    @property
    def pods_to_finish(self) -> int | None:
        """It has finished once so many pods have succeeded and none is left, if its pods tell."""
        kind = self._kind
        if kind and kind.finished and kind.finished.succeeded_pods:
            return self._reading(kind).count(kind.finished.succeeded_pods)
        return None

    @property
    def runtime(self) -> RuntimeReference | None:
        """The object that a TrainJob takes the rest of its pods from."""
        if (kind := self._kind) is None or kind.reader != "trainer":
            return None
        return RuntimeReference.parse(self._spec.get("runtimeRef", {}))

    @property
    def has_runtime(self) -> bool:
        return "moorageRuntime" in self._spec

    def with_runtime(self, spec: Json) -> "Workload":
        return Workload.parse(self.to_dict() | {"spec": self._spec | {"moorageRuntime": spec}})

    def with_template(self, template: PodTemplate) -> "Workload":
        """A workload that has one pod template, with this one in its place."""
        *parents, last = kind.template_path if (kind := self._kind) else _USUAL_PATH
        place = data = self.to_dict()
        for key in parents:
            place = place.setdefault(key, {})
        place[last] = template.to_dict()
        return Workload.parse(data)

    def to_manifest(self) -> Json:
        """As `to_dict`, with every field where the kind has it."""
        data = self.to_dict()
        data.pop("moorageKind", None)
        if self.kind == "Pod" and self.template:
            data["spec"] = data["spec"]["template"]["spec"]
        return data

    @property
    def _kind(self) -> Kind | None:
        carried = self.moorage_kind
        return _carried_kind(carried) if carried else kind_of(self.api_version, self.kind)

    @property
    def _spec(self) -> Json:
        return self.spec.model_extra or {}

    def _reading(self, kind: Kind) -> Reading:
        return Reading.of(kind, self.metadata.name, self._spec)


@lru_cache(maxsize=256)
def _carried_kind(text: str) -> Kind:
    return Kind.parse_field(orjson.loads(text), "moorageKind")


def _kept(spec: Any, kind: Kind | None) -> Any:
    if kind is None:
        # Its spec has a schema of its own: trust only what is plainly a pod template.
        plain = isinstance(dig(spec, ("template", "spec", "containers")), list)
        return {"template": _template(spec["template"])} if plain else {}
    if kind.size:
        return {}
    if not isinstance(spec, dict):
        return spec
    if kind.reader:
        return _READERS[kind.reader].parse_field(spec, "spec").to_dict()
    fields = kind.fields
    # Most workloads have their template here, and parsing it is quicker than pruning it.
    usual = "template" if kind.template_path == _USUAL_PATH else None
    return {
        key: _template(value) if key == usual else pruned(value, [fields[key]])
        for key, value in spec.items()
        if key in fields and value is not None
    }


def _template(data: Any) -> PodTemplate:
    return PodTemplate.parse_field(data, "spec.template")


def generated_name(prefix: str) -> str:
    """What an API server makes of `generateName`."""
    return prefix[:58] + "".join(random.SystemRandom().choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def fields_read(api_version: str, kind: str) -> Fields:
    """The fields of such an object that can change its pods."""
    return _fields_read(kind_of(api_version, kind))


def every_kinds_fields() -> list[Fields]:
    return [_fields_read(kind) for kind in all_kinds()]


def _fields_read(kind: Kind | None) -> Fields:
    spec: Fields = {"template": _TEMPLATE}
    if kind and kind.reader:
        spec = fields_of(_READERS[kind.reader])
    elif kind:
        spec = _TEMPLATE["spec"] if kind.resource == "pods" else kind.fields
    return {"metadata": {"namespace": {}, "labels": fields_of(dict[str, str])}, "spec": spec}
