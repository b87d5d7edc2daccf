"""What a binding's `aggregatedStatus` shows of the workload's pods in each member.

Karmada copies some fields of each kind's status from the member. Its `health` says little: a Job
is `Healthy` from the start, and a Deployment still is just after it was scaled up.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from moorage.api.base import MAX_COUNT, Json
from moorage.api.binding import AggregatedStatus, Binding
from moorage.api.kinds.expression import dig
from moorage.api.kinds.kind import Kind, path_of


class PodsShown(NamedTuple):
    """Lower bounds, over all of the workload's pods in a member. Finished pods count."""

    created: int
    """Pods that exist. A summary counts these, bound or not."""
    bound: int
    """Pods that have a node. Grades count only these."""
    counted: bool = True
    """If not, the status only says `Healthy`, which may date from before the decision."""


NOTHING = PodsShown(0, 0)
_ALL = PodsShown(MAX_COUNT, MAX_COUNT)

_COUNTS = (
    *("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"),
    *("active", "ready", "pending", "running", "succeeded"),
)
_GENERATIONS = ("generation", "observedGeneration", "resourceTemplateGeneration")
READY_CONDITIONS = ("Ready", "Available")
_ENDS = ("Complete", "Succeeded", "Failed")


def pods_shown(binding: Binding, workload_generation: int = 0) -> dict[str, PodsShown]:
    """By cluster. A status from before the workload's present generation shows nothing."""
    read = _READERS.get(binding.spec.resource.kind, replicas_in)
    return {
        report.cluster_name: _shown(report, read, workload_generation)
        for report in binding.status.aggregated_status
    }


def what_is_read(status: Json, kind: Kind | None = None) -> Json:
    """A member's status cut down to what Moorage reads. The rest may hold anything."""
    signs = kind.signs if kind else []
    read = [*_ENDS, "PodScheduled", *READY_CONDITIONS, *(c for s in signs for c in s.conditions)]
    kept: Json = {name: count_in(status, name) for name in _COUNTS + _GENERATIONS if name in status}
    if isinstance(phase := status.get("phase"), str):
        kept["phase"] = phase[:63]
    if conditions := [name for name in dict.fromkeys(read) if is_true(status, name)]:
        kept["conditions"] = [{"type": name, "status": "True"} for name in conditions]
    if roles := _roles(status):
        kept["replicaStatuses"] = {
            role: {name: count_in(counts, name) for name in ("active", "succeeded")}
            for role, counts in roles.items()
        }
    for sign in signs:
        if sign.field and isinstance(value := dig(status, path := path_of(sign.field)[1:]), str):
            place = reduce(lambda parent, key: parent.setdefault(key, {}), path[:-1], kept)
            place[path[-1]] = value if value in sign.values else "Other"
    return kept


def is_outdated(status: Json, workload_generation: int) -> bool:
    # Karmada leaves `observedGeneration` out of a StatefulSet's status.
    return 0 < count_in(status, "resourceTemplateGeneration") < workload_generation or (
        0 < count_in(status, "observedGeneration") < count_in(status, "generation")
    )


def _shown(
    report: AggregatedStatus, read: Callable[[Json], PodsShown | None], generation: int
) -> PodsShown:
    status = report.status
    if is_outdated(status, generation):
        return NOTHING
    if (shown := read(status)) is not None:
        return shown
    return _ALL._replace(counted=False) if report.health == "Healthy" else NOTHING


def replicas_in(status: Json) -> PodsShown | None:
    """Deployments, StatefulSets, ReplicaSets, and the kinds that copy their fields."""
    if not status.keys() & {"replicas", "readyReplicas", "availableReplicas", "generation"}:
        return None
    ready = max(count_in(status, "readyReplicas"), count_in(status, "availableReplicas"))
    pods = max(count_in(status, "replicas"), ready)
    # Pods of an earlier revision may be of another size, and may be the ready ones.
    earlier = (
        max(0, pods - count_in(status, "updatedReplicas")) if "updatedReplicas" in status else 0
    )
    return PodsShown(pods - earlier, max(0, ready - earlier))


def _job(status: Json) -> PodsShown:
    """`active` includes Pending pods. Volcano's Job says `pending` and `running` instead."""
    if any(is_true(status, name) for name in _ENDS):
        return _ALL
    done, running = count_in(status, "succeeded"), count_in(status, "running")
    created = count_in(status, "active") + count_in(status, "pending") + running + done
    return PodsShown(created, count_in(status, "ready") + running + done)


def _training_job(status: Json) -> PodsShown:
    """Kubeflow counts each role's pods, and its `active` ones are running."""
    if any(is_true(status, name) for name in _ENDS):
        return _ALL
    pods = sum(
        count_in(role, "active") + count_in(role, "succeeded") for role in _roles(status).values()
    )
    return PodsShown(pods, pods)


def _pod(status: Json) -> PodsShown | None:
    if "phase" not in status:
        return None
    return PodsShown(1, int(status["phase"] != "Pending" or is_true(status, "PodScheduled")))


_READERS: dict[str, Callable[[Json], PodsShown | None]] = {
    "Job": _job,
    "Pod": _pod,
    **dict.fromkeys(
        ("PyTorchJob", "TFJob", "XGBoostJob", "MPIJob", "JAXJob", "PaddleJob"), _training_job
    ),
}


def job_pods(kind: str, status: Json) -> PodsShown | None:
    return _READERS[kind](status) if kind in _READERS else None


def count_in(status: Any, name: str) -> int:
    value = status.get(name) if isinstance(status, dict) else None
    return min(value, MAX_COUNT) if type(value) is int and value > 0 else 0


def _roles(status: Json) -> Json:
    roles = status.get("replicaStatuses")
    return roles if isinstance(roles, dict) else {}


def is_true(status: Json, condition: str) -> bool:
    conditions = status.get("conditions")
    return isinstance(conditions, list) and any(
        isinstance(each, dict) and (each.get("type"), each.get("status")) == (condition, "True")
        for each in conditions
    )
