"""The nodes that other pods close to a new one: host ports, affinity and anti-affinity."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from moorage.api.pod import PodAffinityTerm
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import Traits, watched

HOST_PORT = "HostPort"
POD_AFFINITY = "PodAffinity"
POD_ANTI_AFFINITY = "PodAntiAffinity"


@dataclass(frozen=True, slots=True)
class Barrier:
    kind: str
    name: str
    reason: str
    closed: BoolArray


def has_peers(space: FreeRoom, pod: AdmittedPod) -> bool:
    """Whether other pods may matter to this one for more than the resources that they take."""
    if space.layout.summary:
        return False
    return pod.has_rules or (space.has_watchers and space.watches(pod.marks))


def barriers(space: FreeRoom, pod: AdmittedPod) -> list[Barrier]:
    return [*_ports(space, pod), *_affinity(space, pod), *_anti_affinity(space, pod)]


def matches(space: FreeRoom, term: PodAffinityTerm, other: Traits) -> bool:
    if term.label_selector is None or not term.label_selector.matches(other.labels):
        return False
    return other.namespace in term.namespaces or (
        term.namespace_selector is not None
        and term.namespace_selector.matches(space.inventory.namespace_labels(other.namespace))
    )


def pods_by_node(space: FreeRoom, marks: list[str], wanted: Callable[[Traits], object]) -> IntArray:
    """How many of the running and held pods on each node are wanted. They bear one of `marks`."""
    pods = np.zeros(len(space.nodes), np.int64)
    for traits, spots in space.peers(marks):
        if wanted(traits):
            _add(space, pods, spots)
    return pods


def starts_its_own_group(space: FreeRoom, pod: AdmittedPod) -> bool:
    """Whether the pod wants to be beside pods like itself, and would be the first of them."""
    terms = pod.attracted_to
    if not terms or not all(matches(space, term, pod.traits) for term in terms):
        return False
    hosts = _attracting(space, terms)
    return not any((hosts & space.nodes.labelled(term.topology_key)).any() for term in terms)


def _ports(space: FreeRoom, pod: AdmittedPod) -> Iterator[Barrier]:
    for port in pod.traits.ports:
        alone = Traits("", {}, [port], [])
        taken = pods_by_node(space, [port[0]], alone.clashing_port) > 0
        yield Barrier(HOST_PORT, port[0], f"host port {port[0]} is taken", taken)


def _affinity(space: FreeRoom, pod: AdmittedPod) -> Iterator[Barrier]:
    if not pod.attracted_to:
        return
    hosts = _attracting(space, pod.attracted_to)
    anywhere = space.is_empty or starts_its_own_group(space, pod)
    for key in (term.topology_key for term in pod.attracted_to):
        allowed = space.nodes.labelled(key) if anywhere else _near(space, key, hosts)
        yield Barrier(POD_AFFINITY, key, f"no pod that it needs is in the same {key}", ~allowed)


def _attracting(space: FreeRoom, terms: list[PodAffinityTerm]) -> BoolArray:
    """kube-scheduler wants one pod that meets all of the terms."""
    marks = watched([terms[0].label_selector])
    return pods_by_node(space, marks, lambda t: all(matches(space, one, t) for one in terms)) > 0


def _anti_affinity(space: FreeRoom, pod: AdmittedPod) -> Iterator[Barrier]:
    for term in pod.traits.repels:
        key, marks = term.topology_key, watched([term.label_selector])
        hosts = pods_by_node(space, marks, partial(matches, space, term)) > 0
        reason = f"a pod that it avoids is in the same {key}"
        yield Barrier(POD_ANTI_AFFINITY, key, reason, _near(space, key, hosts))

    repelling: dict[str, IntArray] = {}
    for traits, spots in space.watching(pod.marks):
        for term in traits.repels:
            if matches(space, term, pod.traits):
                if term.topology_key not in repelling:
                    repelling[term.topology_key] = np.zeros(len(space.nodes), np.int64)
                _add(space, repelling[term.topology_key], spots)
    for key, pods in sorted(repelling.items()):
        reason = f"a pod that avoids it is in the same {key}"
        yield Barrier(POD_ANTI_AFFINITY, key, reason, _near(space, key, pods > 0))


def _near(space: FreeRoom, key: str, hosts: BoolArray) -> BoolArray:
    """The nodes that share a value of the label with one of the hosts."""
    if not hosts.any():
        return hosts
    column = space.nodes.label(key)
    occupied = np.zeros(len(column.values), bool)
    occupied[column.codes[hosts]] = True
    return occupied[column.codes] & space.nodes.labelled(key)


def _add(space: FreeRoom, pods: IntArray, spots: Mapping[str, int]) -> None:
    for account, count in spots.items():
        if (column := space.nodes.columns.get(account)) is not None:
            pods[column] += count
