"""Measure Moorage with real Redis and workers. Each figure is a median, then its range."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import cliffs, single, throughput
from benchmarks.empty_tasks import empty_tasks
from benchmarks.figures import Figure

MEASURES: dict[str, Callable[[int], Iterator[Figure]]] = {
    "empty-tasks": empty_tasks,
    "backlog": throughput.backlog,
    "workers": throughput.workers,
    "latency": throughput.latency,
    "burst": throughput.burst,
    "estimates": single.estimates,
    "start-up": single.start_up,
    "nearly-full": cliffs.nearly_full,
    "peer-rules": cliffs.peer_rules,
    "many-waiting": cliffs.many_waiting,
    "pod-churn": cliffs.pod_churn,
    "failover": cliffs.failover,
    "million-nodes": cliffs.million_nodes,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"default: all of {', '.join(MEASURES)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="write the rates to this SVG file")
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")

    figures = []
    for name in options.measures or MEASURES:
        for figure in MEASURES[name](options.runs):
            print(figure, flush=True)
            figures.append(figure)
    if options.plot:
        from benchmarks.plot import plot

        plot(figures, options.plot)


if __name__ == "__main__":
    main()
