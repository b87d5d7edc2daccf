"""Where one shape's pods can go in a member, and how many."""

from dataclasses import replace

import numpy as np

from moorage.api.pod import TopologySpread
from moorage.api.quantity import Amounts
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import Traits, watched
from moorage.estimate.rules import pod_affinity
from moorage.estimate.rules.pod_affinity import Barrier
from moorage.estimate.rules.topology_spread import DomainRule, sum_by, sure_count

TOPOLOGY_SPREAD = "TopologySpread"

_UNBOUNDED = 2**40
_MOST_GROUPS_COMPARED = 32


class NodeFit:
    def __init__(self, space: FreeRoom, pod: AdmittedPod) -> None:
        self._space, self._pod = space, pod
        self.eligible = space.nodes.eligible(pod.claim)
        self.fits = space.fits(pod.size)
        """By resources and node claim alone."""
        if self.eligible is not None:
            self.fits *= self.eligible
        self.caps = self.fits
        """The most that each node takes, before `rules`."""
        self.barriers: list[Barrier] = []
        self.rules: list[DomainRule] = []
        self._most: int | None = None
        if pod_affinity.has_peers(space, pod):
            self._consider_peers()

    def count(self) -> int:
        count = sure_count(self.caps, self.rules)
        return count if self._most is None else min(count, self._most)

    def _consider_peers(self) -> None:
        space, pod = self._space, self._pod
        self.caps = self.fits.copy()
        for barrier in pod_affinity.barriers(space, pod):
            self._close(barrier)
        if pod.traits.ports:
            port = pod.traits.ports[0][0]
            self._one_each(
                pod_affinity.HOST_PORT, port, f"one pod takes host port {port}", self.caps > 0
            )
        for term in pod.traits.repels:
            if pod_affinity.matches(space, term, pod.traits):
                self._avoid_itself(term.topology_key)
        labelled = np.ones(len(space.nodes), bool)
        for key in (spread.topology_key for spread in pod.spreads):
            has_key = space.nodes.labelled(key)
            self._close(Barrier(TOPOLOGY_SPREAD, key, f"the label {key} is missing", ~has_key))
            labelled &= has_key
        for spread in pod.spreads:
            self._spread(spread, labelled)
        if pod_affinity.starts_its_own_group(space, pod):
            self._keep_together()

    def _close(self, barrier: Barrier) -> None:
        self.barriers.append(barrier)
        self.caps *= ~barrier.closed

    def _one_each(self, kind: str, name: str, reason: str, nodes: BoolArray) -> None:
        """These nodes take one pod, which then closes them."""
        self.barriers.append(Barrier(kind, name, reason, nodes))
        self.caps = np.where(nodes, np.minimum(self.caps, 1), self.caps)

    def _avoid_itself(self, key: str) -> None:
        column, labelled = self._space.nodes.label(key), self._space.nodes.labelled(key)
        reason = f"only one of its pods may be in each {key}"
        if column.is_unique:
            self._one_each(pod_affinity.POD_ANTI_AFFINITY, key, reason, labelled & (self.caps > 0))
            return
        # A node without the label is in no domain, so it gets one of its own with no bound.
        domains, nodes = len(column.values), len(labelled)
        codes = np.where(labelled, column.codes, domains + np.arange(nodes))
        pods = np.repeat([0, -_UNBOUNDED], [domains, nodes])
        self.rules.append(
            DomainRule(pod_affinity.POD_ANTI_AFFINITY, key, reason, codes, pods, 1, None)
        )

    def _spread(self, spread: TopologySpread, labelled: BoolArray) -> None:
        nodes, pod = self._space.nodes, self._pod
        selector, key = spread.label_selector, spread.topology_key
        # kube-scheduler counts no pod for an empty selector.
        if selector is None or not (selector.match_labels or selector.match_expressions):
            return

        def counts(other: Traits) -> bool:
            here = other.namespace == pod.traits.namespace and not other.terminating
            return here and selector.matches(other.labels)

        counted = labelled.copy()
        if spread.node_affinity_policy == "Honor":
            counted &= nodes.selected(pod.claim)
        if spread.node_taints_policy == "Honor":
            counted &= nodes.tolerated(pod.claim)
        column = nodes.label(key)
        by_node = pod_affinity.pods_by_node(self._space, watched([selector]), counts) * counted
        pods = sum_by(column.codes, by_node, len(column.values))
        levelled = np.bincount(column.codes[counted], minlength=len(pods)) > 0
        domains = int(levelled.sum())
        enough = domains >= max(spread.min_domains, 1)
        reason = f"the skew over {key} may be at most {spread.max_skew}"
        if not enough:
            reason += f", from 0 since {domains} domains are fewer than minDomains"
        floor = levelled if enough else None
        rule = DomainRule(TOPOLOGY_SPREAD, key, reason, column.codes, pods, spread.max_skew, floor)
        if not counts(pod.traits):
            # It adds nothing to a domain, so one that is at the greatest skew still takes it.
            closed = ~replace(rule, skew=rule.skew + 1).open_nodes()
            self._close(Barrier(TOPOLOGY_SPREAD, key, reason, closed))
        elif domains > 1 or not enough:
            self.rules.append(rule)

    def _keep_together(self) -> None:
        """The rest follow the first pod, which may land anywhere: count on the worst place."""
        keys = [term.topology_key for term in self._pod.attracted_to]
        groups = np.zeros(len(self.caps), np.int64)
        for column in map(self._space.nodes.label, keys):
            groups = np.unique(groups * len(column.values) + column.codes, return_inverse=True)[1]
        starts = self.caps > 0
        for rule in self.rules:
            starts &= rule.open_nodes()
        candidates: IntArray = np.unique(groups[starts])
        if not len(candidates):
            return
        if self.rules and len(candidates) <= _MOST_GROUPS_COMPARED:
            room = np.array([sure_count(self.caps * (groups == g), self.rules) for g in candidates])
        else:
            room = sum_by(groups, self.caps, 0)[candidates]
            self._most = 1 if self.rules else None
        reason = f"its pods must share one {keys[0]}, and the one with least room is assumed"
        others = groups != candidates[room.argmin()]
        self._close(Barrier(pod_affinity.POD_AFFINITY, keys[0], reason, others))


def count_pods(space: FreeRoom, pod: AdmittedPod) -> int:
    """How many more of the pod the nodes take, or whatever stands in for them."""
    summary = space.layout.summary
    if summary is None:
        return NodeFit(space, pod).count()
    bound, _ = scarcest(space.account_free(SUMMARY), pod.size)
    # As in Karmada, grades have no say about a pod that asks for nothing.
    if not summary.grades or (len(pod.size) == 1 and space.nodes.eligible(pod.claim) is None):
        return bound
    return min(bound, NodeFit(space, pod).count())


def scarcest(free: Amounts, size: Amounts) -> tuple[int, str]:
    """How many of `size` fit in `free`, and the resource that stops the next."""
    return min((max(free.get(r, 0), 0) // value, r) for r, value in size.items())
