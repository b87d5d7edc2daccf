"""What a member's API server makes of a pod before quotas and the scheduler see it."""

from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from moorage.api.member import LimitRange, PriorityClass, RuntimeClass
from moorage.api.pod import Container, PodSpec, Resources
from moorage.api.quantity import Amounts, amounts, format_amount
from moorage.estimate import facts
from moorage.estimate.limit import Limit
from moorage.estimate.pods import claims, limit_range
from moorage.estimate.pods.plugins import EXTENDED_RESOURCES, NAMESPACE
from moorage.estimate.pods.policies import Draft, Policies, Step
from moorage.estimate.pods.shape import Shape
from moorage.estimate.pods.size import pod_level_requests, pod_requests

LIMITS_ASSUMED = "the pod template is unknown, so limits are taken to equal requests"


@dataclass(frozen=True, slots=True, eq=False)
class Admitted:
    """A shape's body as the member would store it. It is shared widely: never change it."""

    bare: bool
    spec: PodSpec
    requests: Amounts
    notes: tuple[str, ...]
    device_charges: Amounts = field(default_factory=dict)
    """What quotas charge, by class, for the devices that may serve its extended resources."""


def admit(shape: Shape, policies: Policies) -> Admitted | Limit:
    """The pod after defaulting and admission, or why the member refuses it."""
    return _admit(shape.body, shape.bare, policies)


@lru_cache(maxsize=8192)
def _admit(body: bytes, bare: bool, policies: Policies) -> Admitted | Limit:
    draft = Draft(PodSpec.model_validate_json(body), bare)
    for step in STEPS:
        if refusal := step.apply(draft, policies):
            return refusal
    requests = pod_requests(draft.spec)
    served = orjson.loads(policies.facts.get(claims.EXTENDED_RESOURCES, b"{}"))
    charges = {claims.class_key(served[name]): n for name, n in requests.items() if name in served}
    return Admitted(bare, draft.spec, requests, tuple(draft.notes), charges)


def _defaults(draft: Draft, _: Policies) -> None:
    """What the API server fills in before any LimitRange has its say."""
    spec = draft.spec
    stated = [container.resources for container in (*spec.containers, *spec.init_containers)]
    is_whole = all(own.limits.keys() <= own.requests.keys() for own in stated)
    if is_whole and not (draft.bare or spec.host_network or spec.resources):
        return

    def fill(container: Container) -> Container:
        requests = container.resources.limits | container.resources.requests
        limits = requests if draft.bare else container.resources.limits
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
    }
    if spec.resources:
        requests = {r: format_amount(r, value) for r, value in pod_level_requests(spec).items()}
        update["resources"] = Resources(requests=requests, limits=spec.resources.limits)
    draft.spec = spec.model_copy(update=update)


def _priority_class(draft: Draft, policies: Policies) -> Limit | None:
    classes = policies.objects(facts.PRIORITY_CLASS, PriorityClass)
    if name := draft.spec.priority_class_name:
        return _missing("PriorityClass", name) if classes and name not in classes else None
    # Should a race leave two defaults, the API server takes the lower.
    if defaults := [(known.value, key) for key, known in classes.items() if known.global_default]:
        draft.spec = draft.spec.model_copy(update={"priority_class_name": min(defaults)[1]})
    return None


def _limit_ranges(draft: Draft, policies: Policies) -> Limit | None:
    ranges = list(policies.objects(facts.LIMIT_RANGE, LimitRange).values())
    if not limit_range.bounds_pods(ranges):
        return None
    if _have_a_say(ranges, draft.spec):
        spec = (limit_range.apply_to_bare if draft.bare else limit_range.apply)(draft.spec, ranges)
        if isinstance(spec, Limit):
            return spec
        draft.spec = spec
    if draft.bare:
        draft.notes.append(f"{LIMITS_ASSUMED} and LimitRange bounds are only partly checked")
    if len(ranges) > 1 and limit_range.disagree(ranges):
        draft.notes.append("LimitRanges give different defaults, and the largest is assumed")
    return None


def _have_a_say(ranges: list[LimitRange], spec: PodSpec) -> bool:
    """Many only give defaults, and most pods state their own."""
    stated = [container.resources for container in (*spec.containers, *spec.init_containers)]
    return any(
        item.min
        or item.max
        or item.max_limit_request_ratio
        or any(item.default.keys() - own.limits.keys() for own in stated)
        or any((item.default | item.default_request).keys() - own.requests.keys() for own in stated)
        for known in ranges
        for item in known.spec.limits
    )


def _runtime_class(draft: Draft, policies: Policies) -> Limit | None:
    classes = policies.objects(facts.RUNTIME_CLASS, RuntimeClass)
    if (name := draft.spec.runtime_class_name) in classes:
        spec = _with_runtime(draft.spec, classes[name])
        if isinstance(spec, Limit):
            return spec
        draft.spec = spec
    elif name and (classes or policies.complete):
        return _missing("RuntimeClass", name)
    elif name:
        draft.notes.append(f"no RuntimeClass is known here, so {name} is not checked")
    return None


def _known_size(draft: Draft, _: Policies) -> Limit | None:
    return Limit("UnknownSize", "", draft.spec.unknown) if draft.spec.unknown else None


STEPS = (
    Step(_known_size),
    Step(_defaults),
    NAMESPACE,
    Step(_priority_class, (facts.PRIORITY_CLASS,)),
    Step(_limit_ranges, (facts.LIMIT_RANGE,)),
    Step(_runtime_class, (facts.RUNTIME_CLASS, facts.COMPLETE)),
    EXTENDED_RESOURCES,
)
POLICY_FACTS = ("deviceclasses/", *(prefix for step in STEPS for prefix in step.reads))


def _missing(kind: str, name: str) -> Limit:
    return Limit(kind, name, f"the member has no {kind} named {name}")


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
