"""When a binding is decided, and when it is left as it is."""

from collections.abc import Mapping
from typing import Any

from moorage.api.base import Json, to_seconds
from moorage.api.binding import (
    APPLIED_PLACEMENT,
    BRIDGED_AS,
    DEFAULT_SCHEDULER,
    PREEMPTED,
    Binding,
    Reason,
)
from moorage.api.policies.placement import Placement
from moorage.place.decision import Rules
from moorage.place.inputs.demand import is_divided, is_multi_component, is_non_workload
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import Options
from moorage.place.inputs.placement import Strategy, strategy_of, term_named
from moorage.place.steps.filters import admitted, evicted_from

FLEET_CHANGED = "the fleet changed"
_RETRIES: Mapping[str, str] = {
    Reason.UNSCHEDULABLE: "room was freed",
    Reason.QUOTA_EXCEEDED: "its budget has more left",
}


def is_left_alone(binding: Binding, rules: Rules) -> bool:
    """Whether it is being deleted, or is finished, suspended, attached or another scheduler's."""
    spec = binding.spec
    name = spec.scheduler_name or DEFAULT_SCHEDULER
    bridged_as = binding.metadata.annotations.get(BRIDGED_AS)
    return (
        binding.metadata.deletion_timestamp is not None
        or binding.is_attached
        or binding.is_finished
        or (spec.suspension is not None and spec.suspension.scheduling)
        or not (name in rules.scheduler_names or name == bridged_as)
    )


def follows_fleet(binding: Binding) -> bool:
    """Whether it is decided again whenever a cluster joins or changes."""
    return is_non_workload(binding) or strategy_of(binding.spec.placement) is Strategy.DUPLICATED


def why_due(
    binding: Binding,
    fleet: Fleet,
    *,
    fleet_changed: bool,
    new_event: bool = True,
    options: Options | None = None,
) -> str:
    """Why to decide it now, or "". Given `options`, targets outside their bounds count too."""
    if (last := binding.scheduled) and last.reason != Reason.SUCCESS:
        if any(condition.type == PREEMPTED for condition in binding.status.conditions):
            return "it was preempted"
        if new_event:
            return "an event"
        return FLEET_CHANGED if fleet_changed else _RETRIES.get(last.reason, "tried again")
    if outdated := why_outdated(binding, fleet, options):
        return outdated
    if follows_fleet(binding) and (fleet_changed or _may_spread_further(binding, fleet)):
        return FLEET_CHANGED
    return ""


def has_failed(binding: Binding) -> bool:
    condition = binding.scheduled
    return condition is not None and condition.reason != Reason.SUCCESS


def why_outdated(binding: Binding, fleet: Fleet, options: Options | None) -> str:
    """Why its targets no longer answer what it asks for, or ""."""
    if placement_changed(binding):
        return "its placement changed" if binding.scheduled else "it is new"
    if is_fresh(binding):
        return "a reschedule was asked for"
    if lost := _lost_target(binding, fleet):
        return f"it has to leave {lost}"
    if _size_changed(binding):
        return "its replicas changed"
    if options is not None and _breaks_bounds(binding, fleet, options):
        return "its bounds changed"
    return ""


def loses_to_the_fleet(
    binding: Binding, fleet: Fleet, options: Options, targets: Mapping[str, int]
) -> bool:
    """Whether going to these targets takes away replicas that its owner did not ask to move."""
    lost = {name for name, has in binding.targets.items() if targets.get(name, -1) < has}
    lost -= evicted_from(binding)
    if not lost or placement_changed(binding) or is_fresh(binding):
        return False
    if _size_changed(binding) or _breaks_bounds(binding, fleet, options):
        return not lost.issubset(_admitted_now(binding, fleet))
    return True


def is_filtered_out(binding: Binding, fleet: Fleet) -> bool:
    """Whether its placement no longer admits one of its targets."""
    return not binding.targets.keys() <= set(_admitted_now(binding, fleet))


def is_fresh(binding: Binding) -> bool:
    """Whether a reschedule was asked for since it was last placed."""
    asked, placed = binding.spec.reschedule_triggered_at, binding.status.last_scheduled_time
    return asked is not None and placed is not None and to_seconds(asked) > to_seconds(placed)


def placement_changed(binding: Binding) -> bool:
    """Whether the placement differs from the one last applied, in a way that counts."""
    placement = binding.spec.placement
    text = binding.metadata.annotations.get(APPLIED_PLACEMENT)
    if placement is None or not text:
        return True
    if text == placement.text:
        return False
    try:
        applied = Placement.model_validate_json(text)
    except ValueError:
        return False  # as in Karmada: a damaged annotation moves nothing
    old, new = _essence(applied), _essence(placement)
    old_terms, new_terms = old.pop("clusterAffinities", None), new.pop("clusterAffinities", None)
    if old != new or old_terms == new_terms:
        return old != new
    observed = binding.status.scheduler_observing_affinity_name
    was, now = term_named(applied, observed), term_named(placement, observed)
    return was is None or now is None or _essence(was) != _essence(now)


def _essence(model: Any) -> Json:
    """A placement or a term without its empty fields, which mean the same as absent ones."""
    essence: Json = _pruned(model.model_dump(exclude_defaults=True, exclude={"workload_affinity"}))
    if scheduling := getattr(model, "replica_scheduling", None):
        # An empty `replicaScheduling` is Divided, whereas an absent one is Duplicated.
        kind = scheduling.replica_scheduling_type or "Divided"
        essence.setdefault("replicaScheduling", {})["replicaSchedulingType"] = kind
    return essence


def _pruned(value: Any) -> Any:
    if isinstance(value, list):
        return [_pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {k: v if k == "matchLabels" else _pruned(v) for k, v in value.items()}
    return {key: item for key, item in fields.items() if item}


def _size_changed(binding: Binding) -> bool:
    spec = binding.spec
    if not is_divided(binding):
        return not spec.clusters or any(component_changes(binding))
    if spec.clusters and strategy_of(spec.placement) is Strategy.DUPLICATED:
        return any(target.replicas != spec.replicas for target in spec.clusters)
    return sum(target.replicas for target in spec.clusters) != spec.replicas


def component_changes(binding: Binding) -> list[int]:
    """By how many replicas each component differs from what its target lists."""
    if not is_multi_component(binding):
        return []
    wanted = {component.name: component.replicas for component in binding.spec.components}
    changes = []
    for target in binding.spec.clusters:
        if placed := {component.name: component.replicas for component in target.components}:
            changes += [wanted.get(name, 0) - placed.get(name, 0) for name in wanted | placed]
    return changes


def _lost_target(binding: Binding, fleet: Fleet) -> str | None:
    evicted = evicted_from(binding)
    for name in binding.targets:
        if name in evicted or fleet.is_leaving(name):
            return name
    return None


def _breaks_bounds(binding: Binding, fleet: Fleet, options: Options) -> bool:
    if not options.bounds or not is_divided(binding) or not binding.spec.replicas:
        return False
    counts = dict.fromkeys(_admitted_now(binding, fleet), 0) | binding.targets
    return any(not options.bound(n).min <= c <= options.bound(n).max for n, c in counts.items())


def _may_spread_further(binding: Binding, fleet: Fleet) -> bool:
    """Whether an edit, such as the start or the end of an eviction, may have left a gap."""
    edited = (binding.metadata.generation or 0) != binding.status.scheduler_observed_generation
    if not (edited or binding.spec.graceful_eviction_tasks):
        return False
    return not binding.targets.keys() >= set(_admitted_now(binding, fleet))


def _admitted_now(binding: Binding, fleet: Fleet) -> list[str]:
    """The clusters that its observed affinity term admits."""
    screens = fleet.screens(binding)
    observed = screens.get(binding.status.scheduler_observing_affinity_name)
    return admitted(binding, observed or next(iter(screens.values())))
