"""Components that run in turn, as a JobSet's steps do, use the same room one after the other."""

from collections.abc import Sequence

from moorage.api.kinds.components import Component
from moorage.api.pod import PodTemplate
from moorage.estimate.pods.size import pod_requests, raised_to
from moorage.estimate.pods.traits import Traits

_SIZES = {"containers", "init_containers", "resources", "active_deadline_seconds"}


def at_once(components: Sequence[Component]) -> list[tuple[int, PodTemplate]]:
    """Pods among which those of every step would fit. One stands for several that take turns."""
    slots: list[Component] = []
    for step in components:
        left = step.replicas
        for index, slot in enumerate(list(slots)):
            if slot.name in step.after and (both := _covering(slot.template, step.template)):
                shared = min(left, slot.replicas)
                left -= shared
                slots[index] = slot._replace(replicas=slot.replicas - shared)
                slots.append(Component(step.name, shared, both))
        slots.append(step._replace(replicas=left))
    return [(slot.replicas, slot.template) for slot in slots if slot.replicas]


def _covering(one: PodTemplate, other: PodTemplate) -> PodTemplate | None:
    """A pod that is as large as either, if they differ only in size."""
    rules = [
        (each.spec.model_dump(exclude=_SIZES), Traits.of("", {}, each.spec).ports)
        for each in (one, other)
    ]
    if rules[0] != rules[1]:
        return None
    return one.model_copy(update={"spec": raised_to(one.spec, pod_requests(other.spec))})
