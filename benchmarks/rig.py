"""Real Redis and workers with default settings, and the timing and checking of a backlog."""

import gc
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import production, worlds
from benchmarks.checks import check_holds, check_targets
from moorage import Binding, Reason, Result
from moorage.api.base import Json
from moorage.store.members.reports import Reporter
from tests.support.redis_server import RedisServer
from tests.support.stack import Stack

Work = Json | tuple[Json, Json]

MIB = 2**20
_PATIENCE = 600


@dataclass(frozen=True)
class Run:
    bindings: int
    seconds: float
    worker_cpu: float
    """In seconds a binding, over all their processes."""
    scheduler_cpu: float

    @property
    def rate(self) -> float:
        return self.bindings / self.seconds


class Rig:
    def __init__(self, stack: Stack, clusters: int) -> None:
        self.stack = stack
        self.members = [f"member-{number}" for number in range(clusters)]
        self._batches = 0
        self._placed: dict[str, Binding] = {}
        self._workloads: dict[str, Json] = {}

    def bindings(self, count: int, unique: bool = False) -> list[Json]:
        return worlds.bindings(self._batch(), count, unique)

    def production(self, count: int) -> list[tuple[Json, Json]]:
        return production.bindings(self._batch(), count, self.members)

    def _batch(self) -> str:
        self._batches += 1
        return f"batch{self._batches}"

    def run(self, work: Sequence[Work]) -> Run:
        """Time from before the first event is published until the last result is read."""
        gc.freeze()  # The results of earlier runs are no part of this one.
        before = self._meters()
        start = time.perf_counter()
        results = self.stack.client.wait_all(self.stack.client.publish_all(work), _PATIENCE)
        seconds = time.perf_counter() - start
        workers, scheduler = (
            (now - then) / len(work) for now, then in zip(self._meters(), before, strict=True)
        )
        for item, result in zip(work, results, strict=True):
            if isinstance(item, tuple):
                self._workloads[result.binding.key] = item[1]
        self._note(results)
        return Run(len(work), seconds, workers, scheduler)

    def _note(self, results: Sequence[Result]) -> None:
        """A fast refusal must not pass for speed."""
        for binding in (result.binding for result in results):
            assert binding.scheduled is not None
            assert binding.scheduled.reason == Reason.SUCCESS, binding.scheduled.message
            check_targets(binding)
            self._placed[binding.key] = binding

    def forget(self) -> None:
        """Leave the holds unchecked, since bindings that were not waited for have some too."""
        self._placed.clear()

    def check_holds(self) -> None:
        by_member: defaultdict[str, dict[str, Binding]] = defaultdict(dict)
        # As stored, since one that failed when it was timed may have been placed since.
        stored = self.stack.client.bindings() if self._placed else ()
        for key, binding in ((binding.key, binding) for binding in stored):
            for name in binding.targets:
                by_member[name][key] = binding
        for name, placed in by_member.items():
            check_holds(self.stack.store, name, placed, self._workloads)

    def cpu(self) -> float:
        """The CPU-seconds that the workers' processes have used so far."""
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def largest_process_mib(self) -> float:
        return max(process.memory_info().rss for process in self._processes()) / MIB

    def redis_mib(self) -> float:
        return float(self.stack.store.redis.info("memory")["used_memory_rss"]) / MIB

    def _processes(self) -> list[psutil.Process]:
        mains = [
            psutil.Process(process.pid)
            for process in self.stack.processes
            if process.poll() is None
        ]
        return [*mains, *(child for main in mains for child in main.children())]

    def _meters(self) -> tuple[float, float]:
        # The first worker leads, and starts its scheduler after its pool.
        scheduler = max(psutil.Process(self.stack.processes[0].pid).children(), key=lambda p: p.pid)
        return self.cpu(), sum(scheduler.cpu_times()[:2])


@contextmanager
def empty_stack() -> Iterator[Stack]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as redis,
        Stack(f"redis://127.0.0.1:{redis.port}/0", Path(folder)) as stack,
    ):
        yield stack


@contextmanager
def world(clusters: int, nodes: int, workers: int = 1) -> Iterator[Rig]:
    """The plain world, with workers of two processes that have read its members."""
    with empty_stack() as stack:
        rig = Rig(stack, clusters)
        _load(rig, lambda _: worlds.facts(nodes), rig.bindings, workers)
        yield rig
        rig.check_holds()


@contextmanager
def production_world(clusters: int, nodes: int, quotas: bool = True) -> Iterator[Rig]:
    with empty_stack() as stack:
        rig = Rig(stack, clusters)
        _load(rig, lambda number: production.facts(number, nodes, quotas), rig.production, 1)
        yield rig
        rig.check_holds()


def _load(
    rig: Rig,
    facts: Callable[[int], dict[str, bytes]],
    work: Callable[[int], Sequence[Work]],
    workers: int,
) -> None:
    for number, name in enumerate(rig.members):
        Reporter(rig.stack.store, name).replace(facts(number))
    for _ in range(workers):
        rig.stack.start_workers(concurrency=2)
    # Any process may estimate any member, so it takes several waves for all to know all.
    for _ in range(8 * workers):
        rig.run(work(min(50, len(rig.members))))
