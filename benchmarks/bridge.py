"""A backlog of bindings on a real API server, through the bridge or karmada-scheduler.

The clock runs from the start of the bridge's or the scheduler's process until every binding has
its Scheduled condition. Each run has a new API server, and neither side has an API limit.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from benchmarks import worlds
from benchmarks.figures import Figure, Options
from benchmarks.rig import empty_stack
from moorage.api.base import Json
from moorage.kube.connection import Connection
from moorage.kube.watching import Signal, follow
from tests.support import karmada
from tests.support.karmada import Karmada
from tests.support.servers import eventually
from tests.support.stack import Stack

_PATIENCE, _NODES = 900, 500


def bridge(options: Options) -> Iterator[Figure]:
    """The sides take turns, since the machine's speed wanders."""
    count, rates = options.size(1000, 5), dict[str, list[float]]()
    protections = {"karmada-scheduler": "false", "The same with its overcommit protection": "true"}
    for _ in range(options.runs):
        seconds = _moorage(options, count)
        for name, protection in protections.items() if options.karmada_scheduler else ():
            seconds[name] = _karmada(options, count, protection)
        for name, taken in seconds.items():
            rates.setdefault(name, []).append(count / taken)
    yield from (Figure(name, "a second", runs) for name, runs in rates.items())


def _moorage(options: Options, count: int) -> dict[str, float]:
    with _backlog(options, count) as (plane, stack):
        stack.start_workers(concurrency=2)
        seconds = _time(plane, count, partial(plane.start_bridge, stack, "--kube-api-qps=100000"))
        end = time.perf_counter()
        eventually(lambda: _events(plane) >= 2 * count, _PATIENCE, interval=0.25)
        return {
            "Plain bindings through the bridge": seconds,
            "The same until its last Event is written": seconds + time.perf_counter() - end,
        }


def _karmada(options: Options, count: int, protection: str) -> float:
    flags = f"--feature-gates=SchedulingOvercommitProtection={protection}", "--leader-elect=false"
    with _backlog(options, count) as (plane, stack):
        begin = partial(karmada.start_scheduler, plane, stack, options.karmada_scheduler, *flags)
        return _time(plane, count, begin)


@contextmanager
def _backlog(options: Options, count: int) -> Iterator[tuple[Karmada, Stack]]:
    with Karmada(options.crds) as plane, empty_stack() as stack:
        bindings = worlds.bindings("backlog", count)
        for binding in bindings:
            binding["metadata"]["labels"] = karmada.CLAIMED
        plane.add_namespace("bench")
        plane.add(*(_cluster(f"member-{number}") for number in range(options.size(100, 2))))
        plane.add(*map(_deployment, bindings))
        plane.add(*bindings)
        yield plane, stack


def _events(plane: Karmada) -> int:
    page = plane.request("GET", "/api/v1/events?limit=1")
    return int(len(page["items"]) + page["metadata"].get("remainingItemCount", 0))


def _time(plane: Karmada, count: int, begin: Callable[[], object]) -> float:
    """Follow the bindings until all are decided, and check every decision."""
    decided, start = set[str](), 0.0
    with closing(Connection(str(plane.admin_kubeconfig))) as connection:
        for event in follow(connection, plane.path("ResourceBinding"), threading.Event()):
            if event.signal is Signal.SYNCED and not start:
                start = time.perf_counter()
                begin()
            elif event.signal is Signal.CHANGED and karmada.condition(binding := event.object):
                assert karmada.reason_of(binding) == "Success", karmada.condition(binding)
                assert sum(karmada.targets(binding).values()) == binding["spec"]["replicas"]
                decided.add(binding["metadata"]["name"])
            if len(decided) == count:
                break
            assert not start or time.perf_counter() - start < _PATIENCE
    return time.perf_counter() - start


def _cluster(name: str) -> Json:
    cluster: Json = karmada.cluster(name)
    node = {"cpu": 64, "memory": 256 * 2**30, "pods": 110}
    allocatable = {name: str(amount * _NODES) for name, amount in node.items()}
    cluster["status"]["resourceSummary"] = {"allocatable": allocatable}
    return cluster


def _deployment(binding: Json) -> Json:
    spec = binding["spec"]
    deployment: Json = karmada.deployment(spec["resource"]["name"], replicas=spec["replicas"])
    deployment["metadata"]["namespace"] = "bench"
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    container["resources"]["requests"] = spec["replicaRequirements"]["resourceRequest"]
    return deployment
