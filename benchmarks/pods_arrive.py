"""The production world, with each placed replica's pod reported soon after."""

import multiprocessing
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event

import orjson

from benchmarks import production
from benchmarks.backlog import backlogs, clusters, rates
from benchmarks.figures import Figure, Options
from benchmarks.rig import production_world
from moorage.api.base import Json
from moorage.api.pod import Pod
from moorage.config.settings import Settings
from moorage.store import streams
from moorage.store.connection import Store
from moorage.store.members.reports import Reporter
from tests.support.servers import eventually

_NODES = 100
_REPORT_SECONDS = 0.5


def pods_arrive(options: Options) -> Iterator[Figure]:
    """The reporter stands in for a hundred watchers, and takes its share of the cores."""
    with production_world(clusters(options), _NODES) as rig:
        ready, stop, pods = (
            multiprocessing.Event(),
            multiprocessing.Event(),
            multiprocessing.Value("q", 0),
        )
        arguments = rig.stack.settings, rig.members, ready, stop, pods
        reporter = multiprocessing.Process(target=_report, args=arguments)
        reporter.start()
        try:
            while not ready.wait(0.1):
                assert reporter.is_alive()
            done = backlogs(rig, options)
            eventually(lambda: pods.value)
            assert reporter.is_alive()
        finally:
            stop.set()
            reporter.join()
        rig.forget()
    yield rates("Bindings, while their pods are reported", done)


def _report(
    settings: Settings, members: list[str], ready: Event, stop: Event, pods: "Synchronized[int]"
) -> None:
    store, numbers = Store(settings), count()
    feeds = {
        name: (production.writer(n, _NODES), Reporter(store, name))
        for n, name in enumerate(members)
    }
    for writer, reporter in feeds.values():
        writer.changes()
        reporter.replace(writer.facts())
    cursor = streams.newest_result(store)
    ready.set()
    while not stop.wait(_REPORT_SECONDS):
        placed: dict[str, list[str]] = defaultdict(list)
        while results := streams.read_results(store, cursor, 0):
            cursor = results[-1].id
            for result in results:
                for target in orjson.loads(result.text)["spec"].get("clusters", ()):
                    placed[target["name"]].append(f"hold/{result.key}")
        for name, fields in placed.items():
            writer, reporter = feeds[name]
            holds = filter(None, store.redis.hmget(store.key("facts", name), fields))
            for pod in (pod for hold in holds for pod in _pods(orjson.loads(hold), numbers)):
                writer.put(pod)
                pods.value += 1
            reporter.change(writer.changes())


def _pods(hold: Json, numbers: Iterator[int]) -> Iterator[Pod]:
    """Each on the node that is held for it."""
    namespace, kind, name = hold["owner"].split("/")
    for shape, _, _, spots, _ in hold["parts"]:
        template = orjson.loads(shape)
        labels, owner = template.get("labels", {}), {"kind": kind, "name": name}
        if kind == "Deployment":
            labels, owner = (
                labels | {"pod-template-hash": "1"},
                {"kind": "ReplicaSet", "name": f"{name}-1"},
            )
        metadata = {
            "namespace": namespace,
            "labels": labels,
            "ownerReferences": [owner | {"controller": True}],
        }
        for account, pods in spots.items():
            spec = template["spec"] | {"nodeName": account.removeprefix("load/")}
            for _ in range(pods):
                yield Pod.parse(
                    {"metadata": metadata | {"name": f"pod-{next(numbers)}"}, "spec": spec}
                )
