"""A shape as one member would admit it, with everything that counting needs worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from moorage.api.pod import PodAffinityTerm, PodSpec, TopologySpread
from moorage.api.quantity import PODS, Amounts
from moorage.api.selectors import NodeSelector, Toleration
from moorage.estimate import facts
from moorage.estimate.limit import Limit
from moorage.estimate.pods.admission import Admitted, admit
from moorage.estimate.pods.policies import Policies
from moorage.estimate.pods.shape import Shape
from moorage.estimate.pods.size import pod_requests
from moorage.estimate.pods.traits import TEMPLATE_HASH, Traits, narrowed, required_terms, watched

# Controllers add these labels to every pod, so a template never has them.
_REVISION_KEYS = (
    TEMPLATE_HASH,
    f"rollouts-{TEMPLATE_HASH}",
    "controller-revision-hash",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
)


@dataclass(frozen=True, slots=True, eq=False)
class NodeSelection:
    """Which nodes a pod accepts and tolerates. Equal ones are the same object."""

    name: str
    selector: dict[str, str]
    affinity: NodeSelector | None
    tolerations: list[Toleration]


@dataclass(frozen=True, eq=False)
class Identity:
    """What a pod is to other pods, and they to it. Admission plays no part in it."""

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


@dataclass(frozen=True, eq=False)
class AdmittedPod(Identity):
    shape: str
    """The shape's key."""
    admitted: Admitted
    size: Amounts
    """What it takes from a node: its requests, its pod slot and whatever rules add."""
    selection: NodeSelection
    charges: Amounts = field(default_factory=dict)
    """What rules add to its use of quotas, by a quota's key."""
    notes: tuple[str, ...] = ()

    @property
    def spec(self) -> PodSpec:
        """Its rules about other pods may be left out. They are in its `Identity`."""
        return self.admitted.spec

    @property
    def namespace(self) -> str:
        return self.traits.namespace

    @property
    def requests(self) -> Amounts:
        """Its size without what rules add, to compare with that of a running pod."""
        return facts.requested(self.size)


Unit = Sequence[tuple[AdmittedPod, int]]
"""Each pod of a replica or a set, with how many of it there are."""


NEW_REVISION = "(new)"


@lru_cache(maxsize=8192)
def admit_pod(policies: Policies, shape_key: str) -> AdmittedPod | Limit:
    """The pod as it would be in a member that runs none of its workload."""
    admitted = admit(Shape.from_key(shape_key), policies)
    return admitted if isinstance(admitted, Limit) else pod_of(shape_key, admitted)


@lru_cache(maxsize=8192)
def as_submitted(shape_key: str) -> AdmittedPod:
    """The pod before any member's admission."""
    shape = Shape.from_key(shape_key)
    return pod_of(shape_key, Admitted(shape.bare, shape.spec, pod_requests(shape.spec), ()))


@lru_cache(maxsize=8192)
def pod_of(
    shape_key: str, admitted: Admitted, revision: tuple[tuple[str, str], ...] = ()
) -> AdmittedPod:
    identity = identity_of(shape_key, revision) if revision else identity_of(shape_key)
    return AdmittedPod(
        **vars(identity),
        shape=shape_key,
        admitted=admitted,
        size={**admitted.requests, PODS: 1},
        selection=_selection_of(admitted),
        notes=admitted.notes,
    )


@lru_cache(maxsize=8192)
def identity_of(shape_key: str, revision: tuple[tuple[str, str], ...] = ()) -> Identity:
    shape = Shape.from_key(shape_key)
    spec, namespace = shape.spec, shape.namespace
    revision_keys = sorted(_compared_keys(spec).intersection(_REVISION_KEYS) - shape.labels.keys())
    labels = shape.labels | dict.fromkeys(revision_keys, NEW_REVISION) | dict(revision)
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
    watches = watched(rule.label_selector for rule in rules) + ports
    has_rules = bool(rules or ports)
    return Identity(
        traits, attracted_to, spreads, traits.marks(), watches, has_rules, revision_keys
    )


def _compared_keys(spec: PodSpec) -> set[str]:
    keys = {key for rule in spec.topology_spread_constraints for key in rule.match_label_keys}
    if spec.affinity:
        for rules in filter(None, (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)):
            for term in rules.required:
                keys.update(term.match_label_keys, term.mismatch_label_keys)
    return keys


@lru_cache(maxsize=8192)
def _selection_of(admitted: Admitted) -> NodeSelection:
    spec = admitted.spec
    affinity = spec.affinity and spec.affinity.node_affinity
    required = affinity.required.to_dict() if affinity and affinity.required else None
    tolerations = [[t.key, t.operator, t.value, t.effect] for t in spec.tolerations]
    return _selection(facts.encode([spec.node_name, spec.node_selector, required, tolerations]))


@lru_cache(maxsize=4096)
def _selection(key: bytes) -> NodeSelection:
    name, selector, required, tolerations = orjson.loads(key)
    return NodeSelection(
        name,
        selector,
        None if required is None else NodeSelector.model_validate(required),
        [Toleration(key=k, operator=o, value=v, effect=e) for k, o, v, e in tolerations],
    )
