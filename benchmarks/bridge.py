"""A backlog of bindings on a real API server, through the bridge or karmada-scheduler.

The clock runs from the start of the bridge's or the scheduler's process until every binding has
its Scheduled condition. Workers, watchers and estimators are running by then. Each run has a new
API server, and neither side has an API limit.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from benchmarks import worlds
from benchmarks.figures import Figure
from benchmarks.rig import empty_stack
from moorage.api.base import Json
from moorage.kube.connection import Connection
from moorage.kube.watching import Signal, follow
from tests.support import karmada
from tests.support.control_plane import ControlPlane, pod
from tests.support.karmada import Karmada
from tests.support.live import start_watcher
from tests.support.manifests import node
from tests.support.servers import eventually, free_port
from tests.support.stack import Stack

_PATIENCE = 900
_ESTIMATOR_PORT = 10352


@dataclass(frozen=True)
class World:
    clusters: int
    nodes: int
    bindings: int
    by_nodes: bool

    @property
    def members(self) -> list[str]:
        return [f"member-{number}" for number in range(self.clusters)]

    def __str__(self) -> str:
        known = f"{self.nodes} nodes" if self.by_nodes else "summaries"
        return f"{self.bindings:,} bindings, {self.clusters} clusters of {known}"


@dataclass(frozen=True)
class Setup:
    world: World
    plane: Karmada
    stack: Stack
    member: ControlPlane | None
    """One API server stands for every member, since they are alike."""


@dataclass(frozen=True)
class Programs:
    """Karmada's binaries and its folder of CRDs. Without CRDs the kinds have no schemas."""

    scheduler: str | None = None
    estimator: str | None = None
    crds: str | None = None


def bridge(runs: int, programs: Programs, scale: float) -> Iterator[Figure]:
    for world in (
        World(100, 500, int(2000 * scale), by_nodes=False),
        World(10, 500, int(500 * scale), by_nodes=True),
    ):
        with ExitStack() as servers:
            member = servers.enter_context(_member(world)) if world.by_nodes else None
            measure = partial(_measure, world, member, programs.crds)
            rates, with_events = zip(*(measure(_moorage) for _ in range(runs)), strict=True)
            yield Figure(f"bridge, {world}", "a second", rates)
            yield Figure(f"bridge until its last Event, {world}", "a second", with_events)
            if programs.scheduler and (programs.estimator or not world.by_nodes):
                for protection in ("true", "false"):
                    rates = [
                        measure(partial(_karmada, programs, protection))[0] for _ in range(runs)
                    ]
                    name = f"karmada-scheduler, SchedulingOvercommitProtection={protection}"
                    yield Figure(f"{name}, {world}", "a second", rates)


def _measure(
    world: World, member: ControlPlane | None, crds: str | None, run: Callable[[Setup], list[float]]
) -> list[float]:
    with Karmada(crds) as plane, empty_stack() as stack:
        plane.add_namespace("bench")
        plane.add(*(_cluster(name, world.nodes) for name in world.members))
        bindings = worlds.bindings("backlog", world.bindings)
        for binding in bindings:
            binding["metadata"]["labels"] = karmada.CLAIMED
        plane.add(*map(_deployment, bindings), *bindings)
        return [world.bindings / seconds for seconds in run(Setup(world, plane, stack, member))]


def _moorage(setup: Setup) -> list[float]:
    world, plane, stack = setup.world, setup.plane, setup.stack
    stack.start_workers(concurrency=2)
    if setup.member:
        start_watcher(stack, **dict.fromkeys(world.members, setup.member.admin_kubeconfig))
        for name in world.members:
            eventually(partial(_is_watched, setup, name), _PATIENCE, interval=1)
    start, end = _time(setup, lambda: plane.start_bridge(stack, "--kube-api-qps=100000"))
    eventually(lambda: _events(plane) >= 2 * world.bindings, _PATIENCE, interval=0.25)
    return [end - start, time.perf_counter() - start]


def _is_watched(setup: Setup, name: str) -> bool:
    return bool(setup.stack.member(name).node_count == setup.world.nodes)


def _events(plane: Karmada) -> int:
    page = plane.request("GET", "/api/v1/namespaces/bench/events?limit=1")
    return int(len(page["items"]) + page["metadata"].get("remainingItemCount", 0))


def _karmada(programs: Programs, protection: str, setup: Setup) -> list[float]:
    gates = f"--feature-gates=SchedulingOvercommitProtection={protection}"
    flags = [gates, "--leader-elect=false"]
    if setup.member:
        flags.append("--enable-scheduler-estimator")
        ports = [_start_estimator(setup, programs, name, gates) for name in setup.world.members]
        for port in ports:
            eventually(partial(_listens, port), _PATIENCE)
    begin = partial(karmada.start_scheduler, setup.plane, setup.stack, programs.scheduler, *flags)
    start, end = _time(setup, begin)
    if setup.member:
        connected = setup.stack.logs().count("has been established")
        assert connected >= setup.world.clusters, "the scheduler did not reach its estimators"
    return [end - start]


def _start_estimator(setup: Setup, programs: Programs, name: str, gates: str) -> int:
    assert setup.member is not None
    port: int = free_port()
    ports = [{"port": _ESTIMATOR_PORT, "targetPort": port}]
    metadata = {"name": f"karmada-scheduler-estimator-{name}", "namespace": "karmada-system"}
    spec = {"type": "ExternalName", "externalName": "127.0.0.1", "ports": ports}
    setup.plane.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    flags = (gates, f"--cluster-name={name}", f"--server-port={port}")
    karmada.start_scheduler(setup.member, setup.stack, programs.estimator, *flags)
    return port


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _time(setup: Setup, begin: Callable[[], object]) -> tuple[float, float]:
    """Follow the bindings until all are decided, and check every decision."""
    decided, start = set(), 0.0
    with closing(Connection(str(setup.plane.admin_kubeconfig))) as connection:
        for event in follow(connection, setup.plane.path("ResourceBinding"), threading.Event()):
            if event.signal is Signal.SYNCED and not start:
                start = time.perf_counter()
                begin()
            elif event.signal is Signal.CHANGED and karmada.condition(event.object):
                binding, targets = event.object, karmada.targets(event.object)
                assert karmada.reason_of(binding) == "Success", karmada.condition(binding)
                assert sum(targets.values()) == binding["spec"]["replicas"], binding
                assert targets.keys() <= set(setup.world.members), binding
                decided.add(binding["metadata"]["name"])
            if len(decided) == setup.world.bindings:
                break
            assert not start or time.perf_counter() - start < _PATIENCE, setup.stack.logs()[-2000:]
    return start, time.perf_counter()


def _cluster(name: str, nodes: int) -> Json:
    cluster: Json = karmada.cluster(name)
    allocatable = {"cpu": str(64 * nodes), "memory": f"{256 * nodes}Gi", "pods": str(110 * nodes)}
    cluster["status"]["resourceSummary"] = {"allocatable": allocatable}
    return cluster


def _deployment(binding: Json) -> Json:
    spec = binding["spec"]
    deployment: Json = karmada.deployment(spec["resource"]["name"], replicas=spec["replicas"])
    deployment["metadata"]["namespace"] = "bench"
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    container["resources"]["requests"] = spec["replicaRequirements"]["resourceRequest"]
    return deployment


@contextmanager
def _member(world: World) -> Iterator[ControlPlane]:
    with ControlPlane() as member:
        for number in range(world.nodes):
            member.create(node(f"node-{number}", **worlds.NODE))
            for index in range(worlds.PODS_PER_NODE):
                member.create(pod(f"pod-{number}-{index}", "500m", nodeName=f"node-{number}"))
        yield member
