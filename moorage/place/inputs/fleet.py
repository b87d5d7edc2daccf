"""The clusters that bindings can go to, and the policies that change their pods there."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile

from cachetools import FIFOCache

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster, Cordon
from moorage.api.member_settings import NODE_POOLS
from moorage.api.policies.override import OverridePolicy
from moorage.api.policies.placement import Placement
from moorage.place.inputs.demand import is_non_workload
from moorage.place.inputs.overrides import Overrides
from moorage.place.inputs.screen import Query, Screen, screen_clusters

_CACHED_PLACEMENTS = 4096
_VERSIONS_KEPT, _MOST_NAMED = 20, 3

Screens = Mapping[str | None, Screen]


class Fleet:
    """Never changes, so it can remember how its clusters fare under recent placements."""

    def __init__(
        self,
        clusters: Iterable[Cluster],
        overrides: Iterable[OverridePolicy] = (),
        cordons: Mapping[str, str] | None = None,
        version: str = "",
    ) -> None:
        self.version = version
        """Of a stored fleet. It differs once a cluster, a cordon or a policy does."""
        self.clusters: Mapping[str, Cluster] = {
            cluster.name: cluster for cluster in sorted(clusters, key=lambda c: c.name)
        }
        self.with_pools = {
            n for n, c in self.clusters.items() if NODE_POOLS in c.metadata.annotations
        }
        self.not_ready = {name for name, cluster in self.clusters.items() if cluster.ready is False}
        self.overrides = Overrides(overrides, self.clusters)
        self.cordons = cordons or {}
        """By cluster: a value of `Cordon`."""
        self._changes: list[tuple[str, list[str]]] = []
        """The last few versions, each with what made the next differ."""
        self._screens = FIFOCache[tuple[object, ...], Screens](_CACHED_PLACEMENTS)

    def is_draining(self, name: str) -> bool:
        return self.cordons.get(name, Cordon.CORDONED) != Cordon.CORDONED

    def is_leaving(self, name: str) -> bool:
        """Whether the cluster is being deleted, or has been."""
        return name not in self.clusters or bool(self.clusters[name].metadata.deletion_timestamp)

    def follows(self, earlier: "Fleet") -> None:
        if earlier.version != self.version:
            change = earlier.version, list(_differences(earlier, self))
            self._changes = [*earlier._changes[-_VERSIONS_KEPT:], change]

    def changes_since(self, version: str | None) -> str:
        """In a few words, or "" if that is not known."""
        later = dropwhile(lambda change: change[0] != version, self._changes)
        found = list(dict.fromkeys(text for _, texts in later for text in texts))
        more = f", and {n} more changes" if (n := len(found[:-_MOST_NAMED])) else ""
        return ", ".join(found[-_MOST_NAMED:]) + more

    def with_clusters(self, clusters: Iterable[Cluster]) -> "Fleet":
        return Fleet(clusters, self.overrides.policies, self.cordons)

    def with_cordons(self, cordons: Mapping[str, str]) -> "Fleet":
        return Fleet(self.clusters.values(), self.overrides.policies, cordons)

    def screens(self, binding: Binding) -> Screens:
        """A screen for each of `clusterAffinities` in order, or else one under `None`."""
        placement, resource = binding.spec.placement or Placement(), binding.spec.resource
        non_workload = is_non_workload(binding)
        asked = resource.api_version, resource.kind, binding.disabled_plugins
        key = placement.text, non_workload, *asked
        if (screens := self._screens.get(key)) is None:
            terms = {term.affinity_name: term for term in placement.cluster_affinities}
            if non_workload:  # It needs no room, so it never overflows.
                alone: dict[str, object] = {"overflow_affinities": []}
                terms = {name: term.model_copy(update=alone) for name, term in terms.items()}
            closed = self.cordons.keys(), self.not_ready
            screens = self._screens[key] = {
                name: screen_clusters(self.clusters, Query(placement, term, *asked, *closed))
                for name, term in (terms.items() or [(None, None)])
            }
        return screens


def _differences(old: Fleet, new: Fleet) -> Iterator[str]:
    for name in sorted(old.clusters.keys() | new.clusters.keys()):
        if name not in old.clusters:
            yield f"{name} joined"
        elif new.is_leaving(name) != old.is_leaving(name):
            yield f"{name} left"
        elif name in new.clusters:
            yield from _edits(old.clusters[name], new.clusters[name])
        if (cordon := new.cordons.get(name)) != old.cordons.get(name):
            yield f"{name} was {'drained' if new.is_draining(name) else cordon or 'uncordoned'}"
    if old.overrides.policies != new.overrides.policies:
        yield "an override policy changed"


def _edits(old: Cluster, new: Cluster) -> Iterator[str]:
    labels = {key for key, _ in old.metadata.labels.items() ^ new.metadata.labels.items()}
    yield from (f"the label {key} of {new.name} changed" for key in sorted(labels))
    if (old.ready is False) != (new.ready is False):
        yield f"{new.name} became {'not ready' if new.ready is False else 'ready'}"
    apis = (cluster.status and cluster.status.api_enablements for cluster in (old, new))
    parts = {field: getattr(old.spec, field) != value for field, value in vars(new.spec).items()}
    parts |= {"APIs": next(apis) != next(apis)}
    parts |= {"node pools": old.metadata.annotations != new.metadata.annotations}
    yield from (f"the {part} of {new.name} changed" for part, differs in parts.items() if differs)
