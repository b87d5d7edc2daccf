"""What a PriorityClass means for its bindings, as annotations that overrule their own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from moorage.api.binding import Binding
from moorage.api.member import PriorityClass
from moorage.api.workload import PREEMPTIBLE, Workload
from moorage.place.inputs.options import PREEMPTION_POLICY

ClassAnnotations = Mapping[str, Mapping[str, str]]
"""By the name of each class that has any."""


def class_annotations(classes: Iterable[PriorityClass]) -> dict[str, dict[str, str]]:
    """Where namesakes disagree, the answer is the one that preempts less."""
    namesakes = defaultdict(list)
    for each in classes:
        namesakes[each.metadata.name].append(each)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name, some in namesakes.items():
        if all(each.moorage_preemptible for each in some):
            found[name][PREEMPTIBLE] = "true"
        if any(each.preemption_policy == "Never" for each in some):
            found[name][PREEMPTION_POLICY] = "Never"
    return dict(found)


def classes_named_by(binding: Binding, workload: Workload | None) -> list[str]:
    spec = binding.spec
    asked = (spec.replica_requirements, *(each.replica_requirements for each in spec.components))
    pods = (each.template.spec for each in workload.components) if workload else ()
    return sorted({each.priority_class_name for each in (*asked, *pods) if each} - {""})


def annotations_for(names: Iterable[str], classes: ClassAnnotations) -> dict[str, str]:
    return {key: value for name in names for key, value in classes.get(name, {}).items()}


def under_classes(
    binding: Binding, workload: Workload | None, classes: Mapping[str, PriorityClass], *more: str
) -> Binding:
    """With the annotations of those of its classes that are at hand. Its policy may name `more`."""
    own = (classes.get(name) for name in (*classes_named_by(binding, workload), *more))
    found = class_annotations(filter(None, own))
    if not (added := annotations_for(found, found)):
        return binding
    changed = {"annotations": binding.metadata.annotations | added}
    return binding.model_copy(update={"metadata": binding.metadata.model_copy(update=changed)})
