"""Stream events at real workers, inject faults, and check the history. Exits 1 on a violation."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.harness import REDIS, Plan, run
from tests.faults.injections import KINDS


def read_plan():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    for name in ("seed", "faults", "events", "rate", "workers", "patience"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Plan, name))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=Plan.kinds, metavar="KIND")
    parser.add_argument("--redis", choices=REDIS, default=Plan.redis)
    parser.add_argument("--apart", action="store_true", help="let no two faults overlap")
    parser.add_argument("--without", choices=("room-check", "lease-recovery"), default="")
    return Plan(**vars(parser.parse_args()))


def show(report, seconds):
    print(f"{'fault':22}{'times':>6}{'resumed':>10}{'caught up':>11}   (longest, in seconds)")
    for kind in KINDS:
        if own := [recovery for recovery in report.recoveries if recovery.kind == kind]:
            resumed, caught_up = max(r.resumed for r in own), max(r.caught_up for r in own)
            print(f"{kind:22}{len(own):6}{resumed:10.1f}{caught_up:11.1f}")
    print(
        f"{len(report.recoveries)} faults, {report.events} events, {report.results} results, "
        f"{seconds:.0f} s, {len(report.violations)} violations"
    )
    for violation in report.violations[:20]:
        print(violation)


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers end too
    plan, began = read_plan(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="moorage-faults-"))
    print(f"Logs are in {folder}, and stay there if the run fails.", file=sys.stderr)
    report = run(plan, folder)
    show(report, time.monotonic() - began)
    if report.violations:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
