"""What a manifest says of its workload's life: its time limit, a suspension, and its end."""

import re
from typing import Any

from moorage.api.base import Json
from moorage.api.kinds.expression import dig
from moorage.api.kinds.kind import Kind, path_of

TIME_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"


def lifetime_of(kind: Kind, manifest: Json) -> Json:
    """Fields of a `Workload`. What the manifest does not say is left out."""
    found, status = Json(), manifest.get("status")
    if kind.time_limit:
        found["moorageTimeLimit"] = dig(manifest, path_of(kind.time_limit))
    # Kueue resumes such a workload itself, once it is in the member.
    is_kueues = dig(manifest, ("metadata", "labels", _KUEUE_QUEUE))
    if kind.suspend and dig(manifest, path_of(kind.suspend)) is True and not is_kueues:
        found["moorageSuspended"] = True
    if kind.finished and status:
        found["finished"] = kind.finished.is_shown_by(status)
        found["moorageEnd"] = kind.finished.end(status) if found["finished"] else None
        found["moorageEndedPods"] = ended_pods(status) or None
    return {name: value for name, value in found.items() if value is not None}


def ended_pods(status: Any) -> int:
    """Those of a Job that nothing will replace: the succeeded, and the indexes that gave up."""
    succeeded, failed = dig(status, ("succeeded",)), dig(status, ("failedIndexes",))
    spans = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", failed if isinstance(failed, str) else "")
    indexes = sum(max(int(last or first) - int(first) + 1, 0) for first, last in spans)
    return indexes + (max(succeeded, 0) if type(succeeded) is int else 0)
