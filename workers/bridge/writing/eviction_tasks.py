"""Keeping a workload's old replicas running until a move's new ones are ready.

Karmada ends a plain graceful eviction at any `Healthy`, even one from before the move. So the
task has `suppressDeletion`, and the bridge releases it.
"""

import time

from moorage.api.base import Json, to_timestamp
from moorage.api.binding import Binding
from moorage.api.kinds.pods_shown import pods_shown
from moorage.place.decision import Cause
from moorage.schedule.history import changes_in
from moorage.workers.bridge.objects import is_observed, scheduled, targets_of

PRODUCER = "moorage"


def dropped(live: Json, result: Json) -> set[str]:
    return targets_of(live).keys() - targets_of(result).keys()


def kept_running(live: Json) -> set[str]:
    """The clusters whose old replicas wait for the bridge's word."""
    return {task["fromCluster"] for task in _tasks(live) if _is_waiting(task)}


def reason_for(history: str, result: Json) -> str:
    """`Drain` or `Failback`, if the decision that gave these targets was one."""
    changes = [each for each in changes_in(history) if each.targets == targets_of(result)]
    cause = changes[-1].cause if changes else ""
    return cause if cause in (Cause.DRAIN, Cause.FAILBACK) else ""


def tasks_for(live: Json, result: Json, reason: str) -> list[Json]:
    """All the binding's tasks once the result is written, or none if it adds no task."""
    before, after = targets_of(live), targets_of(result)
    if not any(name not in before or after[name] > before[name] for name in after):
        return []  # Nothing new starts, so there is nothing to wait for.
    added = [
        {
            "fromCluster": name,
            "replicas": before[name],
            "purgeMode": "Gracefully",
            "suppressDeletion": True,
            "producer": PRODUCER,
            "reason": reason,
            "creationTimestamp": to_timestamp(time.time()),
        }
        for name in sorted(dropped(live, result))
    ]
    return [*_tasks(live), *added]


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
