"""Measures on the production world."""

import random
import timeit
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import production, worlds
from benchmarks.figures import Figure
from benchmarks.rig import Run, production_world
from benchmarks.throughput import costs, rates
from moorage.api.base import Json
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually

BACKLOG = 3000
_STANDING_HOLDS = 100_000
_COSTLY = 300


def shares(name: str, runs: Sequence[Run]) -> Iterator[Figure]:
    """A fast refusal must not pass for speed."""
    for outcome in sorted({outcome for run in runs for outcome in run.outcomes}):
        yield Figure(
            f"{name}, {outcome}", "%", [100 * r.outcomes[outcome] / r.bindings for r in runs]
        )


def backlog(runs: int, nodes: int, quotas: bool = True) -> Iterator[Figure]:
    name = f"{'Production' if quotas else 'No quotas'}, 100 x {nodes:,}"
    with production_world(100, nodes, quotas=quotas) as rig:
        done = [rig.run(rig.production(BACKLOG), expect=None) for _ in range(runs)]
        memory = rig.largest_process_mib(), rig.redis_mib()
    yield rates(name, done)
    yield from shares(name, done)
    yield from costs(name, done)
    yield Figure(f"{name}, largest process", "MiB", memory[:1])
    yield Figure(f"{name}, Redis", "MiB", memory[1:])


def durability(runs: int) -> Iterator[Figure]:
    """Two installations take turns, since the machine's speed wanders."""
    with (
        production_world(100, 100) as plain,
        production_world(100, 100) as durable,
        TemporaryDirectory() as folder,
    ):
        plain.stack.store.redis.config_set("appendfsync", "everysec")
        store = durable.stack.store
        master = "--replicaof", "127.0.0.1", store.redis.config_get("port")["port"]
        with RedisServer(Path(folder), *master):
            eventually(lambda: store.redis.hget(store.key("state"), "replicated_as"))
            turns = [
                [rig.run(rig.production(BACKLOG), expect=None) for rig in (plain, durable)]
                for _ in range(runs)
            ]
    yield rates("Production, with no syncing and no replica", [first for first, _ in turns])
    yield rates("Production, with syncing and a replica", [second for _, second in turns])


def standing_holds(runs: int) -> Iterator[Figure]:
    """The first runs are as small as is telling, so that they leave few holds themselves."""
    with production_world(100, 200) as rig:
        before = [rig.run(rig.production(BACKLOG // 2), expect=None) for _ in range(runs)]
        while rig.holds < _STANDING_HOLDS:
            rig.run(rig.production(BACKLOG), expect=None)
        after = [rig.run(rig.production(BACKLOG // 2), expect=None) for _ in range(runs)]
    for state, done in (("at first", before), (f"{_STANDING_HOLDS:,} holds standing", after)):
        yield rates(f"Production, 100 x 200, {state}", done)
        yield from shares(f"Production, 100 x 200, {state}", done)


def distant_redis(runs: int) -> Iterator[Figure]:
    """The proxy that adds the delay takes its share of the cores too."""
    name = "Production, 100 x 100, Redis 2 ms away"
    with production_world(100, 100, round_trip=0.002) as rig:
        ping = timeit.timeit(rig.stack.store.redis.ping, number=100) / 100
        done = [rig.run(rig.production(BACKLOG), expect=None) for _ in range(runs)]
    yield Figure(f"{name}, a ping", "ms", [1000 * ping])
    yield rates(name, done)
    yield from shares(name, done)


def behind_costly(runs: int) -> Iterator[Figure]:
    """The costly bindings are in a namespace with no quota, so that only the nodes bound them."""
    for what, make in (("sets of eight parts", _eight_parts), ("crossing spread", _crossing)):
        seconds = []
        for run in range(runs):
            with production_world(10, 1000) as rig:
                draw = random.Random(run)
                rig.stack.client.publish_all(make(f"costly-{n}", draw) for n in range(_COSTLY))
                seconds.append(max(rig.run(rig.bindings(1, True)).seconds for _ in range(5)))
                rig.forget()
        yield Figure(f"The slowest of five plain bindings behind {_COSTLY} {what}", "s", seconds)


def _eight_parts(name: str, draw: random.Random) -> tuple[Json, Json]:
    parts = [(draw.randint(1, 5), *draw.choice(production.SIZES)) for _ in range(8)]
    return production.components(name, "unbounded", parts)


def _crossing(name: str, draw: random.Random) -> tuple[Json, Json]:
    resources = {"requests": worlds.requests(*draw.choice(production.SIZES))}
    pod = {"containers": [{"name": "app", "resources": resources}]}
    pod |= production.spread(name, production.ZONE, production.POOL, production.HOST)
    pod["tolerations"] = [{"operator": "Exists"}]
    return production.deployment(name, "unbounded", 50, pod, worlds.DYNAMIC)
