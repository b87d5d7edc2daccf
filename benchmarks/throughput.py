"""Bindings through the queue: backlogs, latency, more workers and larger worlds."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks import worlds
from benchmarks.figures import Figure
from benchmarks.rig import Run, empty_stack, world
from tests.support.fleets import add_member, reason

BACKLOG = 10_000


def rates(name: str, runs: Sequence[Run]) -> Figure:
    return Figure(name, "bindings a second", [run.rate for run in runs])


def costs(name: str, runs: Sequence[Run]) -> Iterator[Figure]:
    each = "ms a binding"
    yield Figure(f"{name}, worker CPU", each, [1000 * r.worker_cpu / r.bindings for r in runs])
    yield Figure(f"{name}, Redis CPU", each, [1000 * r.redis_cpu / r.bindings for r in runs])
    yield Figure(
        f"{name}, scheduler CPU", each, [1000 * r.scheduler_cpu / r.bindings for r in runs]
    )


def backlog(runs: int) -> Iterator[Figure]:
    for clusters, nodes in ((10, 500), (100, 500), (100, 5000)):
        name = f"{clusters} x {nodes:,}"
        with world(clusters, nodes) as rig:
            done = [rig.run(rig.bindings(BACKLOG)) for _ in range(runs)]
            yield rates(name, done)
            yield from costs(name, done)
            yield Figure(f"{name}, largest process", "MiB", [rig.largest_process_mib()])
            yield Figure(f"{name}, Redis", "MiB", [rig.redis_mib()])
            unique = [rig.run(rig.bindings(3000, unique=True)) for _ in range(runs)]
            yield rates(f"{name}, each its own shape", unique)


def workers(runs: int) -> Iterator[Figure]:
    for count in (1, 4):
        with world(100, 500, workers=count) as rig:
            done = [rig.run(rig.bindings(BACKLOG)) for _ in range(runs)]
        yield from costs(f"100 x 500, {count} worker{'s' * (count > 1)}", done)


def latency(runs: int) -> Iterator[Figure]:
    """Each binding is of a size that no process has seen."""
    for clusters, samples in ((10, 100), (100, 50)):
        with world(clusters, 500) as rig:
            series = [
                [1000 * rig.run([binding]).seconds for binding in rig.bindings(samples, True)]
                for _ in range(runs)
            ]
        name = f"One binding, {clusters} clusters"
        yield Figure(f"{name}, median", "ms", [statistics.median(s) for s in series])
        yield Figure(f"{name}, slowest", "ms", [max(s) for s in series])


def burst(runs: int) -> Iterator[Figure]:
    """3,000 bindings and three workers, with room that takes 400."""
    seconds = []
    with empty_stack() as stack:
        stack.start_workers(3)
        for _ in range(runs):
            stack.reset()
            for name in "abcd":
                add_member(stack, name, cpu=5, nodes=50)
            bindings = [worlds.binding(f"b{number}", 1, 2000, 0) for number in range(3000)]
            start = time.perf_counter()
            outcomes = Counter(map(reason, stack.decide(*bindings)))
            seconds.append(time.perf_counter() - start)
            assert outcomes == {"Success": 400, "Unschedulable": 2600}, outcomes
    yield Figure("3,000 bindings for room of 400, exactly 400 placed", "s", seconds)
