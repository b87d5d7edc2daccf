"""Runs jobs through Moorage on real kube-schedulers, in the place of a dispatcher and kubelets."""

import queue
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from benchmarks.gpu_trace import GPU, MEMBERS, Job, Slice
from benchmarks.rig import empty_stack
from examples.dispatcher import prefer
from moorage import Result
from moorage.api.base import Json
from moorage.api.member_settings import MOST_ALLOCATED
from moorage.kube.connection import Connection
from moorage.kube.watching import Signal, follow
from tests.support import live
from tests.support.control_plane import ControlPlane, pod
from tests.support.manifests import cluster
from tests.support.stack import Stack

Planes = Mapping[str, ControlPlane]

_WEIGHTS = {"cpu": 1, "memory": 1, GPU: 5}
_STRATEGY = {
    "type": "MostAllocated",
    "resources": [{"name": name, "weight": weight} for name, weight in _WEIGHTS.items()],
}
_PROFILES = [
    {"schedulerName": "default-scheduler"},
    {
        "schedulerName": "packing",
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": _STRATEGY}}],
    },
]
_KARMADA = {"moorage/prefer": "emptiest", "moorage/keep-room": "false"}
_PATIENCE = 120
"""Seconds without a start or an end, after which the jobs that still wait have failed to run."""


@dataclass(frozen=True)
class Way:
    karmada: bool = False
    """Karmada's ranking and no kept room, in the place of `submit`'s defaults."""
    packs: bool = False
    """The members' schedulers use MostAllocated."""
    told: bool = False
    """Their `Cluster`s say so."""
    named: bool = False
    """Each pod prefers the node that is held for it."""


@contextmanager
def control_planes() -> Iterator[Planes]:
    with ExitStack() as exits:
        planes = {name: exits.enter_context(ControlPlane(_PROFILES)) for name in MEMBERS}
        for plane in planes.values():
            live.grant_watcher(plane)
        yield planes


def replay(
    planes: Planes,
    drawn: Slice,
    jobs: list[Job],
    way: Way,
    objects: Iterable[Json] = (),
    until: float = float("inf"),
    **settings: object,
) -> int:
    """Fills in the jobs' times. Returns the most GPUs by which a member was ever overpromised."""
    for name, plane in planes.items():
        for namespace in {job.namespace for job in jobs}:
            if not plane.find("Namespace", namespace):
                plane.add_namespace(namespace)
        for namespace in {left["metadata"]["namespace"] for left in plane.list("Pod")}:
            plane.delete("Pod", namespace=namespace)
        plane.delete("Node")
        for node in drawn.nodes(name):
            plane.create(node)
    with empty_stack(**settings) as stack:
        live.start_watcher(stack, **{n: live.watcher_kubeconfig(p) for n, p in planes.items()})
        stack.start_workers(concurrency=1)
        for name, plane in planes.items():
            live.catches_up(stack, name, plane)
        stack.client.publish_all([*(_cluster(name, way) for name in planes), *objects])
        return _Replay(stack, planes, drawn, jobs, way).run(until)


def _cluster(name: str, way: Way) -> Json:
    made: Json = cluster(name)
    if way.told:
        weights = ",".join(f"{resource}={weight}" for resource, weight in _WEIGHTS.items())
        made["metadata"]["annotations"] = {MOST_ALLOCATED: weights}
    return made


class _Replay:
    def __init__(self, stack: Stack, planes: Planes, drawn: Slice, jobs: list[Job], way: Way):
        self._client = stack.client
        self._planes, self._way, self._spare = planes, way, dict(drawn.gpus)
        self._jobs = {job.key: job for job in jobs}
        self._news: queue.SimpleQueue[tuple[float, Result | Json]] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._start = time.monotonic()
        self._over = 0

    def run(self, until: float) -> int:
        connections = [Connection(str(plane.admin_kubeconfig)) for plane in self._planes.values()]
        threads = [threading.Thread(target=self._follow_results)]
        threads += [threading.Thread(target=self._follow_pods, args=[c]) for c in connections]
        for thread in threads:
            thread.start()
        try:
            self._play(until)
        finally:
            self._stop.set()
            for connection in connections:
                connection.close()
            for thread in threads:
                thread.join()
        return self._over

    def _play(self, until: float) -> None:
        jobs = list(self._jobs.values())
        coming, moved = sorted(jobs, key=lambda job: -job.arrives), 0.0
        while any(job.could_fit and not job.ended for job in jobs):
            if (now := self._now()) > min(until, moved + _PATIENCE):
                return
            while coming and coming[-1].arrives <= now:
                self._client.submit(self._manifest(coming.pop()))
            for job in jobs:
                if job.started and not job.ended and job.started + job.runs_for <= now:
                    job.ended = moved = self._now()
                    self._spare[job.cluster] += job.gpus
                    self._planes[job.cluster].delete("Pod", job.name, job.namespace)
                    self._client.finish(job.key)
            with suppress(queue.Empty):
                self._take(*self._news.get(timeout=0.05))

    def _take(self, when: float, news: Result | Json) -> None:
        if isinstance(news, Result):
            job = self._jobs[news.binding.key]
            if news.binding.targets and not job.cluster:
                [job.cluster] = news.binding.targets
                self._spare[job.cluster] -= job.gpus
                self._over = max(self._over, -self._spare[job.cluster])
                self._planes[job.cluster].create(self._pod(job))
            return
        job = self._jobs[f"{news['metadata']['namespace']}/{news['metadata']['name']}-pod"]
        if news["spec"].get("nodeName"):
            job.started = job.started or when
        elif any(c.get("reason") == "Unschedulable" for c in news["status"].get("conditions", ())):
            job.refused = job.refused or when

    def _manifest(self, job: Job) -> Json:
        cpu, memory, gpus = job.size
        made: Json = pod(job.name, namespace=job.namespace)
        requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
        made["spec"]["containers"][0]["resources"] = {"requests": requests, "limits": {GPU: gpus}}
        made["metadata"]["annotations"] = _KARMADA if self._way.karmada else {}
        return made

    def _pod(self, job: Job) -> Json:
        made = self._manifest(job)
        if self._way.packs:
            made["spec"]["schedulerName"] = "packing"
        if self._way.named:
            prefer({"spec": {"template": made}}, self._client.held_nodes(job.key)[job.cluster])
        return made

    def _follow_results(self) -> None:
        after = "0-0"
        while not self._stop.is_set():
            for result in self._client.follow(after, timeout=0.5):
                after = result.id
                self._news.put((self._now(), result))

    def _follow_pods(self, connection: Connection) -> None:
        for event in follow(connection, "/api/v1/pods", self._stop):
            if event.signal is Signal.CHANGED:
                self._news.put((self._now(), event.object))

    def _now(self) -> float:
        return time.monotonic() - self._start
