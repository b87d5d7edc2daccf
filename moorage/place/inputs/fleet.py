"""The clusters that bindings can go to."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, partial

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.placement import Placement
from moorage.place.inputs.demand import is_non_workload
from moorage.place.inputs.placement import placement_text
from moorage.place.inputs.screen import Query, Screen, screen_clusters

_CACHED_PLACEMENTS = 1024


class Fleet:
    """Never changes, so it can remember how its clusters fare under recent placements."""

    def __init__(self, clusters: Iterable[Cluster]) -> None:
        self.clusters: Mapping[str, Cluster] = {
            cluster.name: cluster for cluster in sorted(clusters, key=lambda c: c.name)
        }
        self._screens = lru_cache(_CACHED_PLACEMENTS)(partial(_screens, self.clusters))

    def screens(self, binding: Binding) -> Mapping[str | None, Screen]:
        """A screen for each of `clusterAffinities` in order, or else one under `None`."""
        text = placement_text(binding.spec.placement or Placement())
        resource = binding.spec.resource
        return self._screens(
            text,
            resource.api_version,
            resource.kind,
            is_non_workload(binding),
            binding.disabled_plugins,
        )


def _screens(
    clusters: Mapping[str, Cluster],
    text: str,
    api_version: str,
    kind: str,
    non_workload: bool,
    disabled: frozenset[str],
) -> dict[str | None, Screen]:
    placement = Placement.model_validate_json(text)
    terms = {term.affinity_name: term for term in placement.cluster_affinities}
    if non_workload:  # It needs no room, so it never overflows.
        terms = {n: t.model_copy(update={"overflow_affinities": []}) for n, t in terms.items()}
    return {
        name: screen_clusters(
            clusters.values(), Query(placement, term, api_version, kind, disabled)
        )
        for name, term in (terms.items() or [(None, None)])
    }
