"""Replace busy workers of a released commit one by one, under the fault harness's checks.

Events flow throughout, and the data is migrated once the last has gone. Exits 1 on a violation.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.harness import Plan, Run
from tests.faults.managed import Managed
from tests.support.cases import ROOT
from tests.support.servers import eventually
from tests.support.stack import Stack
from trials.faults import show

_SIDE_BY_SIDE_SECONDS = 8
_WORKER = "from moorage.cli import main; main()"


class Upgrade(Run):
    def __init__(self, plan, redis, stack, released):
        worker = (
            sys.executable,
            "-c",
            f"import sys; sys.path.insert(0, {str(released)!r})\n{_WORKER}",
        )
        super().__init__(plan, redis, stack, first_workers=worker)

    def inject_all(self):
        for place in range(self.plan.workers):
            time.sleep(_SIDE_BY_SIDE_SECONDS)
            self.crew.terminate(place)
        eventually(lambda: all(map(self.crew.is_ready, range(self.plan.workers))))
        time.sleep(_SIDE_BY_SIDE_SECONDS)


def _format_of(released):
    source = (released / "moorage/store/connection.py").read_text()
    return re.search(r"^FORMAT = (\d+)", source, re.MULTILINE)[1]


def main():
    parser = argparse.ArgumentParser(prog="python -m trials.upgrade", description=__doc__)
    parser.add_argument("commit")
    commit, began = parser.parse_args().commit, time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        (released := Path(name, "released")).mkdir()
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=released, check=True)
        with Managed(Path(name)) as redis, Stack(redis.url, Path(name, "workers")) as stack:
            stack.store.redis.hset(stack.store.key("state"), "format", _format_of(released))
            report = Upgrade(
                Plan(events=0, rate=100, patience=40, plain=True), redis, stack, released
            ).go()
    show(report, time.monotonic() - began)
    sys.exit(bool(report.violations))


if __name__ == "__main__":
    main()
