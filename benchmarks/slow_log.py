"""How long any one command keeps Redis from everyone else, with many bindings stored."""

import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import worlds
from benchmarks.figures import Figure
from benchmarks.rig import empty_stack
from tests.support.fleets import summarised
from tests.support.stack import MOORAGE, Stack

_AT_ONCE = 20_000
_WATCH_SECONDS = 10
_AIM_MS = 50
_COMMANDS = ("status", "queue -A", "top", "explain bench/b0", "history bench/b0")


def slow_log(runs: int, bindings: int) -> Iterator[Figure]:
    """Each binding is Duplicated on three clusters, and so follows every change to them."""
    clusters = [summarised(name, cpu=1000) for name in "abc"]
    with empty_stack() as stack:
        stack.start_workers()
        stack.client.publish_all(clusters)
        yield from _longest(
            stack, f"storing {bindings:,} bindings", partial(_fill, stack, bindings)
        )
        for command in _COMMANDS:
            start = time.perf_counter()
            slowest = _longest(stack, f"moorage {command}", partial(_run, stack, command))
            yield Figure(f"moorage {command}", "s", [time.perf_counter() - start])
            yield from slowest
        clusters[0]["metadata"]["labels"] = {"changed": "true"}
        for name, change in (
            ("a changed label", partial(stack.client.publish, clusters[0])),
            ("a deleted cluster", partial(stack.client.delete_cluster, "b")),
        ):
            yield from _longest(stack, name, change, _WATCH_SECONDS)


def _fill(stack: Stack, count: int) -> None:
    for first in range(0, count, _AT_ONCE):
        names = range(first, min(first + _AT_ONCE, count))
        bindings = [worlds.binding(f"b{number}", 1, 100, 128) for number in names]
        for binding in bindings:
            binding["spec"]["placement"] = {}
        stack.decide(*bindings, timeout=600)


def _run(stack: Stack, command: str) -> None:
    subprocess.run([*MOORAGE, *command.split()], env=stack.env, check=True, capture_output=True)


def _longest(stack: Stack, name: str, act: Callable[[], object], linger: float = 0) -> list[Figure]:
    redis = stack.store.redis
    redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    redis.slowlog_reset()
    act()
    time.sleep(linger)
    # Emptying a long log is slow too, and no work of Moorage's.
    entries = (entry for entry in redis.slowlog_get(-1) if b"SLOWLOG" not in entry["command"])
    times = [entry["duration"] / 1000 for entry in entries]
    return [
        Figure(f"Redis' longest command, {name}", "ms", [max(times, default=1)]),
        Figure(f"Over {_AIM_MS} ms, {name}", "commands", [sum(ms > _AIM_MS for ms in times)]),
        Figure(f"Over 1 ms, {name}", "commands", [len(times)]),
    ]
