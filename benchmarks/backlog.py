"""Bindings from a producer through the workers, with no API server."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure, Options
from benchmarks.rig import Rig, Run, production_world, world
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually


def clusters(options: Options) -> int:
    return options.size(100, 4)


def backlogs(rig: Rig, options: Options) -> list[Run]:
    return [rig.run(rig.production(options.size(3000, 20))) for _ in range(options.runs)]


def rates(name: str, runs: Sequence[Run]) -> Figure:
    return Figure(name, "a second", [run.rate for run in runs])


def production(options: Options) -> Iterator[Figure]:
    with production_world(clusters(options), 100) as rig:
        done = backlogs(rig, options)
    yield rates("Bindings on 100 clusters of 100 nodes", done)
    yield Figure("The scheduler's CPU for each", "ms", [1000 * r.scheduler_cpu for r in done])


def large_fleet(options: Options) -> Iterator[Figure]:
    with production_world(clusters(options), options.size(1000, 200)) as rig:
        yield rates("The same with 1,000 nodes each", backlogs(rig, options))
        yield Figure("The largest process", "MiB", [rig.largest_process_mib()])
        yield Figure("Redis", "MiB", [rig.redis_mib()])


def no_quotas(options: Options) -> Iterator[Figure]:
    with production_world(clusters(options), 100, quotas=False) as rig:
        yield rates("Bindings, where only nodes set the limit", backlogs(rig, options))


def durability(options: Options) -> Iterator[Figure]:
    """Two installations take turns, since the machine's speed wanders."""
    one = Options(runs=1, quick=options.quick)
    with (
        production_world(clusters(options), 100) as plain,
        production_world(clusters(options), 100) as durable,
        TemporaryDirectory() as folder,
    ):
        plain.stack.store.redis.config_set("appendfsync", "everysec")
        store = durable.stack.store
        store.redis.config_set("repl-diskless-sync-delay", 0)
        master = "--replicaof", "127.0.0.1", store.redis.config_get("port")["port"]
        with RedisServer(Path(folder), *master):
            eventually(lambda: store.redis.hget(store.key("state"), "replicated_as"))
            ratios = [
                100 * backlogs(durable, one)[0].rate / backlogs(plain, one)[0].rate
                for _ in range(options.runs)
            ]
    yield Figure("The rate with syncing and a replica, against neither", "%", ratios)


def latency(options: Options) -> Iterator[Figure]:
    """Each binding is of a size that no process has seen."""
    with world(clusters(options), 500) as rig:
        series = [
            [1000 * rig.run([each]).seconds for each in rig.bindings(options.size(50, 3), True)]
            for _ in range(options.runs)
        ]
    yield Figure("One plain binding, on 100 idle clusters", "ms", [*map(statistics.median, series)])


def workers(options: Options) -> Iterator[Figure]:
    for count, name in (1, "CPU for a plain binding, with one worker"), (4, "With four workers"):
        with world(clusters(options), 500, options.size(count, 1)) as rig:
            done = [rig.run(rig.bindings(options.size(10_000, 20))) for _ in range(options.runs)]
        yield Figure(name, "ms", [1000 * run.worker_cpu for run in done])
