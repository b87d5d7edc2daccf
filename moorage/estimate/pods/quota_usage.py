"""What a ResourceQuota charges a pod, and how many more it takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from moorage.api.member import ResourceQuota, ScopeRequirement
from moorage.api.pod import Pod, PodSpec
from moorage.api.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    PODS,
    Amounts,
    amounts,
    format_amount,
    is_extended,
    is_hugepages,
)
from moorage.estimate.facts import add_to
from moorage.estimate.limit import Limit
from moorage.estimate.pods.admission import LIMITS_ASSUMED, Admitted
from moorage.estimate.pods.claims import IMPLICIT_RESOURCE, IN_ATTRIBUTES_CLASS
from moorage.estimate.pods.size import (
    container_limits,
    container_requests,
    is_finished,
    pod_level_requests,
    pod_limits,
    resident_limits,
    resident_requests,
)

KIND = "ResourceQuota"

_POD_OBJECTS = "count/pods"
_COMPUTE = (CPU, MEMORY, EPHEMERAL_STORAGE)
# A quota on one of these keys refuses a pod unless every container states the value.
_DEMANDED = {
    f"{prefix}{resource}": (resource, measure)
    for resource in (CPU, MEMORY)
    for prefix, measure in (
        ("", container_requests),
        ("requests.", container_requests),
        ("limits.", container_limits),
    )
}


@dataclass(frozen=True, slots=True)
class Usage:
    """One pod as quotas see it. Pods with equal usage are charged alike by every quota."""

    charges: tuple[tuple[str, int], ...]
    """Every quota key that it is charged to, sorted, with the amount."""
    scopes: tuple[str, ...]
    """The scopes that it is in, other than `PriorityClass`."""
    priority_class: str


@lru_cache(maxsize=8192)
def usage_of(admitted: Admitted) -> Usage:
    charges = _charges(admitted.requests, pod_limits(admitted.spec))
    return _usage(admitted.spec, charges | admitted.device_charges)


def resident_usage(pod: Pod) -> Usage:
    if is_finished(pod):
        return _usage(pod.spec, {_POD_OBJECTS: 1})
    return _usage(pod.spec, _charges(resident_requests(pod), resident_limits(pod)))


def as_an_object(usage: Usage) -> Usage:
    """A pod that is charged only for existing."""
    return replace(usage, charges=((_POD_OBJECTS, 1),))


def claim_usage(charges: Amounts) -> Usage:
    """A claim is in none of the scopes that select pods."""
    return Usage(tuple(sorted(charges.items())), (), "")


def charge(usage: Usage, quota: ResourceQuota) -> Amounts:
    """What the quota charges the pod, under its own keys. Empty if the pod is out of scope."""
    charges = usage.charges if _in_scope(usage, quota) else _in_attributes_scope(usage, quota)
    return {key: n for key, n in charges if key in quota.spec.hard or key in quota.status.hard}


def _in_attributes_scope(usage: Usage, quota: ResourceQuota) -> Iterable[tuple[str, int]]:
    """The one scope that selects volume claims, and not pods."""
    selector, total = quota.spec.scope_selector, Amounts()
    rules = [ScopeRequirement(scope_name=name, operator="Exists") for name in quota.spec.scopes]
    rules += selector.match_expressions if selector else ()
    if usage.scopes or any(rule.scope_name != "VolumeAttributesClass" for rule in rules):
        return ()
    for scoped, value in usage.charges:
        key, is_scoped, name = scoped.partition(IN_ATTRIBUTES_CLASS)
        if is_scoped and all(_accepts(rule, name) for rule in rules):
            add_to(total, {key: value})
    return total.items()


def refusal(admitted: Admitted, quota: ResourceQuota) -> Limit | None:
    """Why the quota refuses the pod however much is free: it lacks a request or a limit."""
    spec = admitted.spec
    if admitted.bare or pod_level_requests(spec) or not _in_scope(usage_of(admitted), quota):
        return None
    for key in sorted(_DEMANDED.keys() & (quota.spec.hard | quota.status.hard)):
        resource, measure = _DEMANDED[key]
        for container in (*spec.containers, *spec.init_containers):
            if resource not in measure(container):
                name = quota.metadata.name
                message = f"quota {name}: container {container.name} must specify {key}"
                return Limit(KIND, name, message)
    return None


def assumption(admitted: Admitted, quota: ResourceQuota) -> str | None:
    """A note for the answer, if the quota counts limits that a bare shape does not state."""
    if admitted.bare and any(k.startswith("limits.") for k in charge(usage_of(admitted), quota)):
        return LIMITS_ASSUMED
    return None


def hard(quota: ResourceQuota) -> Amounts:
    """The quota's bounds.

    Admission enforces `status.hard`, which follows `spec.hard` a moment later. A pod may arrive
    on either side of that moment, so the lower of the two holds.
    """
    wanted, enforced = amounts(quota.spec.hard), amounts(quota.status.hard)
    return wanted | {key: min(value, wanted.get(key, value)) for key, value in enforced.items()}


def reported_use(quota: ResourceQuota) -> Amounts:
    return amounts(quota.status.used)


def quota_room(
    quota_name: str, hard: Mapping[str, int], free: Mapping[str, int], charge: Mapping[str, int]
) -> tuple[int, Limit] | None:
    """How many units of `charge` fit in `free`, and the key that stops the next one.

    A key that is overdrawn stops only what is charged to it. `None` if nothing is charged.
    """
    counts = [(max(free[key], 0) // value, key) for key, value in charge.items() if value]
    if not counts:
        return None
    count, key = min(counts)
    left, bound, each = (format_amount(key, v) for v in (max(free[key], 0), hard[key], charge[key]))
    message = f"quota {quota_name} has {left} of {bound} {key} free, and each takes {each}"
    return count, Limit(KIND, quota_name, message)


def _charges(requests: Amounts, limits: Amounts) -> Amounts:
    charges = {PODS: 1, _POD_OBJECTS: 1}
    for resource, value in requests.items():
        if resource in _COMPUTE or is_hugepages(resource):
            charges[resource] = charges[f"requests.{resource}"] = value
        elif is_extended(resource) or resource.startswith(IMPLICIT_RESOURCE):
            charges[f"requests.{resource}"] = value
    for resource, value in limits.items():
        if resource in _COMPUTE:
            charges[f"limits.{resource}"] = value
    return charges


def _usage(spec: PodSpec, charges: Amounts) -> Usage:
    scopes: tuple[str, ...] = (
        "BestEffort" if _is_best_effort(spec) else "NotBestEffort",
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating",
    )
    if _crosses_namespaces(spec):
        scopes += ("CrossNamespacePodAffinity",)
    return Usage(tuple(sorted(charges.items())), scopes, spec.priority_class_name)


def _is_best_effort(spec: PodSpec) -> bool:
    """Whether it states no CPU or memory. Pod-level resources speak for the whole pod."""
    containers = (*spec.containers, *spec.init_containers)
    for resources in [spec.resources] if spec.resources else (c.resources for c in containers):
        for stated in (amounts(resources.requests), amounts(resources.limits)):
            if stated.get(CPU) or stated.get(MEMORY):
                return False
    return True


def _crosses_namespaces(spec: PodSpec) -> bool:
    if spec.affinity is None:
        return False
    return any(
        term.namespaces or term.namespace_selector is not None
        for rules in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
        if rules is not None
        for term in (*rules.required, *(soft.pod_affinity_term for soft in rules.preferred))
    )


def _in_scope(usage: Usage, quota: ResourceQuota) -> bool:
    selector = quota.spec.scope_selector
    if not usage.scopes:
        return not (quota.spec.scopes or (selector and selector.match_expressions))
    return all(_has_scope(usage, scope) for scope in quota.spec.scopes) and (
        selector is None or all(_meets(usage, rule) for rule in selector.match_expressions)
    )


def _has_scope(usage: Usage, scope: str) -> bool:
    return bool(usage.priority_class) if scope == "PriorityClass" else scope in usage.scopes


def _meets(usage: Usage, rule: ScopeRequirement) -> bool:
    found = _has_scope(usage, rule.scope_name)
    # Only PriorityClass has values; the API server allows the other pod scopes `Exists` alone.
    if rule.scope_name != "PriorityClass":
        return found
    return _accepts(rule, usage.priority_class)


def _accepts(rule: ScopeRequirement, name: str) -> bool:
    found = bool(name) and (rule.operator not in ("In", "NotIn") or name in rule.values)
    return found == (rule.operator in ("In", "Exists"))
