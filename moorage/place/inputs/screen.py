"""How the clusters fare under one placement, which the bindings of a policy share."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass

from moorage.api.base import MAX_COUNT
from moorage.api.cluster import Cluster
from moorage.api.policies.placement import (
    AffinityTerm,
    ClusterAffinity,
    FieldRequirement,
    Placement,
)
from moorage.api.selectors import untolerated
from moorage.place.inputs.placement import field_values, group_constraint, group_of, group_word

_NO_TIER = MAX_COUNT


@dataclass(frozen=True, slots=True)
class Rejection:
    filter: str
    reason: str
    """Worded to follow a count, as in `2 cluster(s) did not have the API resource`."""


@dataclass(frozen=True, slots=True)
class Query:
    """All that a `Screen` depends on, besides the clusters."""

    placement: Placement
    term: AffinityTerm | None
    api_version: str
    kind: str
    disabled: Set[str]
    """The plugins that are turned off."""
    cordoned: Set[str]
    not_ready: Set[str]


@dataclass(frozen=True, slots=True)
class Screen:
    """How a fleet fares under one affinity term. Bindings of one policy share it."""

    query: Query
    clusters: Mapping[str, Cluster]
    admitted: tuple[str, ...]
    only_if_current: Set[str]
    """Rejected clusters that a binding may stay on."""
    tainted: Set[str]
    tiers: Mapping[str, int]
    """Empty unless the term has overflow affinities."""
    groups: Mapping[str, str]
    """Each cluster's region, or whatever else a spread constraint groups by, if it has one."""
    weights: Mapping[str, int]
    """Each cluster's largest matching static weight."""

    def rejection(self, name: str) -> Rejection | None:
        found = _objection(self.query, self.clusters[name])
        return found and Rejection(found[0].name, f"cluster(s) {found[1]}")


def matches(affinity: ClusterAffinity, cluster: Cluster) -> bool:
    labels, fields = affinity.label_selector, affinity.field_selector
    return (
        cluster.name not in affinity.exclude
        and (not affinity.cluster_names or cluster.name in affinity.cluster_names)
        and (labels is None or labels.matches(cluster.metadata.labels))
        and (fields is None or all(_meets(r, cluster) for r in fields.match_expressions))
    )


def _meets(requirement: FieldRequirement, cluster: Cluster) -> bool:
    listed = any(value in requirement.values for value in field_values(cluster, requirement.key))
    return listed == (requirement.operator == "In")


def _tier(query: Query, cluster: Cluster) -> int:
    """0 for the term itself, and 1 and up for its overflow affinities."""
    if query.term is None:
        affinity = query.placement.cluster_affinity
        return 0 if affinity is None or matches(affinity, cluster) else _NO_TIER
    tiers = (query.term, *query.term.overflow_affinities)
    return next((n for n, affinity in enumerate(tiers) if matches(affinity, cluster)), _NO_TIER)


def _deleted(query: Query, cluster: Cluster) -> str | None:
    return "are being deleted" if cluster.metadata.deletion_timestamp else None


def _affinity(query: Query, cluster: Cluster) -> str | None:
    if _tier(query, cluster) == _NO_TIER:
        return "did not match the placement cluster affinity constraint"
    return None


def _topology(query: Query, cluster: Cluster) -> str | None:
    constraint = group_constraint(query.placement)
    if constraint and group_of(cluster, constraint) is None:
        return f"did not have {group_word(constraint)} property"
    return None


def _api(query: Query, cluster: Cluster) -> str | None:
    served = cluster.status is None or any(
        resource.kind == query.kind
        for api in cluster.status.api_enablements
        if api.group_version == query.api_version
        for resource in api.resources
    )
    return None if served else "did not have the API resource"


def _taints(query: Query, cluster: Cluster) -> str | None:
    taint = untolerated(cluster.spec.taints, query.placement.cluster_tolerations)
    return f"had untolerated taint {{{taint}}}" if taint else None


def _cordon(query: Query, cluster: Cluster) -> str | None:
    return "had been cordoned" if cluster.name in query.cordoned else None


@dataclass(frozen=True, slots=True)
class Filter:
    name: str
    plugin: str | None
    """Its name in karmada-scheduler's `--plugins`, if it can be turned off."""
    objection: Callable[[Query, Cluster], str | None]
    spares_current_targets: bool


# The first objection counts, so the filters that spare current targets come last.
FILTERS = (
    Filter("Eviction", None, _deleted, spares_current_targets=False),
    Filter("Affinity", "ClusterAffinity", _affinity, spares_current_targets=False),
    Filter("Topology", "SpreadConstraint", _topology, spares_current_targets=False),
    Filter("Cordon", None, _cordon, spares_current_targets=True),
    Filter("API", "APIEnablement", _api, spares_current_targets=True),
    Filter("Taints", "TaintToleration", _taints, spares_current_targets=True),
)


def _objection(query: Query, cluster: Cluster) -> tuple[Filter, str] | None:
    for rule in FILTERS:
        if rule.plugin not in query.disabled and (objection := rule.objection(query, cluster)):
            return rule, objection
    return None


def _worth_screening(clusters: Mapping[str, Cluster], query: Query) -> Iterable[str]:
    """A placement that names a few clusters does not pay for the size of the fleet."""
    term = query.term
    tiers = (term, *term.overflow_affinities) if term else (query.placement.cluster_affinity,)
    named = [tier.cluster_names if tier else [] for tier in tiers]
    if not all(named) or "ClusterAffinity" in query.disabled:
        return clusters
    return sorted({name for names in named for name in names if name in clusters})


def screen_clusters(clusters: Mapping[str, Cluster], query: Query) -> Screen:
    found = {name: _objection(query, clusters[name]) for name in _worth_screening(clusters, query)}
    spared = {name for name, why in found.items() if why and why[0].spares_current_targets}
    usable = {name: clusters[name] for name, why in found.items() if not why or name in spared}
    overflows = query.term is not None and query.term.overflow_affinities
    spread = group_constraint(query.placement)
    groups = {name: group_of(c, spread) for name, c in usable.items()} if spread else {}
    minds_taints = "TaintToleration" not in query.disabled
    return Screen(
        query,
        clusters,
        admitted=tuple(name for name in usable if name not in spared),
        only_if_current=spared,
        tainted={name for name in spared if minds_taints and _taints(query, clusters[name])},
        tiers={name: _tier(query, c) for name, c in usable.items()} if overflows else {},
        groups={name: group for name, group in groups.items() if group is not None},
        weights=_static_weights(query.placement, usable),
    )


def _static_weights(placement: Placement, clusters: Mapping[str, Cluster]) -> dict[str, int]:
    preference = placement.replica_scheduling and placement.replica_scheduling.weight_preference
    entries = preference.static_weight_list if preference else []
    return {
        name: entry.weight
        for entry in sorted(entries, key=lambda entry: entry.weight)
        for name, cluster in clusters.items()
        if matches(entry.target_cluster, cluster)
    }
