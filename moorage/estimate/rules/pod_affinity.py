"""Required pod affinity: a pod runs only near the pods that it names."""

import numpy as np

from moorage.estimate.limit import Limit
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import Traits, watched
from moorage.estimate.rules.peers import matches, near, pods_by_node
from moorage.estimate.rules.rule import NodeFit, Rule

KIND = "PodAffinity"


class PodAffinity(Rule):
    checks = "rules about other pods"

    def concerns(self, pod: AdmittedPod) -> bool:
        return bool(pod.attracted_to)

    def bound(self, fit: NodeFit) -> None:
        room, terms = fit.room, fit.pod.attracted_to
        keys = [term.topology_key for term in terms]

        def attracts(other: Traits) -> bool:
            """kube-scheduler wants one pod that meets all of the terms."""
            return all(matches(room, term, other) for term in terms)

        hosts = pods_by_node(room, watched([terms[0].label_selector]), attracts) > 0
        is_first = attracts(fit.pod.traits) and not any(
            (hosts & fit.nodes.labelled(key)).any() for key in keys
        )
        for key in keys:
            anywhere = is_first or room.is_empty
            allowed = fit.nodes.labelled(key) if anywhere else near(room, key, hosts)
            fit.close(~allowed, Limit(KIND, key, f"no pod that it needs is in the same {key}"))
        if is_first:
            _keep_together(fit, keys)


def _keep_together(fit: NodeFit, keys: list[str]) -> None:
    groups = np.zeros_like(fit.caps)
    for column in map(fit.nodes.label, keys):
        groups = np.unique(groups * len(column.values) + column.codes, return_inverse=True)[1]
    reason = f"its pods must share one {keys[0]}, and the one with least room is assumed"
    fit.keep_together(groups, Limit(KIND, keys[0], reason))
