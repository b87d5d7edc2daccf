"""Replay Microsoft's ITP jobs through the real queue in simulated time, with and without limits.

The trace is a table such as `cluster02.csv` of github.com/microsoft/elasticflow-traces (MIT).
"""

import csv
import heapq
import math
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, pairwise
from pathlib import Path
from statistics import mean

from benchmarks.figures import Figure, Options
from moorage.api.cluster import Cluster
from moorage.api.events import Reference
from moorage.api.member import Node
from moorage.api.member_settings import MOST_ALLOCATED
from moorage.estimate.estimator import Estimator
from moorage.estimate.report.fact_writer import FactWriter
from moorage.place.decision import Rules
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.arrival import Arrival
from moorage.schedule.attempt import Attempt
from moorage.schedule.intake import finish_binding, put_binding
from moorage.schedule.outcome import Outcome
from moorage.schedule.plan import room_for
from moorage.schedule.snapshot import Snapshot, members_of
from moorage.schedule.state import Schedule
from moorage.schedule.wave import Wave
from moorage.store.bindings.submission import submitted

GPU, HOUR = "nvidia.com/gpu", 3600
CLUSTERS, NODES, GPUS_A_NODE = 2, 8, 8
FLEET_GPUS, LOAD = CLUSTERS * NODES * GPUS_A_NODE, 1.1
_EPOCH = 1_800_000_000


@dataclass
class Job:
    name: str
    arrival: float
    seconds: float
    gpus: int
    limit: int
    start: float = 0

    def arrival_of(self, is_timed: bool) -> Arrival:
        pods, each = max(self.gpus // GPUS_A_NODE, 1), min(self.gpus, GPUS_A_NODE)
        containers = [{"name": "main", "resources": {"limits": {GPU: each}}}]
        spec = {
            "parallelism": pods,
            "completions": pods,
            "activeDeadlineSeconds": self.limit if is_timed else None,
            "template": {"spec": {"containers": containers}},
        }
        metadata = {"name": self.name, "namespace": "ml"}
        manifest = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
        return Arrival.of(*submitted(manifest))


def window(table: Path, seed: int, size: int) -> list[Job]:
    """Jobs in a row from a seeded place, at most a day long, that ask for 1.1 times the fleet."""
    with table.open() as rows:
        found = [
            (float(row["submission_time"]), min(float(row["duration"]), 24 * HOUR), int(gpus))
            for row in csv.DictReader(rows)
            if (gpus := float(row["num_gpu"])) <= GPUS_A_NODE or not gpus % GPUS_A_NODE
            if 0 < gpus <= NODES * GPUS_A_NODE
        ]
    dice = random.Random(seed)
    found = sorted(found)[(first := dice.randrange(len(found) - size)) : first + size]
    span = sum(seconds * gpus for _, seconds, gpus in found) / (LOAD * FLEET_GPUS)
    scale, start = span / (found[-1][0] - found[0][0]), found[0][0]
    return [
        Job(f"j{n}", (at - start) * scale, seconds, gpus, int(seconds * dice.uniform(1, 3)) + 1)
        for n, (at, seconds, gpus) in enumerate(found)
    ]


class _Watched(Wave):
    """It works out the expected starts of those ahead of a backfilled job, without it and with."""

    _before: dict[str, float]

    def look_at(self, attempt: Attempt) -> Outcome:
        outcome, counts = super().look_at(attempt), self.room.counts
        for name, hold in outcome.holds.items() if outcome.backfilled else ():
            counts.set_hold(counts.members[name], attempt.record.key, None)
            self._before = self._starts_ahead_of(attempt)
            counts.set_hold(counts.members[name], attempt.record.key, hold)
        return outcome

    def delayed_by(self, backfilled: Outcome) -> int:
        after = self._starts_ahead_of(backfilled.attempt)
        return sum(at > self._before.get(key, at) + 1 for key, at in after.items())

    def _starts_ahead_of(self, attempt: Attempt) -> dict[str, float]:
        keepers = self.keepers
        keepers.lift()
        keepers.looks_ahead = True
        while keepers.keep_more(attempt, attempt.clusters):
            pass
        starts = {kept.binding: kept.expected_start or math.inf for kept in keepers.kept}
        keepers.looks_ahead = False
        keepers.lift()
        return starts


@dataclass
class Replay:
    jobs: list[Job]
    is_timed: bool
    samples: list[tuple[float, int, bool]] = field(default_factory=list)
    """After each step: the time, the GPUs that run, and whether any job waits."""
    backfilled: int = 0
    delayed: int = 0

    def run(self) -> "Replay":
        schedule, events = Schedule(_snapshot()), (f"{n}-0" for n in count(1))
        steps = [(job.arrival, True, n) for n, job in enumerate(self.jobs)]
        running = waiting = 0
        while steps:
            at, arrives, number = heapq.heappop(steps)
            job = self.jobs[number]
            schedule.advance(max(_EPOCH + at, schedule.now + 1e-6))
            if arrives:
                put_binding(schedule, next(events), job.arrival_of(self.is_timed), {})
            else:
                finish_binding(schedule, next(events), Reference.to(f"ml/{job.name}-job"))
                schedule.room_grew(schedule.snapshot.fleet.clusters)
            waiting, running = waiting + arrives, running - job.gpus * (not arrives)
            for number in self._starts(schedule):
                job = self.jobs[number]
                job.start, waiting, running = at, waiting - 1, running + job.gpus
                heapq.heappush(steps, (at + job.seconds, False, number))
            self.samples.append((at, running, waiting > 0))
        assert not waiting, "every job fits a cluster, so each must have run"
        return self

    def _starts(self, schedule: Schedule) -> Iterator[int]:
        while schedule.has_work():
            wave = _Watched(schedule, room_for(schedule.snapshot))
            for outcome in wave.run(schedule.prepare):
                assert not outcome.victims, "no job outruns its limit"
                if outcome.holds:
                    yield int(outcome.binding.spec.resource.name[1:])
                if outcome.holds and outcome.backfilled:
                    self.backfilled += 1
                    self.delayed += wave.delayed_by(outcome)
            wave.close()

    @property
    def use(self) -> float:
        """The share of GPUs that run while some job waits, up to the last arrival."""
        spans = [
            (until - at, gpus)
            for (at, gpus, waits), (until, _, _) in pairwise(self.samples)
            if waits and until <= self.jobs[-1].arrival
        ]
        return sum(s * gpus for s, gpus in spans) / (sum(s for s, _ in spans) * FLEET_GPUS or 1)

    def waits(self, gangs: bool) -> list[float]:
        """In hours."""
        jobs = (job for job in self.jobs if (job.gpus > GPUS_A_NODE) == gangs)
        return [(job.start - job.arrival) / HOUR for job in jobs] or [0]


def _snapshot() -> Snapshot:
    """The members pack, as the dispatcher has its jobs do."""
    writer = FactWriter()
    for number in range(NODES):
        status = {"allocatable": {"cpu": 96, "memory": "1Ti", "pods": 110, GPU: GPUS_A_NODE}}
        writer.put(Node.parse({"metadata": {"name": f"n{number}"}, "status": status}))
    names = [f"c{number}" for number in range(CLUSTERS)]
    marks = {MOST_ALLOCATED: GPU}
    clusters = [Cluster.parse({"metadata": {"name": n, "annotations": marks}}) for n in names]
    members = members_of(clusters, dict.fromkeys(names, writer.facts()))
    return Snapshot.of(Fleet(clusters), members, Rules(), Estimator(), _EPOCH)


def draw(replays: dict[str, Replay], path: Path) -> None:
    """The mean use over each six hours, up to the last arrival."""
    import numpy as np
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(8, 3), layout="constrained")
    for label, replay in replays.items():
        times, gpus, _ = np.array(replay.samples).T
        edges = np.arange(0, replay.jobs[-1].arrival, 6 * HOUR)
        worked = np.interp(edges, times, np.r_[0, np.cumsum(np.diff(times) * gpus[:-1])])
        share = np.diff(worked) / (6 * HOUR * FLEET_GPUS)
        axes.stairs(100 * share, edges / (24 * HOUR), baseline=None, label=label, linewidth=1.5)
    axes.set(xlabel="Days", ylabel="GPUs in use (%)", ylim=(0, 102))
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def backfill(options: Options) -> Iterator[Figure]:
    if options.trace is None:
        print("backfill is left out, since it needs --trace", file=sys.stderr)
        return
    replays = {
        label: [
            Replay(window(options.trace, seed, options.size(1000, 40)), is_timed).run()
            for seed in range(options.size(5, 1))
        ]
        for label, is_timed in (("without time limits", False), ("with time limits", True))
    }
    assert not any(run.delayed for runs in replays.values() for run in runs)
    for name, unit, of in (
        ("GPUs in use while jobs wait", "%", lambda run: 100 * run.use),
        ("The mean wait of jobs of several nodes", "h", lambda run: mean(run.waits(gangs=True))),
        ("Their longest wait", "h", lambda run: max(run.waits(gangs=True))),
    ):
        for label, runs in replays.items():
            yield Figure(f"{name}, {label}", unit, [of(run) for run in runs])
    if options.plot:
        draw({label: runs[0] for label, runs in replays.items()}, options.plot)
