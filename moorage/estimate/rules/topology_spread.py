"""`DoNotSchedule` topology spread: no domain gets too far ahead of the emptiest."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.pod import TopologySpread as Constraint
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import Traits, watched
from moorage.estimate.rules.domains import DomainRule, sum_by
from moorage.estimate.rules.peers import pods_by_node
from moorage.estimate.rules.rule import NodeFit, Rule

KIND = "TopologySpread"


class TopologySpread(Rule):
    checks = "rules about other pods"

    def concerns(self, pod: AdmittedPod) -> bool:
        return bool(pod.spreads)

    def bound(self, fit: NodeFit) -> None:
        labelled = np.ones(len(fit.nodes), bool)
        for key in (spread.topology_key for spread in fit.pod.spreads):
            has_key = fit.nodes.labelled(key)
            fit.close(~has_key, Limit(KIND, key, f"the label {key} is missing"))
            labelled &= has_key
        for spread in filter(_selects_any, fit.pod.spreads):
            _spread(fit, spread, labelled)

    def notes(self, room: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
        if len(pod.spreads) > 1:
            yield "under several spread constraints, more may fit if the scheduler chooses well"

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return tuple(
            (
                (spread.topology_key, spread.max_skew, spread.min_domains),
                (spread.node_affinity_policy, spread.node_taints_policy),
                _selects_any(spread) and _counts(pod, spread, pod.traits),
            )
            for spread in pod.spreads
        )


def _selects_any(spread: Constraint) -> bool:
    """kube-scheduler counts no pod for an empty selector."""
    selector = spread.label_selector
    return selector is not None and bool(selector.match_labels or selector.match_expressions)


def _counts(pod: AdmittedPod, spread: Constraint, other: Traits) -> bool:
    selector, here = spread.label_selector, other.namespace == pod.namespace
    return (
        here and not other.terminating and selector is not None and selector.matches(other.labels)
    )


def _spread(fit: NodeFit, spread: Constraint, labelled: BoolArray) -> None:
    nodes, pod, key = fit.nodes, fit.pod, spread.topology_key
    counted = labelled.copy()
    if spread.node_affinity_policy == "Honor":
        counted &= nodes.selected(pod.selection)
    if spread.node_taints_policy == "Honor":
        counted &= nodes.tolerated(pod.selection)
    column, counts = nodes.label(key), partial(_counts, pod, spread)
    by_node = pods_by_node(fit.room, watched([spread.label_selector]), counts) * counted
    pods = sum_by(column.codes, by_node, len(column.values))
    levelled = np.bincount(column.codes[counted], minlength=len(pods)) > 0
    domains = int(levelled.sum())
    enough = domains >= max(spread.min_domains, 1)
    reason = f"the skew over {key} may be at most {spread.max_skew}"
    if not enough:
        reason += f", from 0 since {domains} domains are fewer than minDomains"
    floor = levelled if enough else None
    rule = DomainRule(KIND, key, reason, column.codes, pods, spread.max_skew, floor)
    if not counts(pod.traits):
        # It adds nothing to a domain, so one that is at the greatest skew still takes it.
        open_nodes = replace(rule, skew=rule.skew + 1).open_nodes()
        fit.cap(open_nodes * MAX_COUNT, Limit(KIND, key, reason))
    elif domains > 1 or not enough:
        fit.domains.append(rule)
