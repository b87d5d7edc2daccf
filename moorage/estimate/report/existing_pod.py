"""A pod that is already in a member, cut down to what it adds to the member's facts."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

import orjson

from moorage.api.base import to_seconds
from moorage.api.kinds.table import owners_behind
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.api.pod import Pod
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.facts import GROUP, REPELLING, encode
from moorage.estimate.pods.injected import container_layout
from moorage.estimate.pods.quota_usage import Usage, claim_usage, resident_usage
from moorage.estimate.pods.shape import owner_key
from moorage.estimate.pods.size import is_finished, resident_requests
from moorage.estimate.pods.traits import Traits

Size = tuple[tuple[str, int], ...]

_NO_CLAIMS = claim_usage({})


@dataclass(frozen=True, slots=True)
class Group:
    """Pods that differ only in their names and nodes."""

    key: str
    fact: bytes

    def claiming(self, claimed: Amounts) -> "Group":
        """Those of them that have these attach slots and devices."""
        fact = orjson.loads(self.fact) | {"claimed": claimed}
        if not claimed:
            del fact["claimed"]
        return _group(REPELLING if self.key.startswith(REPELLING) else GROUP, encode(fact))


@dataclass(frozen=True, slots=True)
class ExistingPod:
    namespace: str
    usage: Usage
    size: Size = ()
    """What it takes from a node, its pod slot included."""
    node: str = ""
    """Where it is bound, or has been nominated to run once others are preempted."""
    group: Group | None = None
    """Only for a pod that takes room on a node."""
    owners: tuple[str, ...] = ()
    """The workloads that count it as a replica."""
    bound: bool = False
    stuck_since: float | None = None
    containers: str = ""
    uncharged_after: float | None = None
    """Quotas give up on a pod that outstays its grace period, as on a lost node."""
    claims: Usage = _NO_CLAIMS
    """What quotas charge for the claims that go with it."""
    succeeded_for: tuple[str, ...] = ()
    """The workloads for which it has run to its end."""
    stays: bool = False
    """It is part of its node or of Kubernetes itself, so no binding can wait for it to go."""

    @staticmethod
    def of(pod: Pod) -> "ExistingPod":
        namespace = sys.intern(pod.metadata.namespace or DEFAULT_NAMESPACE)
        size, usage = _shared(
            tuple(sorted({**resident_requests(pod), PODS: 1}.items())), resident_usage(pod)
        )
        if is_finished(pod):
            done = _owners(pod, namespace)[0] if pod.status.phase == "Succeeded" else ()
            return ExistingPod(namespace, usage, size, succeeded_for=done)
        terminating = pod.metadata.deletion_timestamp is not None
        controllers, itself = ((), ()) if terminating else _owners(pod, namespace)
        bound = bool(pod.spec.node_name)
        node = pod.spec.node_name or ("" if terminating else pod.status.nominated_node_name)
        group = None
        if node:
            # A bare pod's name stays out of its group, or each would be a group of its own.
            traits = Traits.of(namespace, pod.metadata.labels, pod.spec, terminating)
            owners = controllers if bound else ()
            fact = encode({**traits.to_dict(), "size": dict(size), "owners": owners})
            group = _group(REPELLING if traits.repels else GROUP, fact)
        return ExistingPod(
            namespace,
            usage,
            size,
            sys.intern(node),
            group,
            controllers + itself,
            bound,
            stuck_since=None if bound else _stuck_since(pod),
            containers=sys.intern(container_layout(pod)),
            uncharged_after=_end_of_grace(pod),
            stays=not terminating and _stays(pod),
        )


@lru_cache(maxsize=4096)
def _shared(size: Size, usage: Usage) -> tuple[Size, Usage]:
    """One copy for all the pods that are alike."""
    return size, usage


@lru_cache(maxsize=4096)
def _group(prefix: str, fact: bytes) -> Group:
    return Group(prefix + blake2b(fact, digest_size=8).hexdigest(), fact)


def _owners(pod: Pod, namespace: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The workloads that it comes from, and itself if it has no controller."""
    direct = [(r.kind, r.name) for r in pod.metadata.owner_references if r.controller][:1]
    kind, name = direct[0] if direct else ("", "")
    behind = dict.fromkeys([*direct, *owners_behind(kind, name, pod.metadata.labels)])
    keys = tuple(sys.intern(owner_key(namespace, *owner)) for owner in behind)
    return keys, () if direct else (owner_key(namespace, "Pod", pod.metadata.name),)


def _stays(pod: Pod) -> bool:
    kinds = {owner.kind for owner in pod.metadata.owner_references}
    return pod.metadata.namespace == "kube-system" or not kinds.isdisjoint(("DaemonSet", "Node"))


def _end_of_grace(pod: Pod) -> float | None:
    deleted, grace = pod.metadata.deletion_timestamp, pod.metadata.deletion_grace_period_seconds
    return None if deleted is None or grace is None else to_seconds(deleted) + grace


def _stuck_since(pod: Pod) -> float | None:
    for condition in pod.status.conditions:
        verdict = (condition.type, condition.status, condition.reason)
        if verdict == ("PodScheduled", "False", "Unschedulable") and condition.last_transition_time:
            return to_seconds(condition.last_transition_time)
    return None
