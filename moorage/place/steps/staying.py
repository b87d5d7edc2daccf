"""What is left of a binding's targets when nothing new is placed."""

from collections.abc import Mapping, Set

from moorage.api.binding import Binding
from moorage.place.inputs.demand import is_divided
from moorage.place.inputs.placement import Strategy, strategy_of
from moorage.place.steps.bounds import Limits, unready_first
from moorage.place.steps.webster import apportion


def scaled_down(
    binding: Binding, targets: Mapping[str, int], not_ready: Set[str]
) -> dict[str, int]:
    """These targets, with no more replicas than the binding asks for."""
    count, kept = binding.spec.replicas, dict(targets)
    if not is_divided(binding):
        return kept
    if strategy_of(binding.spec.placement) is Strategy.DUPLICATED:
        return {name: min(has, count) for name, has in kept.items() if count}
    if sum(kept.values()) <= count:
        return kept
    limits = unready_first(Limits({}, kept, kept), binding, not_ready, list(kept), count)
    uid = binding.spec.resource.uid or binding.key
    shares = apportion(count, kept, kept, limits.low, limits.high, uid)
    return {name: shares[name] for name in kept if shares.get(name)}
