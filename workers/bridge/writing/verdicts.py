"""A decision as the Events that karmada-scheduler would write."""

from moorage.api.base import Json
from moorage.workers.bridge.objects import only, scheduled, targets_of
from moorage.workers.bridge.overlap import as_decided
from moorage.workers.leading.recorder import Recorder

_REFERENCE = ("apiVersion", "kind", "namespace", "name", "uid")


def record_verdict(recorder: Recorder, binding: Json) -> None:
    """On the binding and on its workload."""
    itself = only(binding | binding["metadata"], *_REFERENCE, "resourceVersion")
    workload = only(binding["spec"].get("resource") or {}, *_REFERENCE)
    for subject in (itself, workload):
        if "name" in subject:
            recorder.record(subject, _verdict(binding))


def _verdict(binding: Json) -> Json:
    condition = scheduled(binding)
    if condition["status"] != "True":
        message = condition["message"]
        return {"type": "Warning", "reason": "ScheduleBindingFailed", "message": message}
    decided = targets_of(as_decided(binding))
    targets = ", ".join(f"{name}:{replicas}" for name, replicas in decided.items())
    # Karmada words it differently for the two kinds.
    colon = ":" if binding["kind"] == "ResourceBinding" else ""
    message = f"{condition['message']} Result{colon} {{{targets}}}"
    return {"type": "Normal", "reason": "ScheduleBindingSucceed", "message": message}
