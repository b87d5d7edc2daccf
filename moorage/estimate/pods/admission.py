"""What a member's API server makes of a pod before quotas and the scheduler see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from moorage.api.member import LimitRange, PriorityClass, RuntimeClass
from moorage.api.pod import Container, PodSpec, Resources
from moorage.api.quantity import Amounts, amounts, format_amount
from moorage.estimate.limit import Limit
from moorage.estimate.pods import limit_range
from moorage.estimate.pods.shape import Shape
from moorage.estimate.pods.size import pod_level_requests, pod_requests

LIMITS_ASSUMED = "the pod template is unknown, so limits are taken to equal requests"


@dataclass(frozen=True, slots=True)
class Policies:
    """The objects that admission reads. The rules of a kind with no objects go unchecked."""

    limit_ranges: Mapping[str, Sequence[LimitRange]] = field(default_factory=dict)
    """By namespace."""
    priority_classes: Mapping[str, PriorityClass] = field(default_factory=dict)
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    complete: bool = False
    """Every kind was listed, so a member with no RuntimeClass really has none."""


@dataclass(frozen=True, slots=True, eq=False)
class Admitted:
    """A pod as the member would store it. It is shared between members: never change it."""

    namespace: str
    labels: dict[str, str]
    bare: bool
    spec: PodSpec
    requests: Amounts
    notes: tuple[str, ...]


def admit(shape: Shape, policies: Policies) -> Admitted | Limit:
    """The pod after defaulting and admission, or why the member refuses it."""
    priority_class = shape.spec.priority_class_name
    if not priority_class:
        priority_class = _default_class(policies.priority_classes)
    elif policies.priority_classes and priority_class not in policies.priority_classes:
        return _missing("PriorityClass", priority_class)

    runtime_class = ""
    if name := shape.spec.runtime_class_name:
        if name in policies.runtime_classes:
            runtime_class = policies.runtime_classes[name].model_dump_json()
        elif policies.runtime_classes or policies.complete:
            return _missing("RuntimeClass", name)

    ranges = policies.limit_ranges.get(shape.namespace)
    texts = tuple(sorted(r.model_dump_json() for r in ranges)) if ranges else ()
    return _admit(shape, priority_class, runtime_class, texts)


@lru_cache(maxsize=8192)
def _admit(
    shape: Shape, priority_class: str, runtime_class: str, limit_ranges: tuple[str, ...]
) -> Admitted | Limit:
    """Policies come as JSON, so that members whose policies are equal share the answer."""
    spec: PodSpec | Limit = _defaulted(shape, priority_class)
    notes = []
    ranges = [LimitRange.model_validate_json(text) for text in limit_ranges]
    if limit_range.bounds_pods(ranges) and isinstance(spec, PodSpec):
        spec = (limit_range.apply_to_bare if shape.bare else limit_range.apply)(spec, ranges)
        if shape.bare:
            notes.append(f"{LIMITS_ASSUMED} and LimitRange bounds are only partly checked")
        if limit_range.disagree(ranges):
            notes.append("LimitRanges give different defaults, and the largest is assumed")
    if isinstance(spec, Limit):
        return spec

    if runtime_class:
        spec = _with_runtime(spec, RuntimeClass.model_validate_json(runtime_class))
    elif spec.runtime_class_name:
        notes.append(f"no RuntimeClass is known here, so {spec.runtime_class_name} is not checked")
    if isinstance(spec, Limit):
        return spec
    return Admitted(
        shape.namespace, shape.labels, shape.bare, spec, pod_requests(spec), tuple(notes)
    )


def _default_class(classes: Mapping[str, PriorityClass]) -> str:
    # Should a race leave two defaults, the API server takes the lower.
    defaults = [(known.value, name) for name, known in classes.items() if known.global_default]
    return min(defaults)[1] if defaults else ""


def _missing(kind: str, name: str) -> Limit:
    return Limit(kind, name, f"the member has no {kind} named {name}")


def _defaulted(shape: Shape, priority_class: str) -> PodSpec:
    """What the API server fills in before any LimitRange has its say."""
    spec = shape.spec

    def fill(container: Container) -> Container:
        requests = container.resources.limits | container.resources.requests
        limits = requests if shape.bare else container.resources.limits
        ports = container.ports
        if spec.host_network:
            ports = [
                p.model_copy(update={"host_port": p.host_port or p.container_port}) for p in ports
            ]
        resources = Resources(requests=requests, limits=limits)
        return container.model_copy(update={"resources": resources, "ports": ports})

    update: dict[str, object] = {
        "containers": [fill(container) for container in spec.containers],
        "init_containers": [fill(container) for container in spec.init_containers],
        "priority_class_name": priority_class,
    }
    if spec.resources:
        requests = {r: format_amount(r, value) for r, value in pod_level_requests(spec).items()}
        update["resources"] = Resources(requests=requests, limits=spec.resources.limits)
    return spec.model_copy(update=update)


def _with_runtime(spec: PodSpec, runtime: RuntimeClass) -> PodSpec | Limit:
    name, scheduling, overhead = (
        runtime.metadata.name,
        runtime.scheduling,
        runtime.overhead.pod_fixed,
    )
    if spec.overhead and amounts(spec.overhead) != amounts(overhead):
        return Limit("RuntimeClass", name, f"the pod's overhead is not that of RuntimeClass {name}")
    for key, value in scheduling.node_selector.items():
        if (wanted := spec.node_selector.get(key, value)) != value:
            message = (
                f"RuntimeClass {name} selects {key}={value}, but the pod selects {key}={wanted}"
            )
            return Limit("RuntimeClass", name, message)
    return spec.model_copy(
        update={
            "overhead": overhead,
            "node_selector": spec.node_selector | scheduling.node_selector,
            "tolerations": spec.tolerations + scheduling.tolerations,
        }
    )
