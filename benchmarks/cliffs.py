"""What makes batching hard."""

import multiprocessing
import random
import time
from collections.abc import Iterator
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event

from benchmarks import worlds
from benchmarks.figures import Figure
from benchmarks.rig import Rig, world
from benchmarks.throughput import BACKLOG, rates
from moorage import Reason
from moorage.api.pod import Pod
from moorage.config.settings import Settings
from moorage.store.connection import Store
from moorage.store.members.reports import Reporter

_CHANGES_A_SECOND = 500
_REPORTS_A_SECOND = 10


def nearly_full(runs: int) -> Iterator[Figure]:
    with world(100, 500, fullness=0.95) as rig:
        done = [rig.run(rig.bindings(BACKLOG)) for _ in range(runs)]
    yield rates("100 x 500, 95% full", done)


def peer_rules(runs: int) -> Iterator[Figure]:
    with world(100, 500) as rig:
        done = [rig.run([*map(worlds.one_per_node, rig.bindings(1000))]) for _ in range(runs)]
    yield rates("100 x 500, each with its own pod anti-affinity", done)


def many_waiting(runs: int) -> Iterator[Figure]:
    with world(100, 500) as rig:
        too_large = [worlds.binding(f"large-{n}", 1, 65_000, 256) for n in range(BACKLOG)]
        rig.run(too_large, expect=Reason.UNSCHEDULABLE)
        yield rates(
            "100 x 500, 10,000 waiting", [rig.run(rig.bindings(BACKLOG)) for _ in range(runs)]
        )
        yield from _with_churn(rig, runs, "100 x 500, 10,000 waiting and pods changing")


def pod_churn(runs: int) -> Iterator[Figure]:
    with world(100, 500) as rig:
        yield from _with_churn(rig, runs, "100 x 500, pods changing")


def _with_churn(rig: Rig, runs: int, name: str) -> Iterator[Figure]:
    stop, changes = multiprocessing.Event(), multiprocessing.Value("q", 0)
    arguments = (rig.stack.settings, rig.members[:5], stop, changes)
    reporter = multiprocessing.Process(target=_churn, args=arguments)
    reporter.start()
    try:
        while not changes.value:
            assert reporter.is_alive()
            time.sleep(0.1)
        start, before = time.perf_counter(), changes.value
        done = [rig.run(rig.bindings(BACKLOG)) for _ in range(runs)]
        achieved = (changes.value - before) / (time.perf_counter() - start)
    finally:
        stop.set()
        reporter.join()
    yield rates(name, done)
    yield Figure(f"{name}, changes reported", "a second", [achieved])


def _churn(
    settings: Settings, members: list[str], stop: Event, changes: "Synchronized[int]"
) -> None:
    """Pods come and go in a few members, through the code that a watcher reports with."""
    store, draw = Store(settings), random.Random(0)
    feeds = [(worlds.digest(500), Reporter(store, name), list[Pod]()) for name in members]
    for digest, reporter, _ in feeds:
        digest.changes()
        reporter.replace(digest.facts())
    start = time.perf_counter()
    while not stop.wait(max(0, start + changes.value / _CHANGES_A_SECOND - time.perf_counter())):
        digest, reporter, running = draw.choice(feeds)
        for _ in range(_CHANGES_A_SECOND // _REPORTS_A_SECOND):
            if len(running) > 100:
                digest.remove(running.pop(0))
            else:
                number = 1_000_000 + changes.value
                running.append(Pod.parse(worlds.pod(number, draw.randrange(500), 500, 512)))
                digest.put(running[-1])
            changes.value += 1
        reporter.change(digest.changes())


def failover(runs: int) -> Iterator[Figure]:
    """Every binding starts on one cluster, which is then taken out of the fleet."""
    seconds = []
    with world(10, 5000) as rig:
        client = rig.stack.client
        for lost in rig.members[:runs]:
            bindings = rig.bindings(BACKLOG)
            for binding in bindings:
                terms = [{"affinityName": "home", "clusterNames": [lost]}, {"affinityName": "any"}]
                binding["spec"]["placement"] = worlds.DYNAMIC | {"clusterAffinities": terms}
            rig.run(bindings)
            stranded = {b.key for b in client.bindings() if lost in b.targets}
            results, moved = client.follow(timeout=120), []
            start = time.perf_counter()
            client.delete_cluster(lost)
            while stranded:
                moved.append(result := next(results))
                if lost not in result.binding.targets:
                    stranded.discard(result.binding.key)
            seconds.append(time.perf_counter() - start)
            rig.note(moved)
    yield Figure("10 x 5,000, a cluster lost under 10,000 bindings, all moved", "s", seconds)


def million_nodes(runs: int) -> Iterator[Figure]:
    with world(200, 5000) as rig:
        yield rates("200 x 5,000", [rig.run(rig.bindings(BACKLOG)) for _ in range(runs)])
        yield Figure("200 x 5,000, largest process", "MiB", [rig.largest_process_mib()])
        yield Figure("200 x 5,000, Redis", "MiB", [rig.redis_mib()])
