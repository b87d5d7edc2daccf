"""A backlog of bindings on a real API server, through the bridge or karmada-scheduler.

The clock runs from the start of the bridge's or the scheduler's process until every binding has
its Scheduled condition. Workers, watchers and estimators are running by then. Each run has a new
API server, and neither side has an API limit.
"""

import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from benchmarks import production, worlds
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
    is_production: bool = False

    @property
    def members(self) -> list[str]:
        return [f"member-{number}" for number in range(self.clusters)]

    def __str__(self) -> str:
        known = f"{self.nodes} nodes" if self.by_nodes else "summaries"
        kind = "production " if self.is_production else ""
        return f"{self.bindings:,} {kind}bindings, {self.clusters} clusters of {known}"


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


WORLDS = {
    "bridge-summaries": World(100, 500, 2000, by_nodes=False),
    "bridge-nodes": World(10, 500, 500, by_nodes=True),
    "bridge-production": World(10, 100, 1000, by_nodes=True, is_production=True),
}


class Run(NamedTuple):
    seconds: float
    outcomes: Counter[str]
    until_last_event: float = 0


def bridge(
    runs: int, programs: Programs, scale: float, names: Iterable[str] = WORLDS
) -> Iterator[Figure]:
    for world in (replace(WORLDS[n], bindings=int(WORLDS[n].bindings * scale)) for n in names):
        sides: dict[str, Callable[[Setup], Run]] = {"bridge": _moorage}
        if programs.scheduler and (programs.estimator or not world.by_nodes):
            for protection in ("true", "false"):
                side = f"karmada-scheduler, SchedulingOvercommitProtection={protection}"
                sides[side] = partial(_karmada, programs, protection)
        with ExitStack() as servers:
            member = servers.enter_context(_member(world)) if world.by_nodes else None
            for side, run in sides.items():
                done = [_measure(world, member, programs.crds, run) for _ in range(runs)]
                yield from _figures(f"{side}, {world}", world.bindings, done)


def _figures(name: str, bindings: int, runs: list[Run]) -> Iterator[Figure]:
    yield Figure(name, "a second", [bindings / run.seconds for run in runs])
    if runs[0].until_last_event:
        rates = [bindings / run.until_last_event for run in runs]
        yield Figure(f"{name}, until its last Event", "a second", rates)
    for outcome in sorted({outcome for run in runs for outcome in run.outcomes}):
        yield Figure(
            f"{name}, {outcome}", "%", [100 * r.outcomes[outcome] / bindings for r in runs]
        )


def _measure(
    world: World, member: ControlPlane | None, crds: str | None, run: Callable[[Setup], Run]
) -> Run:
    with Karmada(crds) as plane, empty_stack() as stack:
        if world.is_production:
            pairs = production.bindings("backlog", world.bindings, world.members)
        else:
            pairs = [(b, _deployment(b)) for b in worlds.bindings("backlog", world.bindings)]
        for namespace in {binding["metadata"]["namespace"] for binding, _ in pairs}:
            plane.add_namespace(namespace)
        for binding, _ in pairs:
            binding["metadata"]["labels"] = karmada.CLAIMED
        plane.add(*(_cluster(name, world) for name in world.members))
        plane.add(*(_valid(workload) for _, workload in pairs if workload["kind"] == "Deployment"))
        plane.add(*(binding for binding, _ in pairs))
        return run(Setup(world, plane, stack, member))


def _moorage(setup: Setup) -> Run:
    world, plane, stack = setup.world, setup.plane, setup.stack
    stack.start_workers(concurrency=2)
    if setup.member:
        start_watcher(stack, **dict.fromkeys(world.members, setup.member.admin_kubeconfig))
        for name in world.members:
            eventually(partial(_is_watched, setup, name), _PATIENCE, interval=1)
    run = _time(setup, lambda: plane.start_bridge(stack, "--kube-api-qps=100000"))
    end = time.perf_counter()
    eventually(lambda: _events(plane) >= 2 * world.bindings, _PATIENCE, interval=0.25)
    return run._replace(until_last_event=run.seconds + time.perf_counter() - end)


def _is_watched(setup: Setup, name: str) -> bool:
    return bool(setup.stack.member(name).node_count == setup.world.nodes)


def _events(plane: Karmada) -> int:
    page = plane.request("GET", "/api/v1/events?limit=1")
    return int(len(page["items"]) + page["metadata"].get("remainingItemCount", 0))


def _karmada(programs: Programs, protection: str, setup: Setup) -> Run:
    gates = f"--feature-gates=SchedulingOvercommitProtection={protection}"
    gates += ",MultiplePodTemplatesScheduling=true" * setup.world.is_production
    flags = [gates, "--leader-elect=false"]
    if setup.member:
        flags.append("--enable-scheduler-estimator")
        ports = [_start_estimator(setup, programs, name, gates) for name in setup.world.members]
        for port in ports:
            eventually(partial(_listens, port), _PATIENCE)
    begin = partial(karmada.start_scheduler, setup.plane, setup.stack, programs.scheduler, *flags)
    run = _time(setup, begin)
    if setup.member:
        connected = setup.stack.logs().count("has been established")
        assert connected >= setup.world.clusters, "the scheduler did not reach its estimators"
    return run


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


def _time(setup: Setup, begin: Callable[[], object]) -> Run:
    """Follow the bindings until all are decided, and check every decision."""
    decided: dict[str, str] = {}
    start = 0.0
    with closing(Connection(str(setup.plane.admin_kubeconfig))) as connection:
        for event in follow(connection, setup.plane.path("ResourceBinding"), threading.Event()):
            if event.signal is Signal.SYNCED and not start:
                start = time.perf_counter()
                begin()
            elif event.signal is Signal.CHANGED and karmada.condition(event.object):
                _check(event.object, setup.world)
                decided[event.object["metadata"]["name"]] = karmada.reason_of(event.object)
            if len(decided) == setup.world.bindings:
                break
            assert not start or time.perf_counter() - start < _PATIENCE, setup.stack.logs()[-2000:]
    return Run(time.perf_counter() - start, Counter(decided.values()))


def _check(binding: Json, world: World) -> None:
    spec, targets = binding["spec"], karmada.targets(binding)
    if karmada.reason_of(binding) != "Success":
        assert world.is_production, karmada.condition(binding)
        return
    assert targets, binding
    assert targets.keys() <= set(world.members), binding
    if "components" in spec:
        assert len(targets) == 1, binding
    elif spec["placement"]["replicaScheduling"]["replicaSchedulingType"] == "Duplicated":
        assert set(targets.values()) == {spec["replicas"]}, binding
    else:
        assert sum(targets.values()) == spec["replicas"], binding


def _cluster(name: str, world: World) -> Json:
    cluster: Json = karmada.cluster(name)
    node = {"cpu": 64, "memory": 256 * 2**30, "pods": 110, production.GPU: int(world.is_production)}
    allocatable = {name: str(amount * world.nodes) for name, amount in node.items() if amount}
    cluster["status"]["resourceSummary"] = {"allocatable": allocatable}
    sets = {"groupVersion": "example.com/v1", "resources": [{"kind": "Pipeline"}]}
    cluster["status"]["apiEnablements"].append(sets)
    return cluster


def _valid(obj: Json) -> Json:
    """With the fields that only an API server asks for."""
    for owner in obj["metadata"].get("ownerReferences", ()):
        owner |= {"apiVersion": "apps/v1", "uid": owner["name"]}
    spec = obj.get("spec", {})
    for container in spec.get("template", obj).get("spec", {}).get("containers", ()):
        container["image"] = "pause"
    return obj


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
        found = production.objects(0, world.nodes) if world.is_production else _plain(world.nodes)
        for _, alike in groupby(sorted(found, key=_turn), _turn):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(member.create, map(_valid, alike)))
        yield member


def _turn(obj: Json) -> int:
    """With no controller to count its use, a quota would refuse every pod."""
    return {"Namespace": 0, "ResourceQuota": 2}.get(obj["kind"], 1)


def _plain(nodes: int) -> Iterator[Json]:
    for number in range(nodes):
        yield node(f"node-{number}", **worlds.NODE)
        for index in range(worlds.PODS_PER_NODE):
            yield pod(f"pod-{number}-{index}", "500m", nodeName=f"node-{number}")
