"""The CPU time of one decision, without estimates or Redis."""

import random
import time
from collections.abc import Iterator

from benchmarks.figures import Figure
from moorage.api.base import Json
from moorage.api.binding import Binding, Reason
from moorage.api.cluster import Cluster
from moorage.place.decision import Rules, Situation
from moorage.place.inputs.demand import demand_of
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import options_of
from moorage.place.steps.decide import candidates, decide
from moorage.place.steps.due import why_due
from moorage.place.steps.record import record

RULES = Rules()
DIVIDED = {"replicaSchedulingType": "Divided"}
STRATEGIES: dict[str, Json] = {
    "dynamic weight": {**DIVIDED, "weightPreference": {"dynamicWeight": "AvailableReplicas"}},
    "Aggregated": {**DIVIDED, "replicaDivisionPreference": "Aggregated"},
    "equal weights": DIVIDED,
}


def world(clusters: int, most_room: int) -> tuple[Fleet, Situation]:
    """Clusters with random room, in 40 regions of uneven size."""
    rng = random.Random(0)
    regions = {f"c{i:03}": f"r{i if i < 40 else rng.randrange(40)}" for i in range(clusters)}
    fleet = Fleet(
        Cluster.parse({"metadata": {"name": name}, "spec": {"region": region}})
        for name, region in regions.items()
    )
    return fleet, Situation({name: rng.randint(most_room // 10, most_room) for name in regions})


def binding(replicas: int, strategy: str = "dynamic weight", **spans: tuple[int, int]) -> Binding:
    spread = [
        {"spreadByField": field, "minGroups": least, "maxGroups": most}
        for field, (least, most) in spans.items()
    ]
    spec = {
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "u" * 36},
        "replicas": replicas,
        "replicaRequirements": {"resourceRequest": {"cpu": "100m", "memory": "256Mi"}},
        "placement": {"replicaScheduling": STRATEGIES[strategy], "spreadConstraints": spread},
    }
    return Binding.parse({"kind": "ResourceBinding", "metadata": {"name": "web"}, "spec": spec})


def seconds(subject: Binding, fleet: Fleet, situation: Situation) -> float:
    """All that a wave does to place one binding, given its rooms."""
    start = time.process_time()
    options = options_of(subject, None, RULES)
    why_due(subject, fleet, fleet_changed=False, options=options)
    demand_of(subject, None)
    candidates(subject, fleet)
    decision = decide(subject, fleet, situation, options)
    record(subject, decision, 0)
    elapsed = time.process_time() - start
    if decision.reason is not Reason.SUCCESS:
        raise SystemExit(f"a benchmark binding was not placed: {decision.message}")
    return elapsed


def timings() -> Iterator[tuple[str, float]]:
    fleet, situation = world(100, 5000)
    times = [seconds(binding(1 + i % 10), fleet, situation) for i in range(5000)]
    yield "1 to 10 replicas, 100 clusters, dynamic weight (mean)", sum(times) / len(times)

    for strategy in STRATEGIES:
        elapsed = seconds(binding(10**9, strategy), *world(200, 10**8))
        yield f"a billion replicas, 200 clusters, {strategy}", elapsed

    subjects = [
        binding(1000, region=(regions, most), cluster=(clusters, 200))
        for regions in (1, 5, 10, 20, 30, 40)
        for most in (40, 0)
        for clusters in (1, 50, 100, 150, 200)
    ]
    slowest = max(seconds(subject, *world(200, 50_000)) for subject in subjects)
    yield f"40 regions, 200 clusters (slowest of {len(subjects)} spread constraints)", slowest


def deciding(runs: int) -> Iterator[Figure]:
    for row in zip(*(list(timings()) for _ in range(runs)), strict=True):
        yield Figure(f"Deciding {row[0][0]}", "ms", [1000 * elapsed for _, elapsed in row])
