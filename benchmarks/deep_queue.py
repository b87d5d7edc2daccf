"""The deep queue: a full GPU fleet with many jobs waiting, while jobs end one at a time."""

import random
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, product

from benchmarks.figures import Figure, Options
from benchmarks.production import GPU
from benchmarks.rig import Rig, empty_stack
from moorage import Result
from moorage.api.base import Json
from moorage.store.bindings.submission import submission
from tests.support.manifests import node
from tests.support.stack import kill

CLUSTERS, NODES, NAMESPACES = 10, 20, 20
_MODELS = ("a100", "t4")
_SHAPES = list(product(_MODELS, (1, 2, 4, 6, 8), (1, 2, 3, 4, 5)))
"""A model, a number of GPUs, and the CPUs for each."""
_AT_ONCE, _ENDED = 5000, 20
_QUIET_SECONDS = 0.5


class Fleet:
    def __init__(self, rig: Rig) -> None:
        self.rig, self._client = rig, rig.stack.client
        self._numbers, self._draw = count(), random.Random(0)
        self._events: dict[object, bytes] = {}
        self.waiting = 0
        whole = [(model, 8, 1) for model in _MODELS] * (CLUSTERS * NODES // 2)
        self._running = deque(result.binding.key for result in self._submit(whole))

    def queue(self, jobs: int) -> None:
        """Submit jobs until so many wait."""
        while (missing := min(jobs - self.waiting, _AT_ONCE)) > 0:
            results = self._submit(self._draw.choices(_SHAPES, k=missing))
            self.waiting += sum(not result.binding.targets for result in results)

    def end_one(self) -> tuple[float, float]:
        """Returns the seconds until the next job starts, and the CPU-seconds until all is quiet."""
        results = self._client.follow(timeout=600)
        before, began = self.rig.cpu(), time.perf_counter()
        self._client.finish(self._running.popleft())
        first = next(filter(_is_start, results))
        seconds = time.perf_counter() - began
        self.waiting -= 1 + sum(map(_is_start, self._client.follow(first.id, _QUIET_SECONDS)))
        return seconds, self.rig.cpu() - before

    def _submit(self, shapes: Sequence[tuple[str, int, int]]) -> list[Result]:
        """As `moorage submit` would, but each event is made from the last of its shape."""
        store, results, keys = self.rig.stack.store, self._client.follow(timeout=600), set()
        with store.redis.pipeline() as pipeline:
            for shape in shapes:
                name, namespace = (
                    f"job-{next(self._numbers)}",
                    f"team-{self._draw.randrange(NAMESPACES)}",
                )
                if shape not in self._events:
                    self._events[shape] = submission(store, _job(*shape)).to_json()
                event = self._events[shape].replace(b"the-name", name.encode())
                pipeline.xadd(
                    store.key("events"), {"event": event.replace(b"the-team", namespace.encode())}
                )
                keys.add(f"{namespace}/{name}-job")
            pipeline.execute()
        answered = []
        while keys:
            if (result := next(results)).binding.key in keys:
                keys.remove(result.binding.key)
                answered.append(result)
        return answered


def _is_start(result: Result) -> bool:
    return bool(result.binding.targets) and not result.binding.is_finished


def _job(model: str, gpus: int, cpus: int) -> Json:
    resources = {"requests": {"cpu": str(gpus * cpus), GPU: gpus}, "limits": {GPU: gpus}}
    pod = {"nodeSelector": {"model": model}, "containers": [{"name": "a", "resources": resources}]}
    metadata = {"name": "the-name", "namespace": "the-team"}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {"template": {"spec": pod}},
    }


@contextmanager
def full_fleet() -> Iterator[Fleet]:
    with empty_stack() as stack:
        rig = Rig(stack, CLUSTERS)
        for name in rig.members:
            labels = ({"model": _MODELS[number % 2]} for number in range(NODES))
            nodes = [node(f"n{n}", 96, labels=each, **{GPU: 8}) for n, each in enumerate(labels)]
            stack.load_member(name, nodes)
        stack.start_workers()
        yield Fleet(rig)


def deep_queue(options: Options) -> Iterator[Figure]:
    names = "A job ends, and 100 wait: the workers' CPU", "The same when 100,000 wait"
    with full_fleet() as fleet:
        for name, length in zip(names, (100, options.size(100_000, 200)), strict=True):
            ended = []
            for _ in range(options.size(_ENDED, 1)):
                fleet.queue(length)
                ended.append(fleet.end_one())
            yield Figure(name, "ms", [1000 * cpu for _, cpu in ended])
        yield Figure("Until the next of those starts", "ms", [1000 * wait for wait, _ in ended])
        yield Figure("The scheduler's memory", "MiB", [fleet.rig.largest_process_mib()])
        seconds = [_takeover(fleet.rig, options.size(6, 0)) for _ in range(options.runs)]
        yield Figure("Its worker is killed: until a new job is answered", "s", seconds)


def _takeover(rig: Rig, warming_seconds: int) -> float:
    """The scheduler's whole worker is killed, so its lead has to lapse."""
    leader = rig.stack.processes[-1]
    rig.stack.start_workers()
    time.sleep(warming_seconds)
    kill(leader)
    began = time.perf_counter()
    rig.stack.client.wait(rig.stack.client.submit(_job("t4", 1, 1)), 600)
    return time.perf_counter() - began
