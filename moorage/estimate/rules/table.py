"""Every rule, and asking them all about a pod."""

from dataclasses import replace
from functools import lru_cache

from moorage.estimate.facts import Debits, add_to, merge
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods.admitted import AdmittedPod, Unit
from moorage.estimate.pods.shape import Shape
from moorage.estimate.rules import (
    anti_affinity,
    devices,
    host_ports,
    node_selection,
    one_domain,
    pod_affinity,
    prerequisites,
    quota,
    readiness,
    resources,
    topology_spread,
    volumes,
)
from moorage.estimate.rules.rule import NodeFit, Rule

RULES: tuple[Rule, ...] = (
    resources.Resources(),
    node_selection.NodeSelection(),
    quota.Quotas(),
    host_ports.HostPorts(),
    anti_affinity.AntiAffinity(),
    anti_affinity.AntiAffinityOfOthers(),
    topology_spread.TopologySpread(),
    readiness.Readiness(),
    prerequisites.Prerequisites(),
    one_domain.OneDomain(),
    # These look for the worst of the places that the others leave, so they stay last.
    volumes.Volumes(),
    devices.Devices(),
    pod_affinity.PodAffinity(),
)


@lru_cache(maxsize=16384)
def rules_for(pod: AdmittedPod, method: str = "concerns") -> tuple[Rule, ...]:
    """The rules that concern the pod, or only those of them that have their own `method`."""
    if method == "concerns":
        return tuple(rule for rule in RULES if rule.concerns(pod))
    default = getattr(Rule, method)
    return tuple(rule for rule in rules_for(pod) if getattr(type(rule), method) is not default)


def admit(facts: ParsedFacts, shape_key: str) -> AdmittedPod | Limit:
    """The shape as the member admits it, with all that rules add."""
    pod = facts.admit(shape_key)
    for rule in () if isinstance(pod, Limit) else rules_for(pod, "needs"):
        if isinstance(pod, AdmittedPod):
            memo, key = facts.memo(rule.reads), (rule, pod)
            if key not in memo:
                memo[key] = _with_needs(rule, facts, pod)
            pod = memo[key]
    return pod


def node_fit(room: FreeRoom, pod: AdmittedPod) -> NodeFit:
    fit = NodeFit(room, pod)
    if not room.source.knows_nodes:
        fit.caps = fit.by_size
        return fit
    for rule in rules_for(pod, "bound"):
        rule.bound(fit)
    return fit


def charges(facts: ParsedFacts, unit: Unit) -> Debits | Limit:
    """What the pods take wherever they run, or why one of them is refused."""
    total: Debits = {}
    for pod, pods in unit:
        for rule in rules_for(pod, "charges"):
            each = rule.charges(facts, pod)
            if isinstance(each, Limit):
                return each
            merge(total, each, pods)
    return total


def once(facts: ParsedFacts, pod: AdmittedPod) -> Debits:
    """What the pod's workload itself takes in a member that does not have it yet."""
    total: Debits = {}
    for rule in rules_for(pod, "once"):
        merge(total, rule.once(facts, pod))
    return total


def still_to_take(facts: ParsedFacts, pod: AdmittedPod) -> Debits:
    """`once`, unless the member has the workload, as its pods show."""
    debits = once(facts, pod)
    return {} if debits and Shape.from_key(pod.shape).owner in facts.owners() else debits


def _with_needs(rule: Rule, facts: ParsedFacts, pod: AdmittedPod) -> AdmittedPod | Limit:
    needs = rule.needs(facts, pod)
    if needs is None or isinstance(needs, Limit):
        return needs or pod
    size, charged = dict(pod.size), dict(pod.charges)
    add_to(size, needs.size)
    add_to(charged, needs.charges)
    return replace(
        pod,
        size=size,
        charges=charged,
        notes=pod.notes + needs.notes,
        marks=[*pod.marks, *needs.marks],
        watches=[*pod.watches, *needs.marks],
    )
