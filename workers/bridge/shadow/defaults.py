"""Naming the rule by which Moorage answers otherwise than Karmada, on the same figures."""

from collections.abc import Iterator

from moorage.api.binding import Reason
from moorage.api.policies.placement import Placement
from moorage.api.selectors import untolerated
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.placement import BY_ROOM, group_word, is_by_cluster, strategy_of
from moorage.place.steps.ask import is_indivisible
from moorage.schedule.attempt import RESIZED
from moorage.schedule.outcome import Outcome
from moorage.workers.bridge.shadow.findings import Verdict


def rules_beyond_karmada(ours: Outcome, theirs: Verdict, fleet: Fleet) -> Iterator[str]:
    """The likeliest first."""
    attempt, binding, targets = ours.attempt, ours.attempt.binding, ours.binding.targets
    placement, reason = binding.spec.placement, ours.decision and ours.decision.reason
    if placement is None or attempt.options is None:
        return
    if gone := sorted(binding.targets.keys() - fleet.clusters.keys()):
        yield f"Moorage moves replicas off clusters that no longer exist: {', '.join(gone)}"
    if reason == theirs.reason == Reason.NO_CLUSTER_FIT:
        yield "Moorage keeps what runs when no cluster fits"
    if (reason, theirs.reason) == (Reason.UNSCHEDULABLE, Reason.SCHEDULER_ERROR):
        yield "to Moorage a binding that only lacks room is Unschedulable"
    more = {name for name, has in theirs.clusters.items() if has > targets.get(name, -1)}
    if dead := ", ".join(sorted(more & fleet.not_ready)):
        yield f"{dead} is not ready, so Moorage adds nothing there and scales down there first"
    for name in sorted(more & binding.targets.keys() & fleet.clusters.keys()):
        if untolerated(fleet.clusters[name].spec.taints, placement.cluster_tolerations):
            yield f"Moorage gives no more to {name}, whose taint it does not tolerate"
    if is_indivisible(binding, attempt.options):
        yield "Moorage gives what cannot be divided to as few clusters as its spread allows"
    if ours.why == RESIZED:
        yield "Moorage decides again when the pods' requests change"
    if sum(binding.targets.values()) > sum(targets.values()) and binding.status.aggregated_status:
        yield "Moorage scales down the replicas that are not ready first"
    yield from _on_spread(placement)


def _on_spread(placement: Placement) -> Iterator[str]:
    for constraint in placement.spread_constraints:
        if not is_by_cluster(constraint) and constraint.spread_by_field != "region":
            yield f"Moorage spreads by {group_word(constraint)}, and karmada-scheduler does not"
        if not constraint.max_groups:
            yield "to Moorage a spread constraint without maxGroups has no upper bound"
    if strategy_of(placement) in BY_ROOM and any(
        c.min_groups > 1 for c in placement.spread_constraints
    ):
        yield "Moorage gives each of minGroups a replica"
