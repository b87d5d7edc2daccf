"""Measure Moorage with real Redis and workers. Each figure is a median, then its range."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import cliffs, on_call, real_fleets, single, throughput
from benchmarks.bridge import WORLDS, Programs, bridge
from benchmarks.cores import cores
from benchmarks.deciding import deciding
from benchmarks.deep_queue import deep_queue
from benchmarks.dispatch import dispatch
from benchmarks.empty_tasks import EMPTY_TASKS, empty_tasks
from benchmarks.figures import Figure
from benchmarks.large_member import large_member
from benchmarks.pods_arrive import pods_arrive
from benchmarks.sharing import sharing
from benchmarks.slow_log import slow_log

MEASURES: dict[str, Callable[[int], Iterator[Figure]]] = {
    "empty-tasks": empty_tasks,
    "production": partial(real_fleets.backlog, nodes=100),
    "production-large": partial(real_fleets.backlog, nodes=1000),
    "no-quotas": partial(real_fleets.backlog, nodes=100, quotas=False),
    "durability": real_fleets.durability,
    "pods-arrive": pods_arrive,
    "cores": cores,
    "dispatch": dispatch,
    "production-sharing": sharing,
    "behind-costly": real_fleets.behind_costly,
    "standing-holds": real_fleets.standing_holds,
    "distant-redis": real_fleets.distant_redis,
    "backlog": throughput.backlog,
    "workers": throughput.workers,
    "latency": throughput.latency,
    "burst": throughput.burst,
    "estimates": single.estimates,
    "deciding": deciding,
    "start-up": single.start_up,
    "nearly-full": cliffs.nearly_full,
    "peer-rules": cliffs.peer_rules,
    "many-waiting": cliffs.many_waiting,
    "pod-churn": cliffs.pod_churn,
    "failover": cliffs.failover,
    "on-call": on_call.commands,
    "million-nodes": cliffs.million_nodes,
    "large-member": large_member,
}


def main() -> None:
    names = [*MEASURES, "deep-queue", "slow-log", *WORLDS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="write the queue's rates to this SVG file")
    parser.add_argument("--stored", type=int, default=1_000_000, help="bindings, for slow-log")
    parser.add_argument(
        "--waiting", type=int, nargs="+", default=[100, 100_000], help="jobs, for deep-queue"
    )
    beside = parser.add_argument_group("bridge")
    beside.add_argument("--karmada-scheduler", metavar="PATH")
    beside.add_argument(
        "--karmada-estimator", metavar="PATH", help="as released, it listens on every interface"
    )
    beside.add_argument("--crds", metavar="DIR", help="Karmada's CRDs; default: no schemas")
    beside.add_argument("--scale", type=float, default=1, help="a share of the bindings")
    options = parser.parse_args()
    if unknown := set(options.measures).difference(names):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    programs = Programs(options.karmada_scheduler, options.karmada_estimator, options.crds)
    measures = MEASURES | {"slow-log": partial(slow_log, bindings=options.stored)}
    measures["deep-queue"] = partial(deep_queue, lengths=options.waiting)
    for name in WORLDS:
        measures[name] = partial(bridge, programs=programs, scale=options.scale, names=[name])

    figures: list[Figure] = []
    for name in options.measures or names:
        for figure in measures[name](options.runs):
            print(figure, _against_empty_tasks(figure, figures), sep="", flush=True)
            figures.append(figure)
    if options.plot:
        from benchmarks.plot import plot

        plot(figures, options.plot)


def _against_empty_tasks(figure: Figure, earlier: list[Figure]) -> str:
    yardstick = next((found for found in earlier if found.name == EMPTY_TASKS), None)
    if yardstick is None or figure.unit != "bindings a second":
        return ""
    return f", {figure.median / yardstick.median:.2f} x empty tasks"


if __name__ == "__main__":
    main()
