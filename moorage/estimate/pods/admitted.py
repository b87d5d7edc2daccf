"""A shape as one member would admit it, with everything that counting needs worked out once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import orjson

from moorage.api.member import LimitRange, PriorityClass, RuntimeClass
from moorage.api.pod import PodAffinityTerm, PodSpec, TopologySpread
from moorage.api.quantity import PODS, Amounts
from moorage.api.selectors import NodeSelector, Toleration
from moorage.estimate import facts
from moorage.estimate.limit import Limit
from moorage.estimate.pods.admission import Admitted, Policies, admit
from moorage.estimate.pods.shape import Shape
from moorage.estimate.pods.traits import TEMPLATE_HASH, Traits, narrowed, required_terms, watched

# Controllers add these labels to every pod, so a template never has them.
_REVISION_KEYS = (TEMPLATE_HASH, "controller-revision-hash")


@dataclass(frozen=True, slots=True, eq=False)
class NodeClaim:
    """Which nodes a pod accepts and tolerates. Equal claims are the same object."""

    name: str
    selector: dict[str, str]
    affinity: NodeSelector | None
    tolerations: list[Toleration]


@dataclass(frozen=True, slots=True, eq=False)
class AdmittedPod:
    shape: str
    """The shape's key."""
    admitted: Admitted
    size: Amounts
    """What it takes from a node, its pod slot included."""
    claim: NodeClaim
    traits: Traits
    attracted_to: list[PodAffinityTerm]
    spreads: list[TopologySpread]
    """Its `DoNotSchedule` constraints."""
    marks: list[str]
    watches: list[str]
    has_rules: bool
    """Whether it has any rule about its peers."""
    revision_keys: list[str]
    """The labels that its rules compare and that only its controller will give it."""


Unit = Sequence[tuple[AdmittedPod, int]]
"""Each pod of a replica or a set, with how many of it there are."""


class Gate:
    """A member's admission policies. Members whose policies are equal share one gate."""

    def __init__(self, policy_facts: tuple[tuple[str, bytes], ...]) -> None:
        ranges: defaultdict[str, list[LimitRange]] = defaultdict(list)
        priorities, runtimes = {}, {}
        for key, fact in policy_facts:
            if key.startswith(facts.LIMIT_RANGE):
                ranges[key.split("/")[1]].append(LimitRange.model_validate_json(fact))
            elif key.startswith(facts.PRIORITY_CLASS):
                priority = PriorityClass.model_validate_json(fact)
                priorities[priority.metadata.name] = priority
            elif key.startswith(facts.RUNTIME_CLASS):
                runtime = RuntimeClass.model_validate_json(fact)
                runtimes[runtime.metadata.name] = runtime
        complete = facts.COMPLETE in dict(policy_facts)
        self.policies = Policies(dict(ranges), priorities, runtimes, complete)


shared_gate = lru_cache(maxsize=256)(Gate)


@lru_cache(maxsize=32768)
def through(gate: Gate, shape_key: str) -> AdmittedPod | Limit:
    admitted = admit(Shape.from_key(shape_key), gate.policies)
    return admitted if isinstance(admitted, Limit) else newcomer(shape_key, admitted)


@lru_cache(maxsize=8192)
def newcomer(
    shape_key: str, admitted: Admitted, revision: tuple[tuple[str, str], ...] = ()
) -> AdmittedPod:
    spec, namespace = admitted.spec, admitted.namespace
    labels = admitted.labels | dict(revision)
    traits = Traits.of(namespace, labels, spec)
    affinity = spec.affinity.pod_affinity if spec.affinity else None
    attracted_to = required_terms(affinity, namespace, labels)
    spreads = [
        rule.model_copy(
            update={"label_selector": narrowed(rule.label_selector, labels, rule.match_label_keys)}
        )
        for rule in spec.topology_spread_constraints
        if rule.when_unsatisfiable == "DoNotSchedule"
    ]
    rules: list[PodAffinityTerm | TopologySpread] = [*traits.repels, *attracted_to, *spreads]
    ports = sorted({port for port, _ in traits.ports})
    return AdmittedPod(
        shape_key,
        admitted,
        size={**admitted.requests, PODS: 1},
        claim=_claim_of(spec),
        traits=traits,
        attracted_to=attracted_to,
        spreads=spreads,
        marks=traits.marks(),
        watches=watched(rule.label_selector for rule in rules) + ports,
        has_rules=bool(rules or ports),
        revision_keys=sorted(_compared_keys(spec).intersection(_REVISION_KEYS) - labels.keys()),
    )


def _compared_keys(spec: PodSpec) -> set[str]:
    keys = {key for rule in spec.topology_spread_constraints for key in rule.match_label_keys}
    if spec.affinity:
        for rules in filter(None, (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)):
            for term in rules.required:
                keys.update(term.match_label_keys, term.mismatch_label_keys)
    return keys


def _claim_of(spec: PodSpec) -> NodeClaim:
    affinity = spec.affinity and spec.affinity.node_affinity
    required = affinity.required.to_dict() if affinity and affinity.required else None
    tolerations = [[t.key, t.operator, t.value, t.effect] for t in spec.tolerations]
    return _claim(facts.encode([spec.node_name, spec.node_selector, required, tolerations]))


@lru_cache(maxsize=4096)
def _claim(key: bytes) -> NodeClaim:
    name, selector, required, tolerations = orjson.loads(key)
    return NodeClaim(
        name,
        selector,
        None if required is None else NodeSelector.model_validate(required),
        [Toleration(key=k, operator=o, value=v, effect=e) for k, o, v, e in tolerations],
    )
