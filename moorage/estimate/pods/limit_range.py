"""What a namespace's LimitRanges add to a pod, and which pods they refuse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from moorage.api.member import LimitRange, LimitRangeItem
from moorage.api.pod import Container, PodSpec, Resources
from moorage.api.quantity import Amounts, amounts, format_amount, parse_quantity
from moorage.estimate.limit import Limit
from moorage.estimate.pods.size import (
    container_limits,
    container_requests,
    peak,
    pod_level_limits,
    pod_level_requests,
)

_CONTAINER = "Container"
_POD = "Pod"


@dataclass(frozen=True, slots=True)
class _Subject:
    """A container or a whole pod, as bounds see it."""

    name: str
    requests: Amounts
    limits: Amounts


def apply(spec: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec | Limit:
    """The pod with default requests and limits, or the reason why it is refused."""
    filled = _with_defaults(spec, ranges)
    contradicted = not any(_contradictions(spec)) and any(_contradictions(filled))
    for limit_range in ranges:
        if contradicted:
            for problem in _contradictions(_with_defaults(spec, [limit_range])):
                return _refusal(limit_range, f"with its defaults, {problem}")
        for item in limit_range.spec.limits:
            for subject in _subjects(filled, item.type):
                for problem in _breaches(item, subject):
                    return _refusal(limit_range, problem)
    return filled


def apply_to_bare(spec: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec | Limit:
    """As `apply`, for requests that may be shared among any number of containers.

    Only a bound that no such pod could meet refuses it.
    """
    pod = _Subject("the pod", peak(spec, container_requests), {})
    defaulted = _defaults(ranges).requests
    for limit_range in ranges:
        for item in limit_range.spec.limits:
            certain = {}
            if item.type == _CONTAINER:
                certain = item.min
            elif item.type == _POD:
                # Defaults for containers with no request may yet lift the pod over its minimum.
                certain = {r: least for r, least in item.min.items() if r not in defaulted}
                for problem in _above(pod, amounts(item.max), _POD):
                    return _refusal(limit_range, problem)
            for problem in _below(pod, amounts(certain), item.type):
                return _refusal(limit_range, problem)
    return _with_defaults(spec, ranges)


def bounds_pods(ranges: Sequence[LimitRange]) -> bool:
    return any(item.type in (_CONTAINER, _POD) for r in ranges for item in r.spec.limits)


def disagree(ranges: Sequence[LimitRange]) -> bool:
    """Whether two of them give different defaults, of which the API server may take either."""
    largest = _defaults(ranges)
    return any(
        not amounts(own.requests).items() <= amounts(largest.requests).items()
        or not amounts(own.limits).items() <= amounts(largest.limits).items()
        for own in (_defaults([limit_range]) for limit_range in ranges)
    )


def _defaults(ranges: Sequence[LimitRange]) -> Resources:
    """The largest of each default, so that the pod is never taken for smaller than it is."""
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}
    for item in (i for r in ranges for i in r.spec.limits if i.type == _CONTAINER):
        # A hand-written LimitRange lacks the defaults that the API server derives from bounds.
        own_limits = item.max | item.default
        own_requests = item.min | own_limits | item.default_request
        for merged, own in ((limits, own_limits), (requests, own_requests)):
            for resource, text in own.items():
                merged[resource] = max(text, merged.get(resource, text), key=parse_quantity)
    return Resources(requests=requests, limits=limits)


def _with_defaults(spec: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec:
    defaults = _defaults(ranges)

    def fill(container: Container) -> Container:
        resources = Resources(
            requests=defaults.requests | container.resources.requests,
            limits=defaults.limits | container.resources.limits,
        )
        return container.model_copy(update={"resources": resources})

    return spec.model_copy(
        update={
            "containers": [fill(container) for container in spec.containers],
            "init_containers": [fill(container) for container in spec.init_containers],
        }
    )


def _subjects(spec: PodSpec, kind: str) -> list[_Subject]:
    if kind == _CONTAINER:
        return [
            _Subject(f"container {c.name}".rstrip(), container_requests(c), container_limits(c))
            for c in (*spec.containers, *spec.init_containers)
        ]
    if kind == _POD:
        requests = peak(spec, container_requests) | pod_level_requests(spec)
        limits = peak(spec, container_limits) | pod_level_limits(spec)
        return [_Subject("the pod", requests, limits)]
    return []


def _contradictions(spec: PodSpec) -> Iterator[str]:
    """Requests and limits that the API server finds invalid, whatever the bounds."""
    for each in _subjects(spec, _CONTAINER):
        yield from _exceeding(
            f"the request of {each.name}", each.requests, "its limit", each.limits
        )
    for container in spec.containers:
        what = f"the limit of container {container.name}"
        yield from _exceeding(
            what, container_limits(container), "the pod's", pod_level_limits(spec)
        )
    asked = peak(spec, container_requests)
    yield from _exceeding("the containers' request", asked, "the pod's", pod_level_requests(spec))


def _exceeding(what: str, values: Amounts, bound_name: str, bounds: Amounts) -> Iterator[str]:
    for resource, bound in bounds.items():
        if (value := values.get(resource, 0)) > bound:
            yield (
                f"{what} is {format_amount(resource, value)} {resource}, "
                f"above {bound_name} of {format_amount(resource, bound)}"
            )


def _breaches(item: LimitRangeItem, subject: _Subject) -> Iterator[str]:
    for resource in item.min:
        if resource not in subject.requests:
            yield f"{subject.name} has no {resource} request, which the minimum needs"
    for resource in item.max:
        if resource not in subject.limits:
            yield f"{subject.name} has no {resource} limit, which the maximum needs"
    yield from _below(subject, amounts(item.min), item.type)
    yield from _above(subject, amounts(item.max), item.type)
    for resource, most in item.max_limit_request_ratio.items():
        request, limit = subject.requests.get(resource), subject.limits.get(resource)
        if not request or not limit:
            yield f"{subject.name} lacks the {resource} request or limit that the ratio needs"
        elif Fraction(limit, request) > parse_quantity(most):
            yield (
                f"the {resource} limit of {subject.name} is {limit / request:.4g} times its "
                f"request, above the ratio of {float(parse_quantity(most)):g}"
            )


def _below(subject: _Subject, minimums: Amounts, kind: str) -> Iterator[str]:
    for side, values in (("request", subject.requests), ("limit", subject.limits)):
        for resource, least in minimums.items():
            if (value := values.get(resource, least)) < least:
                yield (
                    f"the {side} of {subject.name} is {format_amount(resource, value)} {resource}, "
                    f"below the {kind} minimum of {format_amount(resource, least)}"
                )


def _above(subject: _Subject, maximums: Amounts, kind: str) -> Iterator[str]:
    for side, values in (("request", subject.requests), ("limit", subject.limits)):
        what = f"the {side} of {subject.name}"
        yield from _exceeding(what, values, f"the {kind} maximum", maximums)


def _refusal(limit_range: LimitRange, problem: str) -> Limit:
    name = limit_range.metadata.name
    return Limit("LimitRange", name, f"LimitRange {name} refuses the pod: {problem}")
