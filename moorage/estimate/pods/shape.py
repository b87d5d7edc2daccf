"""What is to be counted: one pod's requirements, or those of a set of pods."""

from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from moorage.api.base import Json
from moorage.api.binding import ReplicaRequirements
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.pod import PodSpec
from moorage.api.quantity import MAX_AMOUNT, PODS, Amounts
from moorage.api.workload import PodTemplate
from moorage.estimate.facts import add_to, without_empty
from moorage.estimate.pods.size import pod_requests


@dataclass(frozen=True, slots=True)
class Shape:
    """One pod as its owner would submit it, before any member's admission."""

    key: str
    """Canonical JSON: equal shapes have equal keys, and `from_key` rebuilds the shape."""
    namespace: str = field(compare=False)
    labels: dict[str, str] = field(compare=False)
    spec: PodSpec = field(compare=False)
    bare: bool = field(compare=False)
    """Only requests and a node claim are known, as one container with no limits."""
    owner: str = field(compare=False)
    """The `owner_key` of its workload, if that workload's running pods have something to tell."""
    resource: str = field(compare=False)
    """Its workload's, as a quota names it after `count/`, such as `deployments.apps`."""
    siblings: tuple[str, ...] = field(compare=False)
    """The containers that only its workload's other components have."""
    body: bytes = field(compare=False)
    """The part of `spec` that admission reads, as JSON. Many workloads share one."""

    @staticmethod
    @lru_cache(maxsize=8192)
    def from_key(key: str) -> "Shape":
        data = orjson.loads(key)
        spec, body = _spec_and_body(orjson.dumps(data["spec"]))
        labels, bare, owner = data.get("labels", {}), data.get("bare", False), data.get("owner", "")
        origin = owner, data.get("resource", ""), tuple(data.get("siblings", ()))
        return Shape(key, data["namespace"], labels, spec, bare, *origin, body)

    @staticmethod
    def from_template(namespace: str, template: PodTemplate, **origin: object) -> "Shape":
        """`origin` has any of `owner`, `resource` and `siblings`."""
        labels, spec = template.metadata.labels, template.spec.to_dict()
        return _shape(namespace, labels=labels, spec=spec, **without_empty(**origin))

    def with_spec(self, **fields: object) -> "Shape":
        """With these fields of its pod, by their API names. `None` removes one."""
        data = orjson.loads(self.key)
        data["spec"] = {k: v for k, v in (data["spec"] | fields).items() if v is not None}
        return _shape(data.pop("namespace"), **data)

    @staticmethod
    def from_requirements(namespace: str, requirements: ReplicaRequirements | None) -> "Shape":
        requirements = requirements or ReplicaRequirements()
        spec: Json = {"containers": [{"resources": {"requests": requirements.resource_request}}]}
        if requirements.priority_class_name:
            spec["priorityClassName"] = requirements.priority_class_name
        if claim := requirements.node_claim:
            spec["nodeSelector"] = claim.node_selector
            spec["tolerations"] = [toleration.to_dict() for toleration in claim.tolerations]
            if claim.hard_node_affinity:
                spec["affinity"] = {
                    "nodeAffinity": {"required": claim.hard_node_affinity.to_dict()}
                }
        return _shape(namespace, bare=True, spec=spec)


@lru_cache(maxsize=8192)
def _spec_and_body(text: bytes) -> tuple[PodSpec, bytes]:
    """Many workloads differ in their labels alone."""
    spec = orjson.loads(text)
    return PodSpec.model_validate(spec), _body(spec)


def _body(spec: Json) -> bytes:
    """Rules about other pods name the workload, and only a quota's scope ever looks at them."""
    body = {name: value for name, value in spec.items() if name != "topologySpreadConstraints"}
    if affinity := body.pop("affinity", None):
        kept = {
            kind: rules
            for kind, rules in affinity.items()
            if kind == "nodeAffinity" or b'"namespace' in orjson.dumps(rules)
        }
        body |= without_empty(affinity=kept)
    return orjson.dumps(body)


def _shape(namespace: str, **fields: object) -> Shape:
    fields["namespace"] = namespace or DEFAULT_NAMESPACE
    return Shape.from_key(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS).decode())


@dataclass(frozen=True, slots=True)
class Demand:
    """The unit that room is counted in: one replica, or one complete set of components."""

    parts: tuple[tuple[Shape, int], ...]
    """Each shape with its number of pods in one unit."""
    is_set: bool = False

    def __hash__(self) -> int:
        """A wave looks its demands up for every hold, so this is cheaper than the default."""
        parts = self.parts
        return hash(parts[0][0].key) if len(parts) == 1 else hash(parts)

    @staticmethod
    def replica(shape: Shape) -> "Demand":
        return Demand(((shape, 1),))

    def to_dict(self) -> Json:
        return {"parts": [[shape.key, pods] for shape, pods in self.parts], "isSet": self.is_set}

    @staticmethod
    def from_dict(data: Json) -> "Demand":
        parts = tuple((Shape.from_key(key), pods) for key, pods in data["parts"])
        return Demand(parts, data["isSet"])


@lru_cache(maxsize=4096)
def requests_of(demand: Demand) -> Amounts:
    """What one unit asks for, with its pod slots. Do not change it."""
    total: Amounts = {}
    for shape, pods in demand.parts:
        add_to(total, pod_requests(shape.spec) | {PODS: 1}, pods)
    return {name: min(amount, MAX_AMOUNT) for name, amount in total.items() if amount}


def owner_key(namespace: str, kind: str, name: str) -> str:
    """Names the workload that pods belong to, the same way for bindings and for pods."""
    return join_key(namespace or DEFAULT_NAMESPACE, kind, name)
