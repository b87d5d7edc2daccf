"""The production world with budgets, fair share, preemption and node pools all switched on."""

import json
from collections.abc import Iterator

from benchmarks import production
from benchmarks.figures import Figure
from benchmarks.real_fleets import BACKLOG, shares
from benchmarks.rig import production_world
from benchmarks.throughput import rates
from moorage.api.base import Json
from tests.support.fleets import budget
from tests.support.manifests import cluster

_POOL = {"name": "spare", "max": 20, "labels": {"pool": "spare"}}
_POOLS = json.dumps([_POOL | {"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}}])


def sharing(runs: int) -> Iterator[Figure]:
    """The fleet is not full, so this is what the options cost before anyone is preempted."""
    name = "Production, 100 x 100, every sharing option on"
    with production_world(100, 100, fair_share=True) as rig:
        guarantee = {"moorage/guaranteed": '{"cpu": "100"}'}
        budgets = [budget("team", ns, guarantee, cpu="100000") for ns in production.NAMESPACES]
        rig.stack.decide(*budgets, *map(_with_pools, rig.members))
        done = []
        for _ in range(runs):
            work = rig.production(BACKLOG)
            for binding, _ in work:
                binding["metadata"] = binding["metadata"] | {
                    "annotations": {"moorage/preemptible": "true"}
                }
            done.append(rig.run(work, expect=None))
    yield rates(name, done)
    yield from shares(name, done)


def _with_pools(name: str) -> Json:
    made: Json = cluster(name)
    made["metadata"]["annotations"] = {"moorage/node-pools": _POOLS}
    return made
