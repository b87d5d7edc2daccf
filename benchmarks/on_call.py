"""The commands of someone on call, with very many bindings stored."""

import subprocess
import time
from collections.abc import Iterator

from benchmarks import worlds
from benchmarks.figures import Figure
from benchmarks.rig import Rig, empty_stack
from moorage import Reason
from moorage.store.members.reports import Reporter
from tests.support.stack import MOORAGE, Stack, kill

STORED = 100_000
_STEP = 5000


def commands(runs: int) -> Iterator[Figure]:
    with empty_stack() as stack:
        fill(stack)
        for worker in stack.processes:
            kill(worker)  # so that Redis' slow log has only the commands
        yield from timed(stack, runs)


def fill(stack: Stack) -> None:
    """On 100 clusters of 100 nodes, half are placed and hold their room, and half wait for room."""
    rig = Rig(stack, clusters=100)
    for name in rig.members:
        Reporter(stack.store, name).replace(worlds.facts(100))
    stack.start_workers(env={"MOORAGE_HOLD_SECONDS": "86400"})
    for reason, prefix, cpu in (
        (Reason.SUCCESS, "placed", 100),
        (Reason.UNSCHEDULABLE, "big", 63_999),
    ):
        for first in range(0, STORED // 2, _STEP):
            names = (f"{prefix}-{number}" for number in range(first, first + _STEP))
            rig.run([worlds.binding(name, 1, cpu, 256) for name in names], reason)


def timed(stack: Stack, runs: int) -> Iterator[Figure]:
    """From the start of the process to its end, and the longest that it kept Redis busy."""
    last = f"bench/big-{STORED // 2 - 1}"
    redis = stack.store.redis
    redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    for command in (
        ["queue"],
        ["queue", "-n", "other"],
        ["queue", "-l", "app=other"],
        ["top"],
        ["top", "namespaces"],
        ["history", last],
        ["explain", last],
        ["status"],
    ):
        redis.slowlog_reset()
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            subprocess.run([*MOORAGE, *command], env=stack.env, check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
        longest = max((entry["duration"] for entry in redis.slowlog_get(-1)), default=1000)
        yield Figure(" ".join(command), "s", seconds)
        yield Figure(f"{' '.join(command)}: Redis' longest command", "ms", [longest / 1000])
