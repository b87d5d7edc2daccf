"""Keeping a workload's old replicas running until a move's new ones are ready.

Karmada ends a plain graceful eviction at any `Healthy`, even one from before the move. So the
task has `suppressDeletion`, and the bridge releases it.
"""

import time
from collections.abc import Set

from moorage.api.base import Json, to_timestamp
from moorage.api.binding import Binding
from moorage.api.pods_shown import pods_shown
from moorage.place.inputs.options import FAILBACK
from moorage.workers.bridge.objects import is_observed, scheduled, targets_of

PRODUCER = "moorage"


def dropped(live: Json, result: Json) -> set[str]:
    return targets_of(live).keys() - targets_of(result).keys()


def kept_running(live: Json) -> set[str]:
    """The clusters whose old replicas wait for the bridge's word."""
    return {task["fromCluster"] for task in _tasks(live) if _is_waiting(task)}


def tasks_for(live: Json, result: Json, draining: Set[str]) -> list[Json]:
    """All the binding's tasks once the result is written, or none if it adds no task."""
    before, after = targets_of(live), targets_of(result)
    if not any(name not in before or after[name] > before[name] for name in after):
        return []  # Nothing new starts, so there is nothing to wait for.
    reasons = dict.fromkeys(before if _is_failback(live, result) else (), "Failback")
    reasons |= dict.fromkeys(draining, "Drain")
    added = [
        {
            "fromCluster": name,
            "replicas": before[name],
            "purgeMode": "Gracefully",
            "suppressDeletion": True,
            "producer": PRODUCER,
            "reason": reasons[name],
            "creationTimestamp": to_timestamp(time.time()),
        }
        for name in sorted(dropped(live, result) & reasons.keys())
    ]
    return [*_tasks(live), *added] if added else []


def released(live: Json, workload_generation: int) -> list[Json]:
    """All the binding's tasks with the bridge's released, or none if it is too early."""
    if not (kept_running(live) and is_observed(live) and scheduled(live).get("status") == "True"):
        return []
    binding = Binding.parse(live)
    shown = pods_shown(binding, workload_generation)
    healthy = {r.cluster_name for r in binding.status.aggregated_status if r.health == "Healthy"}
    if not all(name in healthy and shown[name].bound >= n for name, n in binding.targets.items()):
        return []
    return [t | {"suppressDeletion": False} if _is_waiting(t) else t for t in _tasks(live)]


def _tasks(live: Json) -> list[Json]:
    return live["spec"].get("gracefulEvictionTasks") or []


def _is_waiting(task: Json) -> bool:
    return task.get("producer") == PRODUCER and bool(task.get("suppressDeletion"))


def _is_failback(live: Json, result: Json) -> bool:
    if FAILBACK not in result["metadata"].get("annotations", {}):
        return False
    terms = (live["spec"].get("placement") or {}).get("clusterAffinities") or ()
    names = [term.get("affinityName") for term in terms]
    old, new = (each["status"].get("schedulerObservingAffinityName") for each in (live, result))
    return old in names and new in names[: names.index(old)]
