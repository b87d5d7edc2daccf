"""Required pod anti-affinity: the pod's own, and that of the pods that are there already."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.estimate.limit import Limit
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import watched
from moorage.estimate.rules.domains import DomainRule
from moorage.estimate.rules.peers import add_spots, matches, near, pods_by_node
from moorage.estimate.rules.rule import NodeFit, Rule

KIND = "PodAntiAffinity"

_UNBOUNDED = 2**40


class AntiAffinity(Rule):
    checks = "rules about other pods"

    def concerns(self, pod: AdmittedPod) -> bool:
        return bool(pod.traits.repels)

    def bound(self, fit: NodeFit) -> None:
        room = fit.room
        for term in fit.pod.traits.repels:
            key, marks = term.topology_key, watched([term.label_selector])
            hosts = pods_by_node(room, marks, partial(matches, room, term)) > 0
            reason = f"a pod that it avoids is in the same {key}"
            fit.close(near(room, key, hosts), Limit(KIND, key, reason))
            if matches(room, term, fit.pod.traits):
                _one_in_each(fit, key)

    def pattern(self, pod: AdmittedPod) -> Hashable | None:
        """The keys by which it avoids itself."""
        if any(term.namespace_selector is not None for term in pod.traits.repels):
            return None
        return tuple(
            term.topology_key
            for term in pod.traits.repels
            if term.label_selector is not None
            and term.label_selector.matches(pod.traits.labels)
            and pod.namespace in term.namespaces
        )


class AntiAffinityOfOthers(Rule):
    def bound(self, fit: NodeFit) -> None:
        room = fit.room
        repelling: dict[str, IntArray] = defaultdict(lambda: np.zeros_like(fit.caps))
        for traits, spots in room.watching(fit.pod.marks):
            for term in traits.repels:
                if matches(room, term, fit.pod.traits):
                    add_spots(room, repelling[term.topology_key], spots)
        for key, pods in sorted(repelling.items()):
            reason = f"a pod that avoids it is in the same {key}"
            fit.close(near(room, key, pods > 0), Limit(KIND, key, reason))

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return ()


def _one_in_each(fit: NodeFit, key: str) -> None:
    column = fit.nodes.label(key)
    reason = f"only one of its pods may be in each {key}"
    if column.is_unique:
        fit.cap(np.where(column.present, 1, MAX_COUNT), Limit(KIND, key, reason))
        return
    # A node without the label is in no domain, so it gets one of its own with no bound.
    domains, nodes = len(column.values), len(fit.nodes)
    codes = np.where(column.present, column.codes, domains + np.arange(nodes))
    pods = np.repeat([0, -_UNBOUNDED], [domains, nodes])
    fit.domains.append(DomainRule(KIND, key, reason, codes, pods, 1, None))
