"""Three tenants that all want more replay a GPU trace, with fair share and without.

Time goes in ticks that wait for Moorage to come to rest, so the machine's speed plays no part.
No pod runs: a job's hold stands for its pod until the job is finished.
"""

import argparse
import csv
import random
import time
from collections import Counter
from pathlib import Path

from benchmarks.rig import empty_stack
from moorage.api.base import Json
from moorage.store.status import read_status
from tests.support.manifests import node
from tests.support.servers import eventually
from tests.support.stack import Stack

GPU = "nvidia.com/gpu"
WEIGHTS = {"a": 1, "b": 1, "c": 2}
BACKLOGS = {"a": 120, "b": 30, "c": 30}
"""How many jobs each tenant keeps waiting."""
NODES, LONGEST_TICKS, WARM_TICKS = 40, 10, 10

Row = dict[str, str]


def _rows(path: Path, column: str) -> list[Row]:
    with path.open(newline="") as file:
        return [row for row in csv.DictReader(file) if int(row[column])]


def _job(tenant: str, name: str, row: Row) -> Json:
    size = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", GPU: row["num_gpu"]}
    pod = {"containers": [{"name": "main", "resources": {"requests": size, "limits": size}}]}
    metadata = {"name": name, "namespace": tenant}
    spec = {"template": {"spec": pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _weigh(stack: Stack, tenant: str, weight: int) -> None:
    metadata = {"name": "q", "namespace": tenant, "annotations": {"moorage/weight": str(weight)}}
    quota = {"kind": "FederatedResourceQuota", "metadata": metadata, "spec": {"overall": {}}}
    stack.client.publish(quota)


def _is_at_rest(stack: Stack) -> bool:
    """A cycle that takes an event in has also served all that the earlier ones woke."""
    before = stack.decisions()
    stack.client.wait(stack.client.delete("none/none"), 90)
    time.sleep(0.1)
    return not read_status(stack.store).backlog.size and stack.decisions() == before


def replay(stack: Stack, nodes: list[Row], pods: list[Row], ticks: int, seed: int) -> Counter[str]:
    """Each tenant's GPUs in use, summed over the ticks after the first few."""
    for number, name in enumerate(("east", "west")):
        own = nodes[number::2]
        sized = [(r["sn"], f"{r['cpu_milli']}m", f"{r['memory_mib']}Mi", r["gpu"]) for r in own]
        stack.load_member(name, [node(*size, **{GPU: gpus}) for *size, gpus in sized])
    for tenant, weight in WEIGHTS.items():
        _weigh(stack, tenant, weight)
    draws = {tenant: random.Random(f"{seed}{tenant}") for tenant in WEIGHTS}
    waiting: dict[str, tuple[str, int, int]] = {}
    running: dict[str, tuple[str, int, int]] = {}
    used: Counter[str] = Counter()
    for tick in range(ticks):
        for key in [key for key, (_, _, end) in running.items() if end <= tick]:
            stack.client.finish(key)
            del running[key]
        queued = Counter(tenant for tenant, _, _ in waiting.values())
        for tenant, draw in draws.items():
            for number in range(BACKLOGS[tenant] - queued[tenant]):
                row = draw.choice(pods)
                key = stack.client.submit(_job(tenant, f"t{tick}-{number}", row)).key
                waiting[key] = tenant, int(row["num_gpu"]), draw.randint(1, LONGEST_TICKS)
        eventually(lambda: _is_at_rest(stack))
        for key in [key for key in waiting if (b := stack.client.get(key)) and b.targets]:
            tenant, gpus, length = waiting.pop(key)
            running[key] = tenant, gpus, tick + length
        for tenant, gpus, _ in running.values() if tick >= WARM_TICKS else ():
            used[tenant] += gpus
    return used


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fair_share", description=__doc__)
    parser.add_argument("traces", type=Path, help="the tables of cluster-trace-gpu-v2023")
    parser.add_argument("--ticks", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    every_node = _rows(options.traces / "openb_node_list_all_node.csv", "gpu")
    nodes = random.Random(options.seed).sample(every_node, NODES)
    pods = _rows(options.traces / "openb_pod_list_multigpu30.csv", "num_gpu")
    gpus = sum(int(row["gpu"]) for row in nodes)
    for fair in (False, True):
        with empty_stack(fair_share=fair, hold_seconds=86_400) as stack:
            stack.start_workers(count=2, concurrency=1)
            used = replay(stack, nodes, pods, options.ticks, options.seed)
        shares = ", ".join(f"{tenant} {used[tenant] / used.total():.1%}" for tenant in WEIGHTS)
        full = used.total() / gpus / (options.ticks - WARM_TICKS)
        print(f"fair share {'on' if fair else 'off'}: {full:.1%} of {gpus} GPUs in use; {shares}")


if __name__ == "__main__":
    main()
