"""The merge patches that bring a binding to a result. An empty one means nothing to write."""

import time
from typing import Any

import orjson

from moorage.api.base import Json, to_timestamp
from moorage.api.binding import APPLIED_PLACEMENT, MOVE, SCHEDULED, Reason
from moorage.place.steps.decide import SCHEDULED_MESSAGE
from moorage.workers.bridge.objects import applied_placement, only, scheduled
from moorage.workers.bridge.overlap import as_written

DECIDED_STATUS = ("schedulerObservingAffinityName", "lastScheduledTime")

_SUCCESS = {"status": "True", "reason": Reason.SUCCESS.value, "message": SCHEDULED_MESSAGE}

# The order in which Karmada writes a placement's fields, at any depth. Others go by name.
_FIELD_ORDER = """
    clusterAffinity clusterAffinities clusterTolerations spreadConstraints replicaScheduling
    workloadAffinity affinityName labelSelector fieldSelector clusterNames exclude
    overflowAffinities matchLabels matchExpressions key operator value values effect
    tolerationSeconds spreadByField spreadByLabel maxGroups minGroups replicaSchedulingType
    replicaDivisionPreference weightPreference staticWeightList dynamicWeight
"""
_RANKS = {field: rank for rank, field in enumerate(_FIELD_ORDER.split())}


def spec_patch(live: Json, result: Json) -> Json:
    patch: Json = {}
    annotations: Json = {}
    clusters, move = as_written(result)
    if _by_name(clusters := _without_zeros(clusters)) != _by_name(live["spec"]["clusters"]):
        patch["spec"] = {"clusters": clusters or None}
    if (applied := applied_placement(result)) and applied != applied_placement(live):
        text = orjson.dumps(_in_order(orjson.loads(applied))).decode()
        if text != applied_placement(live):
            annotations[APPLIED_PLACEMENT] = text
    if move != live["metadata"]["annotations"].get(MOVE):
        annotations[MOVE] = move
    return patch | ({"metadata": {"annotations": annotations}} if annotations else {})


def status_patch(live: Json, result: Json) -> Json:
    """`live` is the binding after its spec was written, so that generation is observed too."""
    # No condition at all: the targets stand, but their writer stopped short of the status.
    verdict = scheduled(result) or _SUCCESS
    wanted = only(result["status"], *DECIDED_STATUS) | _conditions(live, verdict)
    if verdict["status"] == "True":
        # In mid-move Karmada's replicas syncer would otherwise take the overlap for the size.
        if MOVE not in live["metadata"]["annotations"]:
            wanted["schedulerObservedGeneration"] = live["metadata"]["generation"]
        if "lastScheduledTime" not in live["status"]:
            wanted.setdefault("lastScheduledTime", to_timestamp(time.time()))
    changes = {field: v for field, v in wanted.items() if v != live["status"].get(field)}
    return {"status": changes} if changes else {}


def failure_patch(live: Json, reason: str, message: str) -> Json:
    changes = _conditions(live, {"status": "False", "reason": reason, "message": message})
    return {"status": changes} if changes else {}


def _conditions(live: Json, verdict: Json) -> Json:
    """The whole list, as a merge patch needs it, if the verdict is new."""
    old, new = scheduled(live), only(verdict, "status", "reason", "message")
    if only(old, *new) == new:
        return {}
    since = old.get("lastTransitionTime") if old.get("status") == new["status"] else None
    new |= {"type": SCHEDULED, "lastTransitionTime": since or to_timestamp(time.time())}
    conditions = live["status"].get("conditions") or []
    return {"conditions": [new if c is old else c for c in conditions] + ([] if old else [new])}


def _without_zeros(targets: list[Json]) -> list[Json]:
    """Karmada leaves out a target's `replicas` when it is 0."""
    return [{field: value for field, value in target.items() if value} for target in targets]


def _by_name(clusters: list[Json]) -> dict[str, Json]:
    return {target["name"]: target for target in _without_zeros(clusters)}


def _in_order(value: Any) -> Any:
    if isinstance(value, list):
        return [_in_order(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = sorted(value, key=lambda field: (_RANKS.get(field, len(_RANKS)), field))
    return {
        field: dict(sorted(value[field].items()))
        if field == "matchLabels"
        else _in_order(value[field])
        for field in fields
    }
