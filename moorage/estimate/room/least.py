"""The least that a pod asks for in any namespace, which bounds its room from above.

Admission only adds requests and selectors, though it may add tolerations too.
"""

from functools import lru_cache

import orjson

from moorage.api.base import MAX_COUNT
from moorage.api.binding import NodeClaim, ReplicaRequirements
from moorage.api.pod import PodSpec
from moorage.api.quantity import format_amount
from moorage.api.selectors import Toleration
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray
from moorage.estimate.pods.admitted import AdmittedPod, admit_pod
from moorage.estimate.pods.policies import Policies
from moorage.estimate.pods.shape import Shape
from moorage.estimate.pods.size import pod_requests
from moorage.estimate.room.picking import count_pods
from moorage.estimate.rules.table import node_fit

_NO_POLICIES = Policies()
_NO_NAMESPACE = "-"


def least_shape(shape: Shape) -> Shape:
    """Its requests and node selection, tolerating every taint."""
    return _least_shape(shape.body)


@lru_cache(maxsize=4096)
def _least_shape(body: bytes) -> Shape:
    spec = PodSpec.model_validate(orjson.loads(body))
    affinity = spec.affinity and spec.affinity.node_affinity
    claim = NodeClaim(
        node_selector=spec.node_selector,
        hard_node_affinity=affinity.required if affinity else None,
        tolerations=[Toleration(operator="Exists")],
    )
    requests = {name: format_amount(name, n) for name, n in pod_requests(spec).items()}
    asked = ReplicaRequirements(resource_request=requests, node_claim=claim)
    return Shape.from_requirements(_NO_NAMESPACE, asked)


def least_pod(least: Shape) -> AdmittedPod | None:
    pod = admit_pod(_NO_POLICIES, least.key)
    return pod if isinstance(pod, AdmittedPod) else None


def pods_at_most(room: FreeRoom, least: Shape) -> int:
    if (pod := least_pod(least)) is None:
        return MAX_COUNT
    return count_pods(room, pod) if len(room.nodes) else 0


def nodes_for(room: FreeRoom, least: Shape) -> BoolArray:
    """The nodes, with those that pools could add, that might take such a pod if they were empty."""
    empty = room.with_pools().emptied()
    pod = least_pod(least)
    return node_fit(empty, pod).caps > 0 if pod and len(empty.nodes) else empty.free[0] >= 0
