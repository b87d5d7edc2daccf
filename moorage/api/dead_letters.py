"""What is kept of a refused event: no more than would be of one that was accepted."""

from collections.abc import Callable
from typing import Any

import orjson

from moorage.api.events import BINDING_KINDS, FLEET_KINDS, MAX_EVENT_BYTES
from moorage.api.kinds.fields import EVERY, Fields, fields_of, pruned
from moorage.api.meta import LAST_APPLIED
from moorage.api.workload import WorkloadMeta, fields_read

_NAME: Fields = {"apiVersion": {}, "kind": {}, "metadata": {"name": {}, "namespace": {}}}


def scrub(raw: bytes) -> bytes:
    """In text that is not JSON no secret can be told from the rest, so none of it is kept."""
    try:
        data = orjson.loads(raw) if len(raw) <= MAX_EVENT_BYTES else None
        if not isinstance(data, dict):
            return b""
        kept = pruned(data, [{"type": {}}])
        for field, cut_down in (("object", _object), ("workload", _workload)):
            if field in data:
                kept[field] = cut_down(data[field]) if isinstance(data[field], dict) else ""
        return orjson.dumps(kept)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
        return b""


def _object(data: dict[str, Any]) -> Any:
    kind = str(data.get("kind"))
    if kind in BINDING_KINDS:  # Its other fields are passed on to Karmada's controllers.
        return _with_annotations(data, lambda name: name != LAST_APPLIED)
    if kind not in FLEET_KINDS:
        return pruned(data, [_NAME])
    fields = fields_of(FLEET_KINDS[kind])
    kept = _with_annotations(pruned(data, [fields]), _is_ours)
    return _without_overriders(kept)


def _workload(data: dict[str, Any]) -> Any:
    fields = fields_read(str(data.get("apiVersion")), str(data.get("kind")))
    metadata: Fields = {"metadata": fields_of(WorkloadMeta) | {"annotations": {EVERY: {}}}}
    return _with_annotations(pruned(data, [_NAME, metadata, fields]), _is_ours)


def _is_ours(annotation: str) -> bool:
    return annotation.lower().startswith("moorage")


def _with_annotations(data: dict[str, Any], is_kept: Callable[[str], bool]) -> dict[str, Any]:
    metadata = data.get("metadata")
    if not (isinstance(metadata, dict) and isinstance(found := metadata.get("annotations"), dict)):
        return data
    annotations = {name: text for name, text in found.items() if is_kept(name)}
    return data | {"metadata": metadata | {"annotations": annotations}}


def _without_overriders(data: Any) -> Any:
    """A patch may hold anything. With only that left out, a replay would store another policy."""
    if isinstance(data, list):
        return list(map(_without_overriders, data))
    if not isinstance(data, dict):
        return data
    return {k: "withheld" if k == "overriders" else _without_overriders(v) for k, v in data.items()}
