"""A workload's pods, read as its entry in the table of kinds says."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from moorage.api.base import MAX_COUNT, Json
from moorage.api.claims import ClaimName, Ephemeral, Volume, VolumeClaimTemplate
from moorage.api.errors import InvalidInput
from moorage.api.kinds.expression import Path, compiled, dig
from moorage.api.kinds.kind import ComponentPods, Kind, Pods, path_of
from moorage.api.pod import Container, PodTemplate, Resources, TemplateMeta

MAX_COMPONENTS = 256


class Component(NamedTuple):
    name: str
    replicas: int
    template: PodTemplate
    after: frozenset[str] = frozenset()
    """The components that have ended before it starts."""


def ended_before(depends_on: Mapping[str, Any]) -> dict[str, frozenset[str]]:
    """By component, in their order, from the `dependsOn` of each as a JobSet has it."""
    ended: dict[str, frozenset[str]] = {}
    for name, listed in depends_on.items():
        found = set[str]()
        for each in listed if isinstance(listed, list) else ():
            if (other := str(dig(each, ("name",)))) in ended:
                found |= ended[other] | ({other} if each.get("status") == "Complete" else set())
        ended[name] = frozenset(found)
    return ended


class Reading:
    """One workload, or one item inside it, with the place of each value for errors."""

    def __init__(self, values: Json, places: Mapping[str, str]) -> None:
        self._values = values
        self._places = places

    @staticmethod
    def of(kind: Kind, name: str, spec: Json) -> "Reading":
        values: Json = {"metadata": {"name": name}, "spec": spec}
        values |= {short: dig(values, path_of(field)) for short, field in kind.let.items()}
        return Reading(values, kind.let)

    def components(self, entries: list[ComponentPods]) -> Iterator[Component]:
        found, depends_on = [], {}
        for pods in entries:
            for key, reading in self._items(pods):
                if reading._value(pods.when) and (template := reading.template(pods)):
                    name = reading._text(pods.name_from) or key or pods.name
                    found.append((name, reading.count(pods.replicas), template))
                    depends_on[name] = pods.depends_on and reading._value(pods.depends_on)
        ended = ended_before(depends_on)
        return (Component(*each, ended[each[0]]) for each in found)

    def count(self, text: str) -> int:
        formula = compiled(text)
        for path in formula.paths:
            value = dig(self._values, path)
            if value is not None and (type(value) is not int or not 0 <= value <= MAX_COUNT):
                raise InvalidInput(
                    f"{self._place(path)}: should be a whole number from 0 to {MAX_COUNT}"
                )
        count = self._value(text)
        if isinstance(count, int) and count <= MAX_COUNT:
            return max(int(count), 0)
        fields = ", ".join(dict.fromkeys(map(self._place, formula.paths))) or text
        problem = f"makes more than {MAX_COUNT} pods" if isinstance(count, int) else "missing"
        raise InvalidInput(f"{fields}: {problem}")

    def template(self, pods: Pods) -> PodTemplate | None:
        """The template as the controller makes pods from it."""
        for path in map(path_of, pods.template):
            if (found := dig(self._values, path)) is not None:
                return self._completed(PodTemplate.parse_field(found, self._place(path)), pods)
        return pods.default_template and self._completed(pods.default_template, pods)

    def _completed(self, template: PodTemplate, pods: Pods) -> PodTemplate:
        spec = template.spec
        changes: Json = {}
        wanted = [sidecar for sidecar in pods.sidecars if self._value(sidecar.when)]
        if sidecars := [s for s in wanted if all(c.name != s.name for c in spec.containers)]:
            changes["containers"] = spec.containers + [
                Container(
                    name=s.name, resources=self._resources(s.resources) or s.default_resources
                )
                for s in sidecars
            ]
        if claimed := {volume.name: volume for volume in self._claims(pods.claim_templates)}:
            others = [volume for volume in spec.volumes if volume.name not in claimed]
            changes["volumes"] = [*claimed.values(), *others]
        if not spec.priority_class_name and (name := self._text(pods.priority_class_name)):
            changes["priority_class_name"] = name
        labels = {key: text for key, value in pods.labels.items() if (text := self._text(value))}
        if not changes and not labels:
            return template
        metadata = TemplateMeta(labels=template.metadata.labels | labels)
        return PodTemplate(metadata=metadata, spec=spec.model_copy(update=changes))

    def _items(self, pods: ComponentPods) -> Iterator[tuple[str, "Reading"]]:
        if pods.each is None:
            yield "", self
            return
        items, place = self._value(pods.each) or [], self._place(path_of(pods.each))
        if not isinstance(items, list | dict) or len(items) > MAX_COMPONENTS:
            raise InvalidInput(f"{place}: should be a list or a map of at most {MAX_COMPONENTS}")
        for key, item in items.items() if isinstance(items, dict) else enumerate(items):
            where = f"{place}.{key}" if isinstance(key, str) else f"{place}[{key}]"
            if not isinstance(item, dict):
                raise InvalidInput(f"{where}: should be an object")
            name = key.lower() if isinstance(key, str) else f"{pods.name}{key}"
            yield name, Reading(self._values | {"item": item}, {**self._places, "item": where})

    def _resources(self, field: str | None) -> Resources | None:
        if field is None or (found := self._value(field)) is None:
            return None
        return Resources.parse_field(found, self._place(path_of(field)))

    def _claims(self, field: str | None) -> Iterator[Volume]:
        """Each new pod gets a claim of its own from a template, as with an ephemeral volume."""
        if field is None or not (found := self._value(field)):
            return
        place = self._place(path_of(field))
        if not isinstance(found, list):
            raise InvalidInput(f"{place}: should be a list")
        for index, each in enumerate(found):
            claim = VolumeClaimTemplate.parse_field(each, f"{place}[{index}]")
            stem = ClaimName(name=f"{claim.metadata.name}-{self._text('metadata.name')}")
            named = VolumeClaimTemplate(metadata=stem, spec=claim.spec)
            yield Volume(name=claim.metadata.name, ephemeral=Ephemeral(volume_claim_template=named))

    def _text(self, formula: str | None) -> str:
        return value if formula and isinstance(value := self._value(formula), str) else ""

    def _value(self, formula: str) -> Any:
        try:
            return compiled(formula).evaluate(self._values)
        except TypeError:
            raise InvalidInput(f"{formula}: compares values of different types") from None

    def _place(self, path: Path) -> str:
        return ".".join((self._places.get(path[0], path[0]), *path[1:]))
