"""An entry of the table of kinds: where a kind keeps its pods, which are its own, and its end."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from moorage.api.base import Labels, Name, View
from moorage.api.claims import VolumeClaimTemplate
from moorage.api.kinds.expression import Path, compiled, dig
from moorage.api.kinds.fields import EVERY, Fields, fields_of, graft
from moorage.api.pod import PodTemplate, Resources

MOST_MESSAGE_CHARACTERS = 1024
_REASONS = {
    **dict.fromkeys(("complete", "completed", "succeeded", "finished"), "Succeeded"),
    **dict.fromkeys(("failed", "validationfailed"), "Failed"),
}


def _formula(text: str) -> str:
    compiled(text)
    return text


def _field(text: str) -> str:
    if not compiled(text).is_path:
        raise ValueError(f"{text[:60]!r} is not a field; write it like spec.template")
    return text


Formula = Annotated[
    str, BeforeValidator(lambda v: str(v) if type(v) is int else v), AfterValidator(_formula)
]
FieldPath = Annotated[str, AfterValidator(_field)]
FieldPaths = Annotated[list[FieldPath], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def path_of(field: str) -> Path:
    return compiled(field).paths[0]


class _Entry(View):
    model_config = ConfigDict(extra="forbid")


class Sidecar(_Entry):
    """A container that the controller adds."""

    name: Name
    when: Formula
    resources: FieldPath | None = None
    default_resources: Resources = Field(default_factory=Resources)


class Pods(_Entry):
    """Pods that are all alike."""

    replicas: Formula = "1"
    template: FieldPaths = Field(default_factory=list)
    """The first of these that is there."""
    default_template: PodTemplate | None = None
    labels: dict[str, Formula] = Field(default_factory=dict)
    """Those that the controller adds."""
    sidecars: list[Sidecar] = Field(default_factory=list)
    claim_templates: FieldPath | None = None
    priority_class_name: Formula | None = None
    """For a template that names none."""

    def reads(self) -> Iterator[tuple[str | None, Fields]]:
        """Each formula, with what is kept below the fields that it names."""
        yield from ((field, fields_of(PodTemplate)) for field in self.template)
        yield self.claim_templates, fields_of(list[VolumeClaimTemplate])
        yield from ((sidecar.resources, fields_of(Resources)) for sidecar in self.sidecars)
        plain = self.replicas, self.priority_class_name, *self.labels.values()
        yield from ((text, {}) for text in (*plain, *(sidecar.when for sidecar in self.sidecars)))


class ComponentPods(Pods):
    name: str = ""
    each: FieldPath | None = None
    """A list or a map, with a component for each `item` of it."""
    name_from: Formula | None = None
    when: Formula = "True"
    depends_on: FieldPath | None = None
    """A list of the components that it waits for, as a JobSet has it."""

    def reads(self) -> Iterator[tuple[str | None, Fields]]:
        yield from (*super().reads(), (self.name_from, {}), (self.when, {}))
        yield self.depends_on, {EVERY: {"name": {}, "status": {}}}


class OwnedPods(_Entry):
    """How a pod names the workload, when that is not its controller."""

    through: str = ""
    """The kind of the pod's controller."""
    having: Labels = Field(default_factory=dict)
    label: str = ""
    """The label that holds the workload's name. Else it is the controller's name, less its end."""
    suffix: re.Pattern[str] | None = None
    suffix_label: str = ""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.label, self.suffix, self.suffix_label))) != 1:
            raise ValueError("give one of label, suffix and suffixLabel")
        if not self.label and not self.through:
            raise ValueError("through: a suffix needs the kind of the pod's controller")
        return self

    def owner(self, controller: str, labels: Mapping[str, str]) -> str | None:
        if not self.having.items() <= labels.items():
            return None
        if self.label:
            return labels.get(self.label)
        if self.suffix:
            found = self.suffix.search(controller)
            return controller[: found.start()] if found else None
        name, _, suffix = controller.rpartition("-")
        return name if suffix == labels.get(self.suffix_label) else None


class Sign(_Entry):
    """A status with one of these conditions true, or with one of these values in a field."""

    conditions: list[str] = Field(default_factory=list)
    field: FieldPath | None = None
    values: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_in_the_status(self) -> Self:
        if self.field and path_of(self.field)[0] != "status":
            raise ValueError("field: should start with status")
        return self

    def is_shown_by(self, status: Any) -> bool:
        return self._shown_by(status) is not None

    def _shown_by(self, status: Any) -> tuple[str, Any] | None:
        """The value or the condition's type, and what stands beside it."""
        path = path_of(self.field) if self.field else ()
        if path and (value := dig({"status": status}, path)) in self.values:
            return value, dig({"status": status}, path[:-1])
        conditions = dig(status, ("conditions",))
        for each in conditions if isinstance(conditions, list) else ():
            if dig(each, ("type",)) in self.conditions and each.get("status") == "True":
                return each["type"], each
        return None


class End(View):
    """How a job ended, as far as that is known."""

    reason: Literal["Finished", "Succeeded", "Failed"] = "Finished"
    message: Annotated[str, AfterValidator(lambda text: text[:MOST_MESSAGE_CHARACTERS])] = ""


class Ending(Sign):
    """The status of a workload that will run no more pods."""

    succeeded_pods: Formula | None = None
    """Without its status: how many of its pods must have succeeded, with none left running."""
    unless: Sign | None = None
    """It only passes through its end, as in an upgrade."""
    runs_again: bool = False
    """A later status that does not show its end revives it."""

    def is_shown_by(self, status: Any) -> bool:
        return super().is_shown_by(status) and not (self.unless and self.unless.is_shown_by(status))

    def end(self, status: Any) -> End:
        word, beside = self._shown_by(status) or ("", None)
        said = dig(beside, ("message",)) or dig(beside, ("errorMessage",))
        return End.parse({"reason": _REASONS.get(word.lower()), "message": str(said or "")})


class Kind(_Entry):
    group: str
    kind: Name
    plural: str = ""
    let: dict[str, FieldPath] = Field(default_factory=dict)
    """Short names for fields."""
    pods: Pods | None = None
    """For a kind whose replicas can be divided among clusters."""
    components: list[ComponentPods] = Field(default_factory=list)
    reader: Literal["spark", "flink", "trainer", "kserve"] | None = None
    """Code that finds the components, for a kind with units and overheads of its own."""
    size: Literal["unknown", "none"] | None = None
    """For a kind whose pods cannot be told ahead, or for a template that runs none itself."""
    ends: bool | None = None
    """Whether it is a job, which runs to its end in one place. Default: if it has `finished`."""
    owns: list[OwnedPods] = Field(default_factory=list)
    finished: Ending | None = None
    time_limit: FieldPath | None = None
    """The field with the seconds after which its controller ends it."""
    suspend: FieldPath | None = None
    """The field that is true while it is to have no pods."""
    ready: Sign | None = None
    """When it serves, for a kind whose `readyReplicas` do not say."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if sum(map(bool, (self.pods, self.components, self.reader, self.size))) != 1:
            raise ValueError("give either pods or components")
        for where, pods in self._parts():
            if not pods.template and (self.pods or not pods.default_template):
                raise ValueError(f"{where}.template: say where the pod template is")
        _ = self.fields  # refuses a field that starts with an unknown name
        return self

    @property
    def is_job(self) -> bool:
        return self.finished is not None if self.ends is None else self.ends

    @property
    def is_custom_with_pods(self) -> bool:
        """Whether a CRD defines it and its pods are known, so that it can be dispatched."""
        return "." in self.group and not self.size

    @property
    def signs(self) -> list[Sign]:
        """All that is read of its status."""
        found = self.ready, self.finished, self.finished and self.finished.unless
        return [sign for sign in found if sign]

    @property
    def resource(self) -> str:
        """As a quota names it after `count/`."""
        return f"{self.plural or self.kind.lower() + 's'}.{self.group}".rstrip(".")

    @cached_property
    def template_path(self) -> Path:
        """Where a kind whose replicas can be divided looks first for its template."""
        fields = self.pods.template if self.pods else []
        return _resolved(path_of(fields[0]), self._short_names(), "pods") if fields else ()

    @cached_property
    def fields(self) -> Fields:
        """What its formulas read of a workload's spec."""
        tree: Fields = {}
        for where, pods in self._parts():
            names = self._short_names()
            if isinstance(pods, ComponentPods) and pods.each:
                names["item"] = (*_resolved(path_of(pods.each), names, where), EVERY)
                graft(tree, names["item"], {})
            for text, kept in pods.reads():
                for path in compiled(text).paths if text else ():
                    graft(tree, _resolved(path, names, where), kept)
        if self.finished and self.finished.succeeded_pods:
            for path in compiled(self.finished.succeeded_pods).paths:
                graft(tree, _resolved(path, self._short_names(), "finished"), {})
        return tree.get("spec", {})

    def unmatched(self, spec: Any) -> Iterator[str]:
        """The fields where it looks for pods, and where this spec has none."""
        names = self._short_names()
        for where, pods in self._parts():
            each = pods.each if isinstance(pods, ComponentPods) else None
            if each:
                names["item"] = (*_resolved(path_of(each), names, where), EVERY)
            for fields in [each] * bool(each), [] if pods.default_template else pods.template:
                paths = [_resolved(path_of(str(field)), names, where) for field in fields]
                if paths and not any(_reaches({"spec": spec}, path) for path in paths):
                    yield ".".join(paths[0])
                    break

    def _short_names(self) -> dict[str, Path]:
        return {name: path_of(field) for name, field in self.let.items()}

    def _parts(self) -> list[tuple[str, Pods]]:
        listed = [(f"components[{index}]", pods) for index, pods in enumerate(self.components)]
        return [("pods", self.pods)] if self.pods else [*listed]


def _reaches(data: Any, path: Path) -> bool:
    """An empty list has nothing amiss."""
    if not path or data is None:
        return data is not None
    if path[0] != EVERY:
        return _reaches(dig(data, path[:1]), path[1:])
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list) else [None]
    return all(_reaches(item, path[1:]) for item in items)


def _resolved(path: Path, names: Mapping[str, Path], where: str) -> Path:
    whole = (*names.get(path[0], path[:1]), *path[1:])
    if whole != ("metadata", "name") and (whole[0] != "spec" or len(whole) < 2):
        starts = ", ".join(["spec", *names])
        raise ValueError(f"{where}: {'.'.join(path)} is not metadata.name, or a field of {starts}")
    return whole
