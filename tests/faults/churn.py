"""Steady creates, updates and deletes, while the memory of the workers and Redis is sampled.

It exits 1 if either is over 5% higher in the last quarter of the run than in the third.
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
_SAMPLES = 20
_TICK_SECONDS = 0.1


def produce(traffic, rate, stop):
    """Every binding has a new name, and a new shape, so whatever is kept by either shows."""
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


def version(number, **fields):
    return Version(
        f"b{number}", f"u{number}", f"{100 + number % 700}m", memory=number + 1, **fields
    )


def sample(stack, workers):
    """Mebibytes: the workers' resident memory, and what Redis has allocated."""
    resident = sum(int(status(pid, "VmRSS")) for worker in workers for pid in family(worker))
    return resident / 1024, stack.store.redis.info("memory")["used_memory"] / 1024**2


def churn(folder, minutes, rate):
    # With the default bound on results, the stream would still be filling when the run ends.
    with RedisServer(folder) as server, Stack(server.url, folder, max_results=10_000) as stack:
        load_fleet(stack, _NODES)
        workers = stack.start_workers(count=2, concurrency=2)
        history = History(_NODES)
        traffic = Traffic(stack.store, history, seed=0, names=0)
        samples = []
        print(f"{'seconds':>8}{'events':>9}{'workers MiB':>13}{'Redis MiB':>11}")
        with background(
            lambda stop: produce(traffic, rate, stop),
            lambda stop: record(stack.store, history, stop),
        ):
            for count in range(1, _SAMPLES + 1):
                time.sleep(minutes * 60 / _SAMPLES)
                samples.append(sample(stack, workers))
                row = count * minutes * 60 / _SAMPLES, history.accepted, *samples[-1]
                print("{:8.0f}{:9}{:13.1f}{:11.1f}".format(*row), flush=True)
        return samples


def growth(series):
    quarter = len(series) // 4
    return statistics.mean(series[-quarter:]) / statistics.mean(series[-2 * quarter : -quarter]) - 1


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.churn", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=int, default=150, help="events a second")
    with tempfile.TemporaryDirectory() as folder:
        samples = churn(Path(folder), **vars(parser.parse_args()))
    workers, redis = map(growth, zip(*samples, strict=True))
    print(f"from the third quarter to the last: workers {workers:+.1%}, Redis {redis:+.1%}")
    sys.exit(max(workers, redis) > 0.05)


if __name__ == "__main__":
    main()
