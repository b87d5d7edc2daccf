"""Measure Moorage, and print the table of docs/benchmarks.md, which has the methods."""

import argparse
from pathlib import Path

from benchmarks import backlog
from benchmarks.backfill import backfill
from benchmarks.bridge import bridge
from benchmarks.deep_queue import deep_queue
from benchmarks.dispatch import dispatch
from benchmarks.figures import Options
from benchmarks.large_member import large_member
from benchmarks.pods_arrive import pods_arrive
from benchmarks.stranded import stranded

MEASURES = {
    "production": backlog.production,
    "large-fleet": backlog.large_fleet,
    "no-quotas": backlog.no_quotas,
    "pods-arrive": pods_arrive,
    "durability": backlog.durability,
    "latency": backlog.latency,
    "workers": backlog.workers,
    "deep-queue": deep_queue,
    "bridge": bridge,
    "dispatch": dispatch,
    "large-member": large_member,
    "stranded": stranded,
    "backfill": backfill,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"default: all of {', '.join(MEASURES)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--karmada-scheduler", type=Path, help="to run beside the bridge")
    parser.add_argument("--crds", type=Path, help="Karmada's; without them, kinds have no schemas")
    parser.add_argument("--trace", type=Path, help="the CSV file of jobs that backfill needs")
    parser.add_argument("--plot", type=Path, help="draw backfill's first window in this SVG file")
    given = vars(parser.parse_args())
    names, options = given.pop("measures") or MEASURES, Options(**given)
    if unknown := set(names).difference(MEASURES):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    print("| Measure | Of | Figure |\n|---|---|---|")
    for name in names:
        for number, figure in enumerate(MEASURES[name](options)):
            print(f"| {'' if number else f'`{name}` '}| {figure} |", flush=True)


if __name__ == "__main__":
    main()
