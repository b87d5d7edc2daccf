"""A burst of 3,000 bindings into room for 400, with a worker and Redis killed in the middle."""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.crew import faulty_workers, orders_of
from tests.faults.harness import background, load_fleet
from tests.faults.history import History, record
from tests.faults.traffic import Traffic, Version
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually
from tests.support.stack import Stack

NODES = 50
EXPECTED = {"Success": 400, "Unschedulable": 2600}


def burst(folder):
    """Returns the history, and the seconds until all were answered and until all were right."""
    with (
        RedisServer(folder, "--appendfsync", "always") as server,
        Stack(server.url, folder / "workers") as stack,
    ):
        load_fleet(stack, NODES)
        faulty_workers(stack, count=3, concurrency=1)
        history, orders = History(NODES), orders_of(stack)
        traffic = Traffic(stack.store, history, seed=0, names=0)
        with background(lambda stop: record(stack.store, history, stop)):
            # It dies having written its first wave.
            orders.once("after-write", "kill-worker")
            began = time.monotonic()
            traffic.publish([Version(f"b{number}", f"u{number}", 2) for number in range(3000)])
            orders.wait_until_taken("after-write")
            server.kill()
            assert history.unanswered(), "the burst was over before the faults"
            server.start()
            eventually(lambda: not history.unanswered(), 200)
            answered = time.monotonic() - began
            eventually(lambda: "SchedulerError" not in outcomes(history), 200)
            return history, answered, time.monotonic() - began


def outcomes(history):
    with history.lock:
        return dict(Counter(standing.reason for standing in history.standing.values()))


def main():
    with tempfile.TemporaryDirectory() as folder:
        history, answered, decided = burst(Path(folder))
    print(f"{outcomes(history)}, {len(history.violations)} violations")
    print(f"all answered after {answered:.1f} s, and none in error after {decided:.1f} s")
    sys.exit(outcomes(history) != EXPECTED or bool(history.violations) or answered > 45)


if __name__ == "__main__":
    main()
