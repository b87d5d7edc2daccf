"""A watched member with a real kube-scheduler, which need not choose the nodes that are held."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.figures import Figure, Options
from benchmarks.rig import empty_stack
from moorage import Binding
from moorage.api.base import Json
from tests.support import live
from tests.support.control_plane import ControlPlane
from tests.support.manifests import binding
from tests.support.servers import eventually
from tests.support.stack import Stack

MEMBER = "member"
NODES, NODE_CPUS = 20, 16
POD_CPUS = 0.25, 0.5, 1, 2, 4
DEMAND = 1.3
"""What the bindings ask for, as a multiple of what the member has."""


@contextmanager
def watched(plane: ControlPlane, nodes: int) -> Iterator[Stack]:
    live.clear(plane)
    for index in range(nodes):
        plane.add_node(f"n{index}", cpu=str(NODE_CPUS))
    with empty_stack() as stack:
        live.start_watcher(stack, **{MEMBER: live.watcher_kubeconfig(plane)})
        stack.start_workers()
        live.catches_up(stack, MEMBER, plane)
        yield stack


def mixed_bindings(seed: int, nodes: int) -> list[Json]:
    draw, bindings, cpus = random.Random(seed), [], 0.0
    while cpus < DEMAND * nodes * NODE_CPUS:
        replicas, cpu = draw.randint(1, 5), draw.choice(POD_CPUS)
        bindings.append(binding(f"app{len(bindings)}", "default", replicas, cpu))
        cpus += replicas * cpu
    return bindings


def fill(plane: ControlPlane, seed: int, nodes: int) -> tuple[list[Json], list[Json]]:
    """Ask for more than fits and create what is admitted. Returns all pods, and the stranded."""
    delivered: set[str] = set()

    def deliver(bindings: list[Binding]) -> bool:
        new = [b for b in bindings if b.targets and b.key not in delivered]
        for placed in new:
            delivered.add(placed.key)
            live.deliver(plane, placed, placed.targets[MEMBER])
        return bool(new)

    def is_judged() -> bool:
        return all(p["status"].get("conditions") for p in live.pending(plane))

    with watched(plane, nodes) as stack:
        deliver([result.binding for result in stack.decide(*mixed_bindings(seed, nodes))])
        # Pods that land off their holds can make room for a binding that was waiting.
        while True:
            eventually(is_judged, interval=0.2)
            time.sleep(2)
            if not deliver(list(stack.client.bindings())):
                return plane.list("Pod"), live.pending(plane)


def stranded(options: Options) -> Iterator[Figure]:
    with ControlPlane(scheduler=True) as plane:
        live.grant_watcher(plane)
        runs = [fill(plane, seed, options.size(NODES, 1)) for seed in range(options.size(5, 1))]
    shares = [100 * len(pending) / len(pods) for pods, pending in runs]
    yield Figure("Placed pods of mixed sizes that a full member cannot bind", "%", shares)
