"""A queue of GPU jobs from a production trace, on two members with real kube-schedulers.

Run it with `python -m benchmarks.gpu_queue TRACE_FOLDER`. docs/jobs.md has the method.
"""

import argparse
import statistics
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.gpu_replay import Planes, Way, control_planes, replay
from benchmarks.gpu_trace import Job, Slice

WAYS = {
    "karmada": Way(karmada=True),
    "karmada-packing": Way(karmada=True, packs=True, told=True),
    "karmada-named": Way(karmada=True, named=True),
    "submit": Way(),
    "submit-packing": Way(packs=True, told=True),
    "submit-named": Way(named=True),
}
NODES = 6
"""In each member."""
FLEETS, LOAD = 3.5, 1.3
STRANDED_AFTER = 2
"""Seconds for which a pod is unschedulable. Less is kube-scheduler's own backoff."""


def in_use(jobs: list[Job], gpus: int, end: float | None = None) -> float:
    """The share of the GPUs that bound pods have, over the time in which some job waits."""
    jobs = [job for job in jobs if job.could_fit]
    times = sorted({t for job in jobs for t in (job.arrives, job.started, job.ended, end) if t})
    used = waited = 0.0
    for now, later in pairwise(t for t in times if end is None or t <= end):
        if any(job.arrives <= now < (job.started or later) for job in jobs):
            waited += later - now
            running = (j for j in jobs if j.started and j.started <= now < (j.ended or later))
            used += (later - now) * sum(job.gpus for job in running)
    return 100 * used / max(waited, 1e-9) / gpus


def queueing(planes: Planes, trace: Path, seeds: int, seconds: float, way: Way) -> Iterator[Figure]:
    runs, over, shares, early = [], [], [], []
    for seed in range(seeds):
        drawn = Slice(trace, seed, NODES)
        jobs = drawn.jobs("default", FLEETS, LOAD, seconds)
        over.append(replay(planes, drawn, jobs, way))
        shares.append(in_use(jobs, sum(drawn.gpus.values())))
        early.append(in_use(jobs, sum(drawn.gpus.values()), jobs[-1].arrives))
        runs.append([job for job in jobs if job.could_fit])
        print(f"  seed {seed}: {len(jobs)} jobs, {shares[-1]:.0f}%", file=sys.stderr, flush=True)
    yield Figure("GPUs in use while jobs wait", "%", shares)
    yield Figure("The same, until the last job arrives", "%", early)
    for gpus in (1, 8):
        waits = [[j.started - j.arrives for j in r if j.started and j.gpus == gpus] for r in runs]
        means = [statistics.mean(run) for run in waits if run]
        yield Figure(f"Mean wait of {gpus}-GPU jobs", "s", means)
    every = [job for run in runs for job in run]
    for name, among in ("all", every), ("8-GPU", [job for job in every if job.gpus == 8]):
        stuck = [j for j in among if j.refused and (j.started or 1e9) - j.refused > STRANDED_AFTER]
        yield Figure(f"Stranded, of {name} pods", f"of {len(among)}", [len(stuck)])
    yield Figure("Could fit and never ran", "jobs", [sum(not job.started for job in every)])
    yield Figure("Most promised beyond a member's", "GPUs", [max(over)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="the folder of the trace's CSV files")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=10, help="a job's mean run time")
    arguments = parser.parse_args()
    with control_planes() as planes:
        for name in arguments.ways:
            figures = queueing(
                planes, arguments.trace, arguments.seeds, arguments.seconds, WAYS[name]
            )
            print(name, *figures, sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
