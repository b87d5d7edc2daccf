"""A pod that is already in a member, cut down to what it adds to the member's facts."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

from moorage.api.base import to_seconds
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.api.pod import Pod
from moorage.api.quantity import PODS
from moorage.estimate.facts import GROUP, REPELLING, encode
from moorage.estimate.pods.quota_usage import Usage, resident_usage
from moorage.estimate.pods.shape import owner_key
from moorage.estimate.pods.size import is_finished, resident_requests
from moorage.estimate.pods.traits import TEMPLATE_HASH, Traits

Size = tuple[tuple[str, int], ...]


@dataclass(frozen=True, slots=True)
class Group:
    """Pods that differ only in their names and nodes."""

    key: str
    fact: bytes


@dataclass(frozen=True, slots=True)
class ExistingPod:
    namespace: str
    usage: Usage
    size: Size = ()
    """What it takes from a node, its pod slot included."""
    node: str = ""
    group: Group | None = None
    """Only for a pod that takes room on a node."""
    owners: tuple[str, ...] = ()
    """The workloads that count it as a replica."""
    stuck_since: float | None = None

    @staticmethod
    def of(pod: Pod) -> "ExistingPod":
        namespace = sys.intern(pod.metadata.namespace or DEFAULT_NAMESPACE)
        size, usage = _shared(
            tuple(sorted({**resident_requests(pod), PODS: 1}.items())), resident_usage(pod)
        )
        if is_finished(pod):
            return ExistingPod(namespace, usage)
        terminating = pod.metadata.deletion_timestamp is not None
        controllers = () if terminating else _controllers(pod, namespace)
        itself = () if terminating else (owner_key(namespace, "Pod", pod.metadata.name),)
        owners = controllers or itself
        if not pod.spec.node_name:
            return ExistingPod(namespace, usage, size, owners=owners, stuck_since=_stuck_since(pod))
        # A bare pod's name stays out of its group, or each would be a group of its own.
        traits = Traits.of(namespace, pod.metadata.labels, pod.spec, terminating)
        fact = encode({**traits.to_dict(), "size": dict(size), "owners": controllers})
        group = _group(REPELLING if traits.repels else GROUP, fact)
        return ExistingPod(namespace, usage, size, sys.intern(pod.spec.node_name), group, owners)


@lru_cache(maxsize=4096)
def _shared(size: Size, usage: Usage) -> tuple[Size, Usage]:
    """One copy for all the pods that are alike."""
    return size, usage


@lru_cache(maxsize=4096)
def _group(prefix: str, fact: bytes) -> Group:
    return Group(prefix + blake2b(fact, digest_size=8).hexdigest(), fact)


def _controllers(pod: Pod, namespace: str) -> tuple[str, ...]:
    for reference in pod.metadata.owner_references:
        if reference.controller:
            keys = [owner_key(namespace, reference.kind, reference.name)]
            name, _, suffix = reference.name.rpartition("-")
            if reference.kind == "ReplicaSet" and suffix == pod.metadata.labels.get(TEMPLATE_HASH):
                keys.append(owner_key(namespace, "Deployment", name))
            return tuple(map(sys.intern, keys))
    return ()


def _stuck_since(pod: Pod) -> float | None:
    for condition in pod.status.conditions:
        verdict = (condition.type, condition.status, condition.reason)
        if verdict == ("PodScheduled", "False", "Unschedulable") and condition.last_transition_time:
            return to_seconds(condition.last_transition_time)
    return None
