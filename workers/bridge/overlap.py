"""A move as Karmada has it: old and new replicas together in `spec.clusters`.

An eviction task would not do. Karmada sends a workload's updates and its dependencies only to
`spec.clusters`, and ends the task at any `Healthy`, even one from before the move.
"""

from contextlib import suppress

import orjson

from moorage.api.base import Json
from moorage.api.binding import MOVE


def as_written(result: Json) -> tuple[list[Json], str | None]:
    """A result's `spec.clusters` for Karmada, and the annotation that tells them apart again."""
    targets = {target["name"]: target for target in result["spec"].get("clusters") or ()}
    if not (text := result["metadata"].get("annotations", {}).get(MOVE)):
        return list(targets.values()), None
    move = orjson.loads(text) | {"new": _replicas(result)}
    for name, has in move["old"].items():
        target = targets.get(name, {"name": name})
        targets[name] = target | {"replicas": max(has, target.get("replicas", 0))}
    return list(targets.values()), orjson.dumps(move, option=orjson.OPT_SORT_KEYS).decode()


def as_decided(live: Json) -> Json:
    """The binding with only its new replicas as targets.

    Whatever an eviction or the descheduler has taken meanwhile is gone from the old and the new.
    """
    annotations, there = dict(live["metadata"]["annotations"]), _replicas(live)
    if (text := annotations.pop(MOVE, None)) is None:
        return live
    clusters = live["spec"]["clusters"]
    # An annotation that is damaged, or that another scheduler has outdated, says nothing.
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        move = orjson.loads(text)
        old, new = (
            {name: min(has, there[name]) for name, has in move.pop(side).items() if name in there}
            for side in ("old", "new")
        )
        if all(max(old.get(name, -1), new.get(name, -1)) == has for name, has in there.items()):
            clusters = [t | {"replicas": new[t["name"]]} for t in clusters if t["name"] in new]
            annotations[MOVE] = orjson.dumps(move | {"old": old}).decode()
    metadata = live["metadata"] | {"annotations": annotations}
    return live | {"metadata": metadata, "spec": live["spec"] | {"clusters": clusters}}


def _replicas(binding: Json) -> dict[str, int]:
    return {t["name"]: t.get("replicas", 0) for t in binding["spec"].get("clusters") or ()}
