"""Changes that would let a binding be placed. Each is tried with the real decision."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

from moorage.api.binding import Binding, Reason
from moorage.api.policies.placement import Placement, SpreadConstraint
from moorage.api.selectors import Toleration, untolerated
from moorage.place.decision import Decision, Situation
from moorage.place.inputs.demand import is_divided, is_job, is_set
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import BOUNDS, STRICT, Options
from moorage.place.inputs.placement import is_one_cluster
from moorage.place.steps.decide import decide, rejections

_CLUSTERS_TRIED = 5
_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Trial:
    """All that a decision takes."""

    binding: Binding
    fleet: Fleet
    situation: Situation
    options: Options
    passed_over: Set[str] = frozenset()
    """Clusters where freed room would not help: silent ones, and those of too small nodes."""

    @property
    def placement(self) -> Placement:
        return self.binding.spec.placement or Placement()

    def decision(self) -> Decision:
        return decide(self.binding, self.fleet, self.situation, self.options)

    def succeeds(self) -> bool:
        return self.decision().reason is Reason.SUCCESS

    def with_spec(self, **fields: Any) -> "Trial":
        spec = self.binding.spec.model_copy(update=fields)
        return replace(self, binding=self.binding.model_copy(update={"spec": spec}))

    def with_placement(self, **fields: Any) -> "Trial":
        return self.with_spec(placement=self.placement.model_copy(update=fields))

    def with_situation(self, **fields: Any) -> "Trial":
        return replace(self, situation=replace(self.situation, **fields))

    def with_more_room(self, clusters: tuple[str, ...], units: int) -> "Trial":
        rooms = self.situation.rooms
        return self.with_situation(
            rooms={**rooms, **{n: rooms.get(n, 0) + units for n in clusters}}
        )


Relaxation = tuple[str, Callable[[Trial], Trial]]
"""What to tell people to do, and how it changes the trial."""


def remedies(trial: Trial, limit: Callable[[str], str]) -> list[str]:
    """Sentences, the smallest change first. `limit` says what limits a cluster's room."""
    if not trial.fleet.clusters:
        return ["Add a cluster: there is none."]
    found = [*_more_room(trial, limit), *_relaxed(trial, 1), *_fewer_replicas(trial)]
    for sentence, relax in _relaxations(trial) if not found else ():
        found += [f"{sentence}, and {also}" for also in _more_room(relax(trial), limit)]
    return [f"{text[0].upper()}{text[1:].rstrip('.')}." for text in found or _relaxed(trial, 2)]


def _more_room(trial: Trial, limit: Callable[[str], str]) -> Iterator[str]:
    """The least room to add in one cluster, or else in all of those that could use it."""
    wanted = [name for name in trial.decision().wanted if name not in trial.passed_over]
    wanted.sort(key=lambda name: -trial.situation.rooms.get(name, 0))
    most = max(trial.binding.spec.replicas, 1)

    def least(clusters: tuple[str, ...]) -> int:
        return bisect_left(
            range(most + 1),
            True,
            key=lambda units: trial.with_more_room(clusters, units).succeeds(),
        )

    needs = {name: least((name,)) for name in wanted[:_CLUSTERS_TRIED]}
    unit = "replica" if is_divided(trial.binding) else "set"
    if needs and (units := min(needs.values())) <= most:
        name = min(needs, key=needs.__getitem__)
        yield f"make room for {units} more {unit}{'s' * (units > 1)} in {name}: {limit(name)}"
    elif needs and (units := least(tuple(wanted))) <= most:
        yield f"make room for {units} more {unit}{'s' * (units > 1)} in each of {_named(wanted)}"


def _fewer_replicas(trial: Trial) -> Iterator[str]:
    asked = trial.binding.spec.replicas if is_divided(trial.binding) else 0
    # Counts can also fail for being too small, so only room is searched by.
    fitting = bisect_left(
        range(1, asked),
        True,
        key=lambda count: bool(trial.with_spec(replicas=count).decision().shortfall),
    )
    if fitting and trial.with_spec(replicas=fitting).succeeds():
        yield f"lower its replicas from {asked} to {fitting}"


def _relaxed(trial: Trial, how_many: int) -> Iterator[str]:
    for together in combinations(_relaxations(trial), how_many):
        relaxed = trial
        for _, relax in together:
            relaxed = relax(relaxed)
        decision = relaxed.decision()
        if decision.reason is Reason.SUCCESS:
            advice = ", and ".join(sentence for sentence, _ in together)
            yield f"{advice}; it would then run in {_named(list(decision.targets or ()))}"


def _relaxations(trial: Trial) -> Iterator[Relaxation]:
    yield from _tolerations(trial)
    yield from _mended_clusters(trial)
    placement, spec = trial.placement, trial.binding.spec
    if placement.cluster_affinity or placement.cluster_affinities:
        field = "clusterAffinities" if placement.cluster_affinities else "clusterAffinity"
        yield (
            f"widen placement.{field}",
            lambda t: t.with_placement(cluster_affinity=None, cluster_affinities=[]),
        )
    # A set is counted only while it asks for one cluster, so lifting that would just hide the lack.
    # And a job's pods work together, which they cannot across clusters.
    is_gang = is_job(trial.binding) and is_one_cluster(placement)
    if placement.spread_constraints and not (is_set(trial.binding) or is_gang):
        yield _looser_spread(trial)
    if trial.binding.groups:
        yield "take it out of its workload groups", lambda t: t.with_situation(groups={})
    if spec.graceful_eviction_tasks:
        yield "wait for its eviction to end", lambda t: t.with_spec(graceful_eviction_tasks=[])
    if trial.options.bounds:
        yield f"loosen {BOUNDS}", lambda t: replace(t, options=replace(t.options, bounds={}))
    if trial.options.strict:
        yield (
            f"turn {STRICT} off, though its pods may then stay Pending",
            lambda t: replace(t, options=replace(t.options, strict=False)),
        )


def _tolerations(trial: Trial) -> Iterator[Relaxation]:
    """One relaxation for each set of taints that keeps it off a cluster, the roomiest first."""
    tolerated, rooms = trial.placement.cluster_tolerations, trial.situation.rooms
    by_text: dict[str, list[Toleration]] = {}
    for cluster in sorted(trial.fleet.clusters.values(), key=lambda c: -rooms.get(c.name, 0)):
        if taints := [taint for taint in cluster.spec.taints if untolerated([taint], tolerated)]:
            tolerations = [Toleration(key=t.key, value=t.value, effect=t.effect) for t in taints]
            by_text[" and ".join(map(str, taints))] = tolerations
    for text, tolerations in list(by_text.items())[:_CLUSTERS_TRIED]:
        yield f"tolerate {text} in placement.clusterTolerations", _tolerating(tolerations)


def _tolerating(more: list[Toleration]) -> Callable[[Trial], Trial]:
    return lambda t: t.with_placement(cluster_tolerations=[*t.placement.cluster_tolerations, *more])


def _mended_clusters(trial: Trial) -> Iterator[Relaxation]:
    rejected = rejections(trial.binding, trial.fleet, trial.situation)
    cordons = trial.fleet.cordons
    for name in list(cordons)[:_CLUSTERS_TRIED]:
        opened = trial.fleet.with_cordons({n: state for n, state in cordons.items() if n != name})
        yield f"run moorage uncordon {name}", partial(replace, fleet=opened)
    for name in sorted(trial.fleet.not_ready)[:_CLUSTERS_TRIED]:
        yield f"bring {name} back to Ready", partial(replace, fleet=_with_ready(trial.fleet, name))
    if lacking := [name for name, why in rejected.items() if why.filter == "API"]:
        resource = trial.binding.spec.resource
        serving = trial.fleet.with_clusters(
            cluster.model_copy(update={"status": None}) if name in lacking else cluster
            for name, cluster in trial.fleet.clusters.items()
        )
        yield (
            f"install the API {resource.api_version} {resource.kind} in {_named(lacking)}",
            lambda t: replace(t, fleet=serving),
        )


def _with_ready(fleet: Fleet, name: str) -> Fleet:
    cluster = fleet.clusters[name]
    status = cluster.status and cluster.status.model_copy(update={"conditions": []})
    ready = cluster.model_copy(update={"status": status})
    return fleet.with_clusters({**fleet.clusters, name: ready}.values())


def _looser_spread(trial: Trial) -> Relaxation:
    """Drop only the bound that is in the way, where that is enough."""
    constraints = trial.placement.spread_constraints
    for advice, bound in ("lower minGroups", "min_groups"), ("raise maxGroups", "max_groups"):
        looser = [constraint.model_copy(update={bound: 0}) for constraint in constraints]
        if trial.with_placement(spread_constraints=looser).succeeds():
            return f"{advice} in placement.spreadConstraints", _spreading(looser)
    return "remove placement.spreadConstraints", _spreading([])


def _spreading(constraints: list[SpreadConstraint]) -> Callable[[Trial], Trial]:
    return lambda t: t.with_placement(spread_constraints=constraints)


def _named(clusters: list[str]) -> str:
    more = f" and {len(clusters) - _MOST_NAMED} more" if len(clusters) > _MOST_NAMED else ""
    return (", ".join(clusters[:_MOST_NAMED]) + more) or "no cluster"
