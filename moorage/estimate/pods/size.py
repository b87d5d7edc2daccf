"""A pod's real size: what it takes from a node, and the limits that quotas count."""

from collections.abc import Callable

from moorage.api.pod import Container, Pod, PodSpec, Resources
from moorage.api.quantity import (
    CPU,
    MAX_AMOUNT,
    MEMORY,
    Amounts,
    amounts,
    format_amount,
    is_hugepages,
    parse_quantity,
)

Measure = Callable[[Container], Amounts]


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def pod_requests(spec: PodSpec) -> Amounts:
    """What the pod takes from its node, without its pod slot. Zeros are left out."""
    return _requests(spec, container_requests)


def pod_limits(spec: PodSpec) -> Amounts:
    """The pod's limits as a quota counts them: a container with no limit adds nothing."""
    return _limits(spec, container_limits)


def raised_to(spec: PodSpec, least: Amounts) -> PodSpec:
    """The pod, or if it asks for less than `least` a copy whose first container has the rest."""
    asked = pod_requests(spec)
    overhead = amounts(spec.overhead)
    short = {r: v - overhead.get(r, 0) for r, v in least.items() if v > asked.get(r, 0)}
    if not short:
        return spec
    first, *others = spec.containers or [Container()]
    beside: Amounts = {}
    for container in (*others, *filter(is_sidecar, spec.init_containers)):
        beside = _plus(beside, container_requests(container))
    # To state a request that the container omits would hide a LimitRange's larger default.
    own = {r: v - beside.get(r, 0) for r, v in short.items() if r in container_requests(first)}
    unstated = {r: format_amount(r, value) for r, value in short.items() if r not in own}
    first = first.model_copy(update={"resources": _requesting(first.resources, own)})
    update: dict[str, object] = {"containers": [first, *others], "least": unstated or None}
    if spec.resources:
        update["resources"] = _requesting(spec.resources, _pod_level(short))
    return spec.model_copy(update=update)


def _requesting(resources: Resources, requests: Amounts) -> Resources:
    texts = {r: format_amount(r, max(value, 0)) for r, value in requests.items()}
    limits = amounts(resources.limits)
    outgrown = {r: texts[r] for r in requests if requests[r] > limits.get(r, MAX_AMOUNT)}
    return Resources(requests=resources.requests | texts, limits=resources.limits | outgrown)


def resident_requests(pod: Pod) -> Amounts:
    """As `pod_requests`. While it is resized in place, a container takes its larger size."""
    granted = {
        status.name: _larger(
            amounts(status.resources.requests), amounts(status.allocated_resources)
        )
        for status in (*pod.status.container_statuses, *pod.status.init_container_statuses)
        if status.resources is not None
    }
    return _requests(_as_granted(pod), _resizing(pod, container_requests, granted))


def resident_limits(pod: Pod) -> Amounts:
    granted = {
        status.name: amounts(status.resources.limits)
        for status in (*pod.status.container_statuses, *pod.status.init_container_statuses)
        if status.resources is not None
    }
    return _limits(_as_granted(pod), _resizing(pod, container_limits, granted))


def container_requests(container: Container) -> Amounts:
    """A limit with no request beside it is the request too."""
    resources = container.resources
    return amounts(resources.limits | resources.requests)


def container_limits(container: Container) -> Amounts:
    return amounts(container.resources.limits)


def peak(spec: PodSpec, measure: Measure) -> Amounts:
    """The most that the containers take at any one time.

    Init containers run in turn, each beside the sidecars that started before it.
    """
    running: Amounts = {}
    starting: Amounts = {}
    for container in spec.init_containers:
        if is_sidecar(container):
            running = _plus(running, measure(container))
        else:
            starting = _larger(starting, _plus(running, measure(container)))
    for container in spec.containers:
        running = _plus(running, measure(container))
    return _larger(running, starting)


def pod_level_requests(spec: PodSpec) -> Amounts:
    """The requests of `spec.resources`, with those that the API server fills in.

    Once the pod has a limit of its own, an absent request is what the containers ask for, or
    else that limit. Hugepages cannot be overcommitted, so there the limit comes first.
    """
    if spec.resources is None:
        return {}
    implied = amounts(spec.resources.limits)
    if implied:
        asked = peak(spec, container_requests)
        implied |= {resource: asked[resource] for resource in (CPU, MEMORY) if resource in asked}
    return _pod_level(implied | amounts(spec.resources.requests))


def pod_level_limits(spec: PodSpec) -> Amounts:
    return _pod_level(amounts(spec.resources.limits)) if spec.resources else {}


def _pod_level(values: Amounts) -> Amounts:
    return {r: value for r, value in values.items() if r in (CPU, MEMORY) or is_hugepages(r)}


def _requests(spec: PodSpec, measure: Measure) -> Amounts:
    requests = peak(spec, measure)
    if spec.resources:
        requests = requests | pod_level_requests(spec)
    if spec.least:
        requests = _larger(requests, amounts(spec.least))
    if spec.overhead:
        requests = _plus(requests, amounts(spec.overhead))
    return _counted(requests)


def _limits(spec: PodSpec, measure: Measure) -> Amounts:
    limits = peak(spec, measure) | pod_level_limits(spec)
    # No limit plus an overhead is still no limit.
    overhead = {r: value for r, value in amounts(spec.overhead).items() if limits.get(r)}
    return _counted(_plus(limits, overhead))


def _as_granted(pod: Pod) -> PodSpec:
    """The same rule for the resources of the pod as a whole."""
    wanted, granted = pod.spec.resources, pod.status.resources
    if wanted is None or granted is None:
        return pod.spec

    def effective(asked: dict[str, str], *given: dict[str, str]) -> dict[str, str]:
        sizes = given if _is_infeasible(pod) else (asked, *given)
        return {
            r: max((size[r] for size in sizes if r in size), key=parse_quantity, default=text)
            for r, text in asked.items()
        }

    resources = Resources(
        requests=effective(wanted.requests, granted.requests, pod.status.allocated_resources),
        limits=effective(wanted.limits, granted.limits),
    )
    return pod.spec.model_copy(update={"resources": resources})


def _is_infeasible(pod: Pod) -> bool:
    return any(
        condition.type == "PodResizePending" and condition.reason == "Infeasible"
        for condition in pod.status.conditions
    )


def _resizing(pod: Pod, wanted: Measure, granted: dict[str, Amounts]) -> Measure:
    """Measure containers by what the node has granted them as well as by what they want."""
    if not granted:
        return wanted
    fixed = {init.name for init in pod.spec.init_containers if not is_sidecar(init)}
    infeasible = _is_infeasible(pod)

    def measure(container: Container) -> Amounts:
        if container.name not in granted or container.name in fixed:
            return wanted(container)
        if infeasible:
            return granted[container.name]
        return _larger(wanted(container), granted[container.name])

    return measure


def _plus(left: Amounts, right: Amounts) -> Amounts:
    if not left or not right:
        return left or right
    return left | {resource: left.get(resource, 0) + value for resource, value in right.items()}


def _larger(left: Amounts, right: Amounts) -> Amounts:
    if not left or not right or left == right:
        return left or right
    return left | {resource: max(left.get(resource, 0), value) for resource, value in right.items()}


def _counted(values: Amounts) -> Amounts:
    return {resource: min(value, MAX_AMOUNT) for resource, value in values.items() if value}
