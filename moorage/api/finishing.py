"""Whether a binding's workload has run to its end."""

from moorage.api.binding import Binding
from moorage.api.kinds.table import has_finished
from moorage.api.workload import Workload


def is_finished(binding: Binding, workload: Workload | None) -> bool:
    """By the workload's own status, or by what every one of its targets reports."""
    if workload and workload.finished:
        return True
    resource = binding.spec.resource
    ended = {
        report.cluster_name
        for report in binding.status.aggregated_status
        if has_finished(resource.api_version, resource.kind, report.status)
    }
    return bool(ended) and ended >= binding.targets.keys()
