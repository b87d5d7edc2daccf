"""Stream events at real workers, inject faults, and check the history. Exits 1 on a violation."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.bridged import BRIDGED_KINDS, BridgedRun
from tests.faults.dispatched import DISPATCHED_KINDS, DispatchedRun
from tests.faults.harness import REDIS, Plan, Run, run
from tests.faults.injections import KINDS


def read_plan():
    parser = argparse.ArgumentParser(prog="python -m trials.faults", description=__doc__)
    for name in ("seed", "faults", "events", "rate", "workers", "patience"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Plan, name))
    kinds = KINDS | BRIDGED_KINDS | DISPATCHED_KINDS
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=(), metavar="KIND")
    beside = {"dest": "kind", "action": "store_const", "default": Run}
    parser.add_argument("--bridged", const=BridgedRun, help="with bridges and watchers", **beside)
    parser.add_argument("--dispatched", const=DispatchedRun, help="with a hub's jobs", **beside)
    parser.add_argument("--redis", choices=REDIS, default=Plan.redis)
    parser.add_argument("--apart", action="store_true", help="let no two faults overlap")
    parser.add_argument("--without", choices=("holds", "election"), default="")
    options = vars(parser.parse_args())
    return options.pop("kind"), Plan(**options)


def show(report, seconds):
    print(f"{'fault':22}{'times':>6}{'resumed':>10}{'caught up':>11}   (longest, in seconds)")
    for kind, times in sorted(report.faults.items()):
        line = f"{kind:22}{times:6}"
        if own := [recovery for recovery in report.recoveries if recovery.kind == kind]:
            line += f"{max(r.resumed for r in own):10.1f}{max(r.caught_up for r in own):11.1f}"
        print(line)
    for scarce, times in report.exhausted.items():
        print(f"{times} results left a member with no free {scarce}")
    print(
        f"{report.faults.total()} faults, {report.events} events, "
        f"{seconds:.0f} s, {len(report.violations)} violations"
    )
    for violation in report.violations[:20]:
        print(violation)


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers end too
    (kind, plan), began = read_plan(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="moorage-faults-"))
    print(f"Logs are in {folder}, and stay there if the run fails.", file=sys.stderr)
    report = run(plan, folder, kind)
    show(report, time.monotonic() - began)
    if report.violations:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
