"""Faulty workers, and a supervisor that replaces those that end."""

import contextlib
import signal
import subprocess
import threading
import time
from pathlib import Path

from tests.faults.orders import FAULTY_MOORAGE, Orders
from tests.support.karmada import output
from tests.support.servers import eventually
from tests.support.stack import kill


def faulty_workers(stack, count=1, concurrency=2, **variables):
    """Start workers that obey `orders_of(stack)`, and wait until they are up."""
    return stack.start_workers(count, concurrency, FAULTY_MOORAGE, _environment(stack, variables))


def orders_of(stack):
    return Orders(stack.folder / "orders")


def _environment(stack, variables):
    named = {f"FAULTS_{name.upper()}": str(value) for name, value in variables.items()}
    # A killed worker leaves a temporary folder behind.
    return {"FAULTS_ORDERS": str(orders_of(stack).folder), "TMPDIR": str(stack.folder), **named}


def status(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))


def is_stopped(process):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return status(process.pid, "State") == "T"
    return False


def family(process):
    """The IDs of a worker's main process, of its pool processes and of its scheduler."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return [process.pid, *map(int, children.split())]


class Crew:
    def __init__(self, stack, size, concurrency, without="", first=()):
        """`first` is the command that the first workers run, if it is not the faulty one."""
        self._stack = stack
        self._concurrency = concurrency
        self._without = without
        self._lock = threading.Lock()
        self.surprises = []
        environment = _environment(stack, {"without": without})
        self.workers = stack.start_workers(size, concurrency, first or FAULTY_MOORAGE, environment)
        self.skews = [0] * size

    def supervise(self, stop):
        while not stop.wait(0.1):
            for place, worker in enumerate(self.workers):
                if worker.poll() is not None:
                    self._replace(place)

    def terminate(self, place):
        """Send SIGTERM to one worker, and wait until it has ended and another is started."""
        worker = self.workers[place]
        while not self._has_started(worker):  # Until then the signal would simply kill it.
            eventually(lambda: self.is_ready(place), 120)
            worker = self.workers[place]
        worker.send_signal(signal.SIGTERM)
        try:
            worker.wait(120)
        except subprocess.TimeoutExpired:
            self.surprises.append(f"exit: worker {worker.pid} ignored SIGTERM; see its log")
            worker.send_signal(signal.SIGUSR2)
            time.sleep(1)
            kill(worker)
        self._replace(place)

    def is_ready(self, place):
        return self._has_started(self.workers[place])

    def _has_started(self, worker):
        return "action=ready" in output(self._stack, worker)

    def stopped(self):
        return [worker for worker in self.workers if is_stopped(worker)]

    def _replace(self, place):
        with self._lock:
            old = self.workers[place]
            if old.poll() is None:
                return
            if old.returncode not in (0, -signal.SIGKILL):
                self.surprises.append(f"exit: a worker ended with status {old.returncode}")
            kill(old)
            variables = {"without": self._without, "skew": self.skews[place]}
            command = (*FAULTY_MOORAGE, "worker", "--concurrency", str(self._concurrency))
            self.workers[place] = self._stack.spawn(
                *command, env=_environment(self._stack, variables)
            )
