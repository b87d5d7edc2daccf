"""Steady creates, updates and deletes, while the memory of the workers and Redis is sampled.

Deleted bindings are remembered for ten minutes, so it runs for fifteen. It exits 1 if either
figure grows by more than 2% from the first half of the last five minutes to the second.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.crew import family, status
from tests.faults.harness import background, load_fleet
from tests.faults.history import History, record
from tests.faults.traffic import Traffic, Version
from tests.support.redis_server import RedisServer
from tests.support.stack import Stack

_NODES = 50
_ALIVE = 1500
_SAMPLES = 30
_TICK_SECONDS = 0.1


def produce(traffic, rate, shapes, stop):
    """Every binding has a new name, so whatever is kept by name shows."""

    def version(number, **fields):
        return Version(f"b{number}", f"u{number}", "450m", memory=1 + number % shapes, **fields)

    number = 0
    while not stop.wait(_TICK_SECONDS):
        events = []
        for _ in range(round(rate * _TICK_SECONDS / 3)):
            events.append(version(number))
            if number >= _ALIVE // 2:
                events.append(version(number - _ALIVE // 2, replicas=2, generation=2))
            if number >= _ALIVE:
                events.append(version(number - _ALIVE, generation=3, deleted=True))
            number += 1
        traffic.publish(events)


def sample(stack, workers):
    """Mebibytes: the workers' resident memory, and what Redis has allocated."""
    resident = sum(int(status(pid, "VmRSS")) for worker in workers for pid in family(worker))
    return resident / 1024, stack.store.redis.info("memory")["used_memory"] / 1024**2


def churn(folder, minutes, rate, shapes):
    # With the default bound on results, the stream would still be filling when the run ends.
    with RedisServer(folder) as server, Stack(server.url, folder, max_results=10_000) as stack:
        load_fleet(stack, _NODES)
        workers = stack.start_workers(count=2, concurrency=2)
        history = History(_NODES)
        traffic = Traffic(stack.store, history, seed=0, names=0)
        samples = []
        print(f"{'seconds':>8}{'events':>9}{'workers MiB':>13}{'Redis MiB':>11}")
        with background(
            lambda stop: produce(traffic, rate, shapes, stop),
            lambda stop: record(stack.store, history, stop),
        ):
            for count in range(1, _SAMPLES + 1):
                time.sleep(minutes * 60 / _SAMPLES)
                samples.append(sample(stack, workers))
                row = count * minutes * 60 / _SAMPLES, history.accepted, *samples[-1]
                print("{:8.0f}{:9}{:13.1f}{:11.1f}".format(*row), flush=True)
        return samples


def growth(series):
    sixth = len(series) // 6
    return statistics.mean(series[-sixth:]) / statistics.mean(series[-2 * sixth : -sixth]) - 1


def main():
    parser = argparse.ArgumentParser(prog="python -m trials.churn", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--rate", type=int, default=100, help="events a second")
    parser.add_argument("--shapes", type=int, default=500, help="different pod sizes")
    with tempfile.TemporaryDirectory() as folder:
        samples = churn(Path(folder), **vars(parser.parse_args()))
    workers, redis = map(growth, zip(*samples, strict=True))
    print(f"growth at the end: workers {workers:+.1%}, Redis {redis:+.1%}")
    sys.exit(max(workers, redis) > 0.02)


if __name__ == "__main__":
    main()
