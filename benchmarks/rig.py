"""Real Redis and workers with default settings, and the timing and checking of a backlog."""

import gc
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson
import psutil

from benchmarks import worlds
from moorage import Reason, Result
from moorage.api.base import Json
from moorage.api.quantity import amounts
from moorage.store.members.reports import Reporter
from tests.support.redis_server import RedisServer
from tests.support.stack import Stack

MIB = 2**20
_PATIENCE = 600


@dataclass(frozen=True)
class Run:
    bindings: int
    seconds: float
    worker_cpu: float
    redis_cpu: float
    lost_races: int

    @property
    def rate(self) -> float:
        return self.bindings / self.seconds


class Rig:
    def __init__(self, stack: Stack, clusters: int) -> None:
        self.stack = stack
        self.members = [f"member-{number}" for number in range(clusters)]
        self._batches = 0
        self._placed: dict[str, Result] = {}

    def bindings(self, count: int, unique: bool = False) -> list[Json]:
        self._batches += 1
        return worlds.bindings(f"batch{self._batches}", count, unique)

    def run(
        self, bindings: Sequence[Json | tuple[Json, Json]], expect: Reason = Reason.SUCCESS
    ) -> Run:
        """Time from before the first event is published until the last result is read."""
        gc.freeze()  # The results of earlier runs are no part of this one.
        before = self._meters()
        start = time.perf_counter()
        results = self.stack.client.wait_all(self.stack.client.publish_all(bindings), _PATIENCE)
        seconds = time.perf_counter() - start
        workers, redis, lost = (
            now - then for now, then in zip(self._meters(), before, strict=True)
        )
        self.note(results, expect)
        return Run(len(bindings), seconds, workers, redis, int(lost))

    def note(self, results: Sequence[Result], expect: Reason = Reason.SUCCESS) -> None:
        for result in results:
            binding = result.binding
            assert binding.scheduled is not None
            assert binding.scheduled.reason == expect, binding.scheduled.message
            if expect is Reason.SUCCESS:
                assert sum(binding.targets.values()) == binding.spec.replicas, binding.key
                self._placed[binding.key] = result

    def check_holds(self) -> None:
        """Every placed replica is held on a node, and no node holds more than it has free."""
        promised: Counter[str] = Counter()
        for result in self._placed.values():
            requirements = result.binding.spec.replica_requirements
            assert requirements is not None
            for name, replicas in result.binding.targets.items():
                promised[name] += replicas * amounts(requirements.resource_request)["cpu"]
        for name, cpu in promised.items():
            facts = self.stack.store.redis.hgetall(self.stack.store.key("facts", name))
            held: dict[str, Counter[str]] = {}
            for hold in (orjson.loads(v) for k, v in facts.items() if k.startswith(b"hold/")):
                for account, debit in hold["debits"].items():
                    held.setdefault(account, Counter()).update(debit)
            assert sum(debit["cpu"] for debit in held.values()) == cpu, name
            for account, debit in held.items():
                free = orjson.loads(facts[account.encode()])["free"]
                assert all(debit[r] <= free[r] for r in debit), f"{name} {account}"

    def largest_process_mib(self) -> float:
        return max(process.memory_info().rss for process in self._processes()) / MIB

    def redis_mib(self) -> float:
        return float(self.stack.store.redis.info("memory")["used_memory_rss"]) / MIB

    def _processes(self) -> list[psutil.Process]:
        mains = [psutil.Process(process.pid) for process in self.stack.processes]
        return [*mains, *(child for main in mains for child in main.children())]

    def _meters(self) -> tuple[float, float, float]:
        store = self.stack.store
        redis = store.redis.info("cpu")
        return (
            sum(sum(process.cpu_times()[:2]) for process in self._processes()),
            redis["used_cpu_sys"] + redis["used_cpu_user"],
            int(store.redis.hget(store.key("state"), "lost_races") or 0),
        )


@contextmanager
def empty_stack() -> Iterator[Stack]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as server,
        Stack(server.url, Path(folder)) as stack,
    ):
        yield stack


@contextmanager
def world(clusters: int, nodes: int, workers: int = 1, fullness: float = 0) -> Iterator[Rig]:
    """Loaded members, and workers of two processes that have read them."""
    with empty_stack() as stack:
        rig = Rig(stack, clusters)
        for name in rig.members:
            Reporter(stack.store, name).replace(worlds.facts(nodes, fullness))
        stack.start_workers(workers, concurrency=2)
        # Any process may estimate any member, so it takes several waves for all to know all.
        for _ in range(8 * workers):
            rig.run(rig.bindings(25))
        yield rig
        rig.check_holds()
