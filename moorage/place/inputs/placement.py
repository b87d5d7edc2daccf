"""What a `placement` says: its strategy, its spread and its affinity terms."""

from dataclasses import dataclass
from enum import Enum

from moorage.api.binding import Reason
from moorage.api.cluster import Cluster
from moorage.api.policies.placement import AffinityTerm, Placement, SpreadConstraint
from moorage.place.decision import Refusal


class Strategy(Enum):
    DUPLICATED = "Duplicated"
    STATIC = "static weights"
    DYNAMIC = "dynamic weight"
    AGGREGATED = "Aggregated"


BY_ROOM = (Strategy.DYNAMIC, Strategy.AGGREGATED)


def strategy_of(placement: Placement | None) -> Strategy:
    """The strategy, with Karmada's defaults: `Divided`, then `Weighted`, then equal weights."""
    scheduling = placement.replica_scheduling if placement else None
    if scheduling is None or scheduling.replica_scheduling_type == "Duplicated":
        return Strategy.DUPLICATED
    if scheduling.replica_division_preference == "Aggregated":
        return Strategy.AGGREGATED
    if scheduling.weight_preference and scheduling.weight_preference.dynamic_weight:
        return Strategy.DYNAMIC
    return Strategy.STATIC


@dataclass(frozen=True, slots=True)
class Span:
    """How many clusters, or groups of clusters, a spread constraint asks for."""

    least: int = 1
    most: int | None = None

    @staticmethod
    def of(constraint: SpreadConstraint) -> "Span":
        return Span(constraint.min_groups or 1, constraint.max_groups or None)


@dataclass(frozen=True, slots=True)
class Spread:
    clusters: Span
    groups: Span | None
    group_word: str
    """What a group is, for messages: `region`, say."""

    def for_replicas(self, count: int) -> "Spread":
        """With no `minGroups` above what so many replicas can fill."""
        clusters, groups = (
            span and Span(min(span.least, count), span.most)
            for span in (self.clusters, self.groups)
        )
        return Spread(clusters or Span(), groups, self.group_word)


def is_by_cluster(constraint: SpreadConstraint) -> bool:
    return constraint.spread_by_field in ("", "cluster") and not constraint.spread_by_label


def is_one_cluster(placement: Placement | None) -> bool:
    constraints = placement.spread_constraints if placement else ()
    return any(is_by_cluster(c) and c.max_groups == 1 for c in constraints)


def group_constraint(placement: Placement) -> SpreadConstraint | None:
    return next((c for c in placement.spread_constraints if not is_by_cluster(c)), None)


def spread_of(placement: Placement) -> Spread | None:
    if not placement.spread_constraints:
        return None
    spans = [Span.of(c) for c in placement.spread_constraints if is_by_cluster(c)]
    clusters = spans[-1] if spans else Span()
    if by_group := group_constraint(placement):
        return Spread(clusters, Span.of(by_group), group_word(by_group))
    return Spread(clusters, None, "")


def group_word(constraint: SpreadConstraint) -> str:
    return constraint.spread_by_field or f"label {constraint.spread_by_label}"


def field_values(cluster: Cluster, field: str) -> list[str]:
    """A cluster's provider, its region or its zones; empty if it has none."""
    spec = cluster.spec
    if field == "zone" and spec.zones:
        return spec.zones
    value = {"provider": spec.provider, "region": spec.region, "zone": spec.zone}[field]
    return [value] if value else []


def group_of(cluster: Cluster, constraint: SpreadConstraint) -> str | None:
    if constraint.spread_by_label:
        return cluster.metadata.labels.get(constraint.spread_by_label)
    return next(iter(field_values(cluster, constraint.spread_by_field)), None)


def term_named(placement: Placement, name: str) -> AffinityTerm | None:
    return next((t for t in placement.cluster_affinities if t.affinity_name == name), None)


def checked(placement: Placement | None) -> Placement:
    """The placement, or a `Refusal` that says why it cannot be followed."""
    if placement is None:
        raise Refusal(Reason.SCHEDULER_ERROR, "spec.placement is missing.")
    if problem := _affinity_problem(placement) or _spread_problem(placement.spread_constraints):
        raise Refusal(Reason.SCHEDULER_ERROR, f"invalid placement: {problem}.")
    return placement


def _affinity_problem(placement: Placement) -> str | None:
    terms = placement.cluster_affinities
    if terms and placement.cluster_affinity is not None:
        return "clusterAffinity and clusterAffinities cannot both be set"
    if len({term.affinity_name for term in terms}) < len(terms):
        return "each of clusterAffinities needs an affinityName of its own"
    return None


def _spread_problem(constraints: list[SpreadConstraint]) -> str | None:
    groups = []
    for constraint in constraints:
        if constraint.spread_by_field and constraint.spread_by_label:
            return "a spread constraint takes spreadByField or spreadByLabel, not both"
        if 0 < constraint.max_groups < constraint.min_groups:
            return "a spread constraint's maxGroups is below its minGroups"
        if not is_by_cluster(constraint):
            groups.append(group_word(constraint))
    if len(groups) > 1:
        return f"spreadConstraints can group clusters one way only, not by {' and '.join(groups)}"
    return None
