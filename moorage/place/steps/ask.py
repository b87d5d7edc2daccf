"""What one binding asks for, read once for all the steps of a decision."""

from dataclasses import dataclass

from moorage.api.binding import Binding
from moorage.place.inputs.demand import is_divided, is_non_workload, is_set
from moorage.place.inputs.options import Options
from moorage.place.inputs.placement import (
    BY_ROOM,
    Spread,
    Strategy,
    checked,
    spread_of,
    strategy_of,
)
from moorage.place.steps.due import has_failed, is_fresh, placement_changed


@dataclass(slots=True)
class Ask:
    binding: Binding
    options: Options
    strategy: Strategy
    spread: Spread | None
    """The spread constraints, unless the strategy ignores them."""
    whole: bool
    """It goes whole to each selected cluster, and has no replicas to divide."""
    indivisible: bool
    """It is whole though its policy is Divided, so it goes to as few clusters as spread allows."""
    count: int
    """Its replicas; 1 for a multi-component workload; 0 if it runs no pods."""
    need: int
    """The `total` that spread must find among the clusters that it selects."""
    fresh: bool
    steady: bool
    """It is not fresh, and its placement is the one that its targets came from."""
    uid: str
    """What breaks ties, so that small workloads do not all go to the first cluster."""

    @property
    def copies(self) -> bool:
        """Whether every target gets all of it."""
        return self.whole or self.strategy is Strategy.DUPLICATED

    @property
    def minds_room(self) -> bool:
        """Whether no cluster may get more than it has room for."""
        return self.options.moving or minds_room(self.binding, self.options)

    @property
    def spread_to_fill(self) -> Spread | None:
        """The spread whose `minGroups` must each get a replica, and not only be selected."""
        if self.spread is None or self.copies:
            return self.spread
        return self.spread if self.options.strict else self.spread.for_replicas(self.count)

    @property
    def growing(self) -> bool:
        """Whether it is placed in part, and waits for the rest."""
        return self.options.partial and self.steady and has_failed(self.binding)


def runs_pods(binding: Binding, options: Options) -> bool:
    return options.unlisted_pods or not is_non_workload(binding)


def is_indivisible(binding: Binding, options: Options) -> bool:
    """A CronJob takes no room, but each copy of it would run the same work."""
    if is_divided(binding) or strategy_of(binding.spec.placement) is Strategy.DUPLICATED:
        return False
    return runs_pods(binding, options) or binding.spec.resource.kind == "CronJob"


def minds_room(binding: Binding, options: Options) -> bool:
    """Whether a workload goes only where it fits."""
    return options.strict or strategy_of(binding.spec.placement) in BY_ROOM


def ask_of(binding: Binding, options: Options) -> Ask:
    placement = checked(binding.spec.placement)
    strategy = strategy_of(placement)
    whole = not is_divided(binding)
    indivisible = is_indivisible(binding, options)
    takes_room = not is_non_workload(binding) or (
        options.unlisted_pods and (options.strict or options.moving or indivisible)
    )
    count = int(takes_room) if whole else binding.spec.replicas
    ignores_spread = strategy is Strategy.STATIC and not (options.strict or indivisible)
    need = 1 if whole and is_set(binding) else binding.spec.replicas
    fresh = is_fresh(binding)
    return Ask(
        binding=binding,
        options=options,
        strategy=strategy,
        spread=None if ignores_spread else spread_of(placement),
        whole=whole,
        indivisible=indivisible,
        count=count,
        need=0 if strategy is Strategy.DUPLICATED else need,
        fresh=fresh,
        steady=not fresh and not placement_changed(binding),
        uid=binding.spec.resource.uid or binding.key,
    )
