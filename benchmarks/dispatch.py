"""Jobs from a hub into two members, beside the rate at which those take the same writes."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.figures import Figure, Options
from benchmarks.rig import empty_stack
from moorage.api.base import Json
from moorage.workers.dispatcher.copies import copy_for
from moorage.workers.dispatcher.marks import Phase, Run, patch_for
from tests.support.hub import NAMESPACE, Clusters, condition, job
from tests.support.karmada import output
from tests.support.servers import eventually
from tests.support.stack import MOORAGE

_NODES, _THREADS = 64, 16


def dispatch(options: Options) -> Iterator[Figure]:
    """No controller runs, so no pod is made."""
    jobs, rates, bare = options.size(1000, 4), [], []
    members = dict.fromkeys(("east", "west")[: options.size(2, 1)], options.size(_NODES, 1))
    for _ in range(options.runs):
        with Clusters(runs_pods=False, **members) as clusters:
            rates.append(jobs / _dispatched(clusters, jobs))
        with Clusters(runs_pods=False, **members) as clusters:
            bare.append(jobs / _written(clusters, jobs))
    yield Figure("Jobs from a hub into two members", "a second", rates)
    yield Figure("The same writes, with no Moorage", "a second", bare)


def _fill(clusters: Clusters, jobs: int) -> list[Json]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(clusters.hub.create, (job(f"j{n}", 1) for n in range(jobs))))


def _dispatched(clusters: Clusters, jobs: int) -> float:
    """From when the dispatcher leads until every job's status names its member."""
    with empty_stack() as stack:
        stack.start_workers()
        clusters.watch(stack)
        _fill(clusters, jobs)
        process = stack.spawn(*MOORAGE, "dispatch", *clusters.flags())
        eventually(lambda: "leading" in output(stack, process))
        began = time.perf_counter()
        eventually(lambda: output(stack, process).count("Started in") >= jobs, 600, 0.1)
        eventually(lambda: all(map(condition, clusters.hub.list("Job"))), 600, 0.1)
        return time.perf_counter() - began


def _written(clusters: Clusters, jobs: int) -> float:
    made = [(each, copy_for(each, ["n0"], {})) for each in _fill(clusters, jobs)]
    began = time.perf_counter()
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(partial(_write, clusters), range(jobs), made))
    assert len(clusters.hub.list("Job")) == jobs
    return time.perf_counter() - began


def _write(clusters: Clusters, number: int, both: tuple[Json, Json]) -> None:
    (original, copy), member = both, list(clusters.members)[number % len(clusters.members)]
    patch = partial(clusters.hub.patch, "Job", original["metadata"]["name"], namespace=NAMESPACE)
    claimed = patch(patch_for(original, Run(member, Phase.STARTING)))
    clusters.members[member].create(copy)
    patch(patch_for(claimed, Run(member, Phase.STARTED)))
    patch(
        {"status": {"conditions": [{"type": "Scheduled", "status": "True"}]}}, subresource="status"
    )
