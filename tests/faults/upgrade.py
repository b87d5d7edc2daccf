"""Upgrade busy workers one by one from a released commit, under the fault harness's checks.

A producer on the released client works throughout. Exits 1 on a violation.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.__main__ import show
from tests.faults.harness import Plan, Run
from tests.faults.managed import Managed
from tests.support.cases import ROOT
from tests.support.servers import eventually
from tests.support.stack import Stack

_SIDE_BY_SIDE_SECONDS = 8
_WORKER = "from moorage.cli import main; main()"
_PRODUCER = """
import os
from moorage import Client
from tests.support.manifests import binding
with Client() as client:
    while not os.path.exists(sys.argv[1]):
        result = client.wait(client.publish(binding("released", cpu=0)), 120)
        assert client.get("shop/released").targets == result.binding.targets != {}
        client.wait(client.delete("shop/released"), 120)
"""


class Upgrade(Run):
    def __init__(self, plan, redis, stack, released):
        self._python = lambda code: (
            sys.executable,
            "-c",
            f"import sys; sys.path.insert(0, {str(released)!r})\n{code}",
        )
        super().__init__(plan, redis, stack, first_workers=self._python(_WORKER))

    def inject_all(self):
        done = self.stack.folder / "done"
        producer = self.stack.spawn(*self._python(_PRODUCER), done)
        for place in range(self.plan.workers):
            time.sleep(_SIDE_BY_SIDE_SECONDS)
            self.crew.terminate(place)
            eventually(lambda place=place: self.crew.is_ready(place))
        time.sleep(_SIDE_BY_SIDE_SECONDS)
        done.touch()
        if producer.wait(self.patience * 3):
            self.history.violations.append(f"producer: {self.stack.logs()[-2000:]}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.upgrade", description=__doc__)
    parser.add_argument("commit")
    commit, began = parser.parse_args().commit, time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        (released := Path(name, "released")).mkdir()
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=released, check=True)
        with Managed(Path(name)) as redis, Stack(redis.url, Path(name, "workers")) as stack:
            report = Upgrade(
                Plan(events=0, rate=100, patience=40, plain=True), redis, stack, released
            ).go()
    show(report, time.monotonic() - began)
    sys.exit(bool(report.violations))


if __name__ == "__main__":
    main()
