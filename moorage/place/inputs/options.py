"""The `moorage/` annotations, which opt in to answers that Karmada would not give."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache

import orjson
from pydantic import ConfigDict

from moorage.api.base import MAX_COUNT, Count, View
from moorage.api.binding import BRIDGE_KEEPS_EMPTY_TARGETS, Binding
from moorage.api.errors import InvalidInput
from moorage.api.workload import ANNOTATION_PREFIX, PREEMPTIBLE, Workload
from moorage.place.decision import Rules

STRICT = f"{ANNOTATION_PREFIX}strict"
PARTIAL = f"{ANNOTATION_PREFIX}partial"
BOUNDS = f"{ANNOTATION_PREFIX}replica-bounds"
PREFER = f"{ANNOTATION_PREFIX}prefer"
KEEP_ROOM = f"{ANNOTATION_PREFIX}keep-room"
PREEMPTION_POLICY = f"{ANNOTATION_PREFIX}preemption-policy"
FAILBACK = f"{ANNOTATION_PREFIX}failback"
LEAVE_VOLUMES = f"{ANNOTATION_PREFIX}leave-volumes"
_KNOWN = (
    *(STRICT, PARTIAL, BOUNDS, PREFER, KEEP_ROOM, FAILBACK, LEAVE_VOLUMES),
    *(PREEMPTIBLE, PREEMPTION_POLICY),
)

TIGHTEST, LOWEST = "tightest", "lowest:"

_OUR_PREFIX = re.compile(r"moorage(\.\w+)?/")
_NEAR_MISS = 0.88  # `morage/strict` is one; `storage/strict` is someone else's


class Bound(View):
    """The least and the most replicas for one cluster."""

    model_config = ConfigDict(extra="forbid")

    min: Count = 0
    max: Count = MAX_COUNT


_UNBOUNDED = Bound()


@dataclass(frozen=True, slots=True)
class Options:
    strict: bool = False
    partial: bool = False
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    """By cluster name, with `*` for every cluster that is not named."""
    prefer: str = ""
    """`tightest` or `lowest:LABEL`, or empty for Karmada's ranking."""
    keep_room: bool = False
    preemptible: bool = False
    preempts: bool = True
    failback: int | None = None
    """Seconds for which an earlier affinity term must have been able to take it."""
    leaves_volumes: bool = False
    """A drain or a failback may move it away from its data."""
    keeps_empty_targets: bool = False
    """Selected clusters that get no replica are listed all the same."""
    unlisted_pods: bool = False
    """Its workload runs pods, whether or not the binding lists any."""
    moving: bool = False
    """It could stay where it is, so it goes only where it fits."""

    def bound(self, cluster: str) -> Bound:
        return self.bounds.get(cluster) or self.bounds.get("*") or _UNBOUNDED


def options_of(binding: Binding, workload: Workload | None, rules: Rules) -> Options:
    """Read each annotation from the binding, else the workload, else the installation."""
    annotations = binding.metadata.annotations
    if workload is not None:
        annotations = workload.metadata.annotations | annotations
    return options_from(annotations, bool(workload and workload.components), rules)


def options_from(annotations: Mapping[str, str], unlisted_pods: bool, rules: Rules) -> Options:
    if not annotations:
        return _defaults(rules, unlisted_pods)
    try:
        for name in annotations:
            if meant := _meant_by(name):
                raise InvalidInput(f"{name[:317]!r} is unknown; did you mean {meant}?")
        return Options(
            strict=_switch(annotations, STRICT, rules.strict),
            partial=_switch(annotations, PARTIAL, rules.partial),
            bounds=_bounds(annotations[BOUNDS]) if BOUNDS in annotations else {},
            prefer=_preference(annotations[PREFER]) if PREFER in annotations else "",
            keep_room=_switch(annotations, KEEP_ROOM, False),
            preemptible=_switch(annotations, PREEMPTIBLE, False),
            preempts=_preempts(annotations.get(PREEMPTION_POLICY)),
            failback=_seconds(annotations[FAILBACK]) if FAILBACK in annotations else None,
            leaves_volumes=_switch(annotations, LEAVE_VOLUMES, False),
            unlisted_pods=unlisted_pods,
            keeps_empty_targets=rules.keep_empty_targets
            or annotations.get(BRIDGE_KEEPS_EMPTY_TARGETS) == "true",
        )
    except InvalidInput as error:
        raise InvalidInput(f"annotation {error}") from None


@lru_cache(maxsize=16)
def _defaults(rules: Rules, unlisted_pods: bool) -> Options:
    empty = rules.keep_empty_targets
    return Options(
        rules.strict, rules.partial, keeps_empty_targets=empty, unlisted_pods=unlisted_pods
    )


@lru_cache(maxsize=1024)
def _meant_by(name: str) -> str | None:
    """The known annotation nearest to `name`, if `name` is a failed attempt at one of ours."""
    if name in _KNOWN:
        return None
    text = name.lower()[:317]
    likeness, nearest = max((SequenceMatcher(None, text, known).ratio(), known) for known in _KNOWN)
    return nearest if likeness >= _NEAR_MISS or _OUR_PREFIX.match(text) else None


def _switch(annotations: Mapping[str, str], name: str, default: bool) -> bool:
    text = annotations.get(name)
    if text is None:
        return default
    if text not in ("true", "false"):
        raise InvalidInput(f'{name} must be "true" or "false", not {text[:60]!r}')
    return text == "true"


def _preempts(text: str | None) -> bool:
    if text not in (None, "Never", "PreemptLowerPriority"):
        ways = '"Never" or "PreemptLowerPriority"'
        raise InvalidInput(f"{PREEMPTION_POLICY} must be {ways}, not {str(text)[:60]!r}")
    return text != "Never"


def _seconds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,8}", text):
        raise InvalidInput(f'{FAILBACK} must be whole seconds, such as "300", not {text[:60]!r}')
    return int(text)


def _preference(text: str) -> str:
    if not re.fullmatch(rf"emptiest|{TIGHTEST}|{LOWEST}[\w./-]{{1,317}}", text):
        ways = f'"emptiest", "{TIGHTEST}" or "{LOWEST}LABEL"'
        raise InvalidInput(f"{PREFER} must be {ways}, not {text[:60]!r}")
    return "" if text == "emptiest" else text


def _bounds(text: str) -> dict[str, Bound]:
    try:
        entries = orjson.loads(text)
    except orjson.JSONDecodeError:
        entries = None
    if not isinstance(entries, dict):
        example = '{"a": {"min": 1, "max": 5}, "*": {"max": 20}}'
        raise InvalidInput(f"{BOUNDS} must be a JSON object like {example}")
    return {cluster: _bound(cluster, entry) for cluster, entry in entries.items()}


def _bound(cluster: str, entry: object) -> Bound:
    where = f"{BOUNDS}, entry {cluster[:253]!r}"
    try:
        bound = Bound.model_validate(entry)
    except ValueError:
        raise InvalidInput(
            f'{where}: takes only "min" and "max", as whole numbers from 0 to {MAX_COUNT}'
        ) from None
    if bound.min > bound.max:
        raise InvalidInput(f"{where}: min {bound.min} is above max {bound.max}")
    return bound
