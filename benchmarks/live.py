"""A watched member with a real kube-scheduler: stranded pods, and how soon freed room is used.

Run it with `python -m benchmarks.live`.
"""

import argparse
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.figures import Figure
from benchmarks.rig import empty_stack
from moorage import Binding
from moorage.api.base import Json
from moorage.api.quantity import amount
from tests.support import live
from tests.support.control_plane import ControlPlane, pod
from tests.support.fleets import reason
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


def mixed_bindings(seed: int) -> list[Json]:
    draw, bindings, cpus = random.Random(seed), [], 0.0
    while cpus < DEMAND * NODES * NODE_CPUS:
        replicas, cpu = draw.randint(1, 5), draw.choice(POD_CPUS)
        bindings.append(binding(f"app{len(bindings)}", "default", replicas, cpu))
        cpus += replicas * cpu
    return bindings


def fill(plane: ControlPlane, seed: int, at_once: bool) -> tuple[list[Json], list[Json]]:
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

    with watched(plane, NODES) as stack:
        bindings = mixed_bindings(seed)
        for batch in [bindings] if at_once else [[one] for one in bindings]:
            deliver([result.binding for result in stack.decide(*batch)])
        # Pods that land off their holds can make room for a binding that was waiting.
        while True:
            eventually(is_judged, interval=0.2)
            time.sleep(2)
            if not deliver(list(stack.client.bindings())):
                return plane.list("Pod"), live.pending(plane)


def stranded(plane: ControlPlane, seeds: int, at_once: bool) -> Iterator[Figure]:
    def cpus(pods: list[Json]) -> float:
        requests = (p["spec"]["containers"][0]["resources"]["requests"] for p in pods)
        return sum(amount("cpu", request["cpu"]) for request in requests) / 1000

    runs = [fill(plane, seed, at_once) for seed in range(seeds)]
    how = "Bindings all at once" if at_once else "Bindings one by one"
    admitted = [100 * cpus(pods) / (NODES * NODE_CPUS) for pods, _ in runs]
    yield Figure(f"{how}, admitted", "% of the member's CPU", admitted)
    yield Figure(f"{how}, stranded", "% of pods", [100 * len(s) / len(p) for p, s in runs])
    yield Figure(f"{how}, stranded", "% of CPU", [100 * cpus(s) / cpus(p) for p, s in runs])


def waking(plane: ControlPlane, runs: int) -> Figure:
    seconds = []
    with watched(plane, nodes=1) as stack:
        for run in range(runs):
            plane.create(pod("in-the-way", str(NODE_CPUS), nodeName="n0"))
            live.catches_up(stack, MEMBER, plane)
            [waiting] = stack.decide(binding(f"app{run}", "default"))
            assert reason(waiting) == "Unschedulable"
            results = stack.client.follow(after=waiting.id, timeout=60)
            start = time.perf_counter()
            plane.delete("Pod", "in-the-way", "default")
            next(result for result in results if reason(result) == "Success")
            seconds.append(time.perf_counter() - start)
            stack.client.wait(stack.client.delete(waiting.binding.key))
    return Figure("From deleting a pod to Success", "s", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="clusters to fill in each way")
    seeds = parser.parse_args().seeds
    with ControlPlane(scheduler=True) as plane:
        live.grant_watcher(plane)
        print(waking(plane, runs=20), flush=True)
        for at_once in (False, True):
            print(*stranded(plane, seeds, at_once), sep="\n", flush=True)


if __name__ == "__main__":
    main()
