"""What the queue needs to know of a workload that runs to an end."""

import re
from typing import NamedTuple

from moorage.api.binding import Binding
from moorage.api.errors import InvalidInput
from moorage.api.kinds.lifetime import TIME_LIMIT, ended_pods
from moorage.api.workload import Workload
from moorage.estimate.pods.shape import Demand
from moorage.place.inputs.demand import is_job

_GRACE_SECONDS = 30
"""Kubernetes' default."""


class Job(NamedTuple):
    limit: int | None
    """Seconds from its start until its pods are gone at the latest."""
    ended: int
    """Its pods that have ended for good, by its status."""
    spare: int
    """How many may end before it runs fewer at once."""


def job_of(binding: Binding, workload: Workload | None, demand: Demand) -> Job | None:
    if not is_job(binding):
        return None
    graces = (shape.spec.termination_grace_period_seconds for shape, _ in demand.parts)
    grace = max(_GRACE_SECONDS if seconds is None else seconds for seconds in graces)
    limit = (workload and workload.moorage_time_limit) or _labelled_limit(binding, workload)
    completions = workload and workload.pods_to_finish
    if not (workload and completions):
        return Job(limit and limit + grace, 0, 0)
    reported = sum(ended_pods(report.status) for report in binding.status.aggregated_status)
    ended = max(workload.moorage_ended_pods, reported)
    return Job(limit and limit + grace, ended, max(completions - binding.spec.replicas, 0))


def _labelled_limit(binding: Binding, workload: Workload | None) -> int | None:
    labels = (workload.metadata.labels if workload else {}) | binding.metadata.labels
    if (text := labels.get(TIME_LIMIT)) is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise InvalidInput(
            f'label {TIME_LIMIT} must be whole seconds, such as "3600", not {text[:60]!r}'
        )
    return int(text)
