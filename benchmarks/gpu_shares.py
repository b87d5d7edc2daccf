"""Three tenants, weighted 1, 1 and 2, that all want more GPUs than their share.

Run it with `python -m benchmarks.gpu_shares TRACE_FOLDER`. docs/jobs.md has the method.
"""

import argparse
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.gpu_queue import NODES, WAYS
from benchmarks.gpu_replay import Planes, control_planes, replay
from benchmarks.gpu_trace import Job, Slice
from moorage.api.base import Json

WEIGHTS = {"red": 1, "green": 1, "blue": 2}
SECONDS = 10
LOAD = 0.8
"""What each tenant asks for, as a share of what the fleet can serve."""
START, END = 2 * SECONDS, 8 * SECONDS
"""GPU time is counted once the jobs that found the fleet empty have ended."""


def weight(tenant: str) -> Json:
    annotations = {"moorage/weight": str(WEIGHTS[tenant])}
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "FederatedResourceQuota",
        "metadata": {"name": "share", "namespace": tenant, "annotations": annotations},
        "spec": {"overall": {}},
    }


def gpu_seconds(job: Job) -> float:
    return job.gpus * max(min(job.ended or END, END) - max(job.started or END, START), 0)


def run(planes: Planes, trace: Path, seed: int, fair: bool) -> dict[str, float]:
    """Each tenant's GPU time, as a percentage of the fleet's."""
    drawn = Slice(trace, seed, NODES)
    fleets = LOAD * END / SECONDS
    jobs = [job for tenant in WEIGHTS for job in drawn.jobs(tenant, fleets, LOAD, SECONDS)]
    way, weights = WAYS["submit-packing"], map(weight, WEIGHTS)
    assert not replay(planes, drawn, jobs, way, weights, END, fair_share=fair)
    whole = sum(drawn.gpus.values()) * (END - START)
    return {t: 100 * sum(gpu_seconds(j) for j in jobs if j.namespace == t) / whole for t in WEIGHTS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="the folder of the trace's CSV files")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with control_planes() as planes:
        for fair in (True, False):
            runs = [run(planes, arguments.trace, seed, fair) for seed in range(arguments.seeds)]
            print("With fair share" if fair else "Without")
            for tenant in WEIGHTS:
                shares = [100 * used[tenant] / sum(used.values()) for used in runs]
                print(" ", Figure(f"{tenant}, weight {WEIGHTS[tenant]}", "% of GPU time", shares))
            print(
                " ", Figure("GPUs in use", "%", [sum(used.values()) for used in runs]), flush=True
            )


if __name__ == "__main__":
    main()
