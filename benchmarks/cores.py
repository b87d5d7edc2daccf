"""What a second core adds where counting is costly: sets, volumes and devices."""

import os
import random
from collections.abc import Iterator

from benchmarks import production, worlds
from benchmarks.figures import Figure
from benchmarks.rig import Rig, Work, empty_stack
from benchmarks.throughput import costs, rates
from tests.support import claims
from tests.support.manifests import node

_CLUSTERS, _NODES, _BINDINGS = 20, 100, 300
_POD_FIELDS = {"volumes": [claims.own_volume()]}, {"resourceClaims": [claims.own_devices("gpu")]}


def cores(runs: int) -> Iterator[Figure]:
    """Redis, the workers and the producer all share the cores that are allowed."""
    allowed = sorted(os.sched_getaffinity(0))
    for count in (1, 2):
        os.sched_setaffinity(0, allowed[:count])
        try:
            with empty_stack() as stack:
                rig = Rig(stack, _CLUSTERS)
                for name in rig.members:
                    stack.load_member(name, _objects())
                stack.start_workers()
                rig.run(_work("warm"))
                done = [rig.run(_work(f"run{run}")) for run in range(runs)]
        finally:
            os.sched_setaffinity(0, allowed)
        name = f"Sets, volumes and devices, {count} core{'s' * (count > 1)}"
        yield rates(name, done)
        yield from costs(name, done)


def _objects() -> Iterator[dict[str, object]]:
    yield from (claims.storage_class(), claims.device_class())
    yield claims.device_template("gpu", claims.wanting())
    for name in (f"n{number}" for number in range(_NODES)):
        yield node(name, 64, "256Gi")
        yield claims.csi_node(name, slots=25)
        yield claims.resource_slice(name, [claims.gpu()] * 8)


def _work(batch: str) -> list[Work]:
    draw, work = random.Random(batch), list[Work]()
    for number in range(_BINDINGS):
        name, sizes = f"{batch}-{number}", draw.choices(production.SIZES, k=3)
        if number % 3 == 2:
            work.append(
                production.components(name, "shop", [(draw.randint(1, 4), *s) for s in sizes])
            )
            continue
        resources = {"requests": worlds.requests(*sizes[0])}
        pod = {"containers": [{"name": "app", "resources": resources}], **_POD_FIELDS[number % 3]}
        work.append(production.deployment(name, "shop", draw.randint(1, 4), pod, worlds.DYNAMIC))
    return work
