"""Whether a workload serves in a member, by the status that Karmada copies from there.

Karmada's `health` will not do: it is `Healthy` at once for a kind that it has no interpreter for.
"""

from moorage.api.base import MAX_COUNT
from moorage.api.binding import AggregatedStatus, ResourceReference
from moorage.api.kinds.pods_shown import (
    READY_CONDITIONS,
    count_in,
    is_outdated,
    is_true,
    job_pods,
    replicas_in,
)
from moorage.api.kinds.table import kind_of


def ready_replicas(report: AggregatedStatus) -> int:
    return max(count_in(report.status, name) for name in ("readyReplicas", "availableReplicas"))


def serving(resource: ResourceReference, report: AggregatedStatus) -> int:
    """How many replicas are ready, of any revision. All, where the kind gives no number."""
    return ready_replicas(report) or MAX_COUNT * is_ready(resource, report, 1)


def ready_pods(resource: ResourceReference, report: AggregatedStatus) -> int | None:
    """As `serving`, with a job's pods that run or have ended. `None` if its status cannot tell."""
    kind = kind_of(resource.api_version, resource.kind)
    if not (kind and kind.is_job) or kind.ready:
        return serving(resource, report)
    shown = job_pods(resource.kind, report.status)
    return None if shown is None else shown.bound


def is_ready(
    resource: ResourceReference, report: AggregatedStatus, replicas: int, generation: int = 0
) -> bool:
    """Whether so many replicas are. A status from before the workload's `generation` shows none."""
    kind, status = kind_of(resource.api_version, resource.kind), report.status
    if is_outdated(status, generation):
        return False
    if kind and kind.ready:
        return kind.ready.is_shown_by(status)
    if replicas_in(status) is not None or (kind and kind.pods):
        return ready_replicas(report) >= replicas
    if kind and not kind.size:
        return any(is_true(status, name) for name in READY_CONDITIONS)
    return report.health == "Healthy"
