"""Single operations: one estimate, and the start of a command."""

import os
import subprocess
import sys
import timeit
from collections.abc import Iterator
from functools import partial

from benchmarks import worlds
from benchmarks.figures import Figure
from moorage.api.binding import ReplicaRequirements
from moorage.estimate.estimator import Estimator, Request
from moorage.estimate.holds.held_member import Member
from moorage.estimate.pods.shape import Demand, Shape


def _shape(cpu: int, memory: int) -> Shape:
    requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    return Shape.from_requirements("bench", ReplicaRequirements(resource_request=requests))


def estimates(runs: int) -> Iterator[Figure]:
    """Each estimate is of a shape that the member has not been asked about."""
    member, estimator = Member("member"), Estimator()
    member.apply(worlds.facts(5000))

    def milliseconds(demands: list[Demand]) -> float:
        counts: list[int] = []
        seconds = timeit.timeit(
            lambda: counts.extend(estimator.estimate(member, Request(d)).count for d in demands),
            number=1,
        )
        assert all(counts)
        return 1000 * seconds / len(demands)

    milliseconds([Demand.replica(_shape(1, 1))])
    replicas = [[Demand.replica(_shape(100 + n, 256 + r)) for n in range(900)] for r in range(runs)]
    yield Figure("One estimate, 5,000 nodes", "ms", [milliseconds(run) for run in replicas])
    sets = [
        [Demand(((_shape(2000 + r, 4096), 1), (_shape(*s), 8)), True) for s in worlds.SHAPES[::5]]
        for r in range(runs)
    ]
    yield Figure("Sets of 1 + 8 pods, 5,000 nodes", "ms", [milliseconds(run) for run in sets])


def start_up(runs: int) -> Iterator[Figure]:
    commands = {
        "moorage --help": [sys.executable, "-m", "moorage", "--help"],
        "Importing the client": [sys.executable, "-c", "from moorage import Client"],
    }
    # An installed package has its bytecode, which the first start here leaves behind.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    for name, command in commands.items():
        timer = timeit.Timer(partial(subprocess.check_output, command, env=env))
        timer.timeit(1)
        yield Figure(name, "s", timer.repeat(max(runs, 5), number=1))
