"""The event for a workload that is submitted with no policy."""

from collections.abc import Mapping
from typing import Any

import orjson

from moorage.api.base import Json, describe
from moorage.api.binding import Binding
from moorage.api.errors import InvalidInput
from moorage.api.events import Event
from moorage.api.kinds.unlisted import why_unsized
from moorage.api.member import PriorityClass
from moorage.api.policies.propagation import Policy
from moorage.api.workload import Workload, generated_name
from moorage.estimate.facts import PRIORITY_CLASS
from moorage.place.inputs.derive import derive_binding, inherit_annotations
from moorage.place.inputs.priority_classes import under_classes
from moorage.store.connection import Store
from moorage.store.members.names import reported_members

ONE_CLUSTER: Json = {
    "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}],
    "replicaScheduling": {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Aggregated",
    },
}
_ANNOTATIONS = {"moorage/strict": "true", "moorage/keep-room": "true", "moorage/prefer": "tightest"}


def submission(
    store: Store,
    workload: Workload | Mapping[str, Any],
    placement: Mapping[str, Any] | None = None,
    priority: int | None = None,
    classes: Mapping[str, PriorityClass] | None = None,
) -> Event:
    """`classes` overrule those of the members."""
    run = _new_run(workload.to_dict() if isinstance(workload, Workload) else workload)
    if priority is None:
        priority = priority_of(store, run, classes or {})
    return Event(*submitted(run, placement, priority, classes))


def submitted(
    workload: Workload | Mapping[str, Any],
    placement: Mapping[str, Any] | None = None,
    priority: int | None = None,
    classes: Mapping[str, PriorityClass] | None = None,
) -> tuple[Binding, Workload]:
    run = workload if isinstance(workload, Workload) else Workload.parse(workload)
    if not run.components:
        why = why_unsized(run.api_version, run.kind, run.moorage_unlisted_pods)
        why = why or "it has no pods that can be counted"
        raise InvalidInput(f"{describe(run.to_dict())}: it is not submitted, since {why}")
    selector = {"apiVersion": run.api_version, "kind": run.kind}
    spec = {"resourceSelectors": [selector], "placement": placement or ONE_CLUSTER}
    policy = {"kind": "PropagationPolicy", "metadata": {"name": run.metadata.name}, "spec": spec}
    binding = derive_binding(run, Policy.parse(policy), priority)
    return under_classes(binding, run, classes or {}), inherit_annotations(run, _ANNOTATIONS)


def priority_of(store: Store, run: Workload, classes: Mapping[str, PriorityClass]) -> int | None:
    """The lowest among its pods' classes."""
    values = (_value(store, name, classes) for name in priority_classes(run))
    return min((value for value in values if value is not None), default=None)


def priority_classes(workload: Workload) -> set[str]:
    return {c.template.spec.priority_class_name for c in workload.components} - {""}


def _new_run(manifest: Any) -> Workload:
    """A manifest that was exported from an earlier run has neither its end nor its age."""
    if not isinstance(manifest, Mapping) or not isinstance(manifest.get("metadata"), Mapping):
        return Workload.parse(manifest)
    metadata = {**manifest["metadata"], "creationTimestamp": None}
    if not metadata.get("name") and isinstance(prefix := metadata.get("generateName"), str):
        metadata["name"] = generated_name(prefix)
    past = dict.fromkeys(("status", "finished", "moorageEnd", "moorageEndedPods"))
    return Workload.parse({**manifest, "metadata": metadata, **past})


def _value(store: Store, name: str, classes: Mapping[str, PriorityClass]) -> int | None:
    """The lowest that any member gives the class."""
    if name in classes:
        return classes[name].value
    with store.reaching(), store.redis.pipeline(transaction=False) as pipeline:
        for member in reported_members(store):
            pipeline.hget(store.key("facts", member), PRIORITY_CLASS + name)
        found = [orjson.loads(fact).get("value", 0) for fact in pipeline.execute() if fact]
    return min(found, default=None)
