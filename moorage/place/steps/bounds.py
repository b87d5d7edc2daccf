"""The least and the most replicas that each selected cluster may end up with."""

from dataclasses import dataclass, replace

from moorage.api.binding import Reason
from moorage.place.decision import Refusal
from moorage.place.inputs.options import BOUNDS, STRICT
from moorage.place.inputs.placement import BY_ROOM, Spread
from moorage.place.steps.ask import Ask
from moorage.place.steps.rank import Ranking

FAILED = "failed to assign replicas"


@dataclass(slots=True)
class Limits:
    """Never edited in place: `high` may be the ranking's own column."""

    low: dict[str, int]
    """Sparse."""
    high: dict[str, int]
    have: dict[str, int]
    """What the selected clusters have now. Sparse."""

    def kept(self) -> dict[str, int]:
        """What they have now, brought within the limits."""
        return self.low | {
            name: max(min(has, self.high[name]), self.low.get(name, 0))
            for name, has in self.have.items()
        }


def among(sparse: dict[str, int], names: list[str]) -> dict[str, int]:
    """The entries for these clusters, in the order that they had."""
    wanted = set(names) if sparse else ()
    return {name: value for name, value in sparse.items() if name in wanted}


def limits_of(ask: Ask, ranking: Ranking, selected: list[str]) -> Limits:
    """The limits that room, bounds and closed clusters set. A `low` may exceed its `high`."""
    have = among(ranking.have, selected)
    if ask.minds_room:
        high = ranking.total
    else:
        high = {name: ask.options.bound(name).max for name in selected}
        high |= {name: ranking.total[name] for name in ranking.closed}
    low = _minimums(ask, ranking, selected) if ask.options.bounds else {}
    if ranking.weight:
        unmatched = [name for name in selected if not ranking.weight[name]]
        high = high | {name: min(low.get(name, 0), high[name]) for name in unmatched}
    return Limits(low, high, have)


def _minimums(ask: Ask, ranking: Ranking, selected: list[str]) -> dict[str, int]:
    low = {name: ask.options.bound(name).min for name in selected}
    # A cluster that may get no more must not hold up the others with its minimum.
    low |= {name: min(low[name], ranking.total[name]) for name in ranking.closed if name in low}
    if sum(low.values()) > ask.count:
        raise Refusal(
            Reason.SCHEDULER_ERROR,
            f"{FAILED}: the minimums of {BOUNDS} add up to {sum(low.values())}, "
            f"but there are only {ask.count} replicas.",
        )
    return {name: least for name, least in low.items() if least}


def with_preferences(
    limits: Limits, ask: Ask, ranking: Ranking, selected: list[str], count: int
) -> Limits:
    """Narrow the limits by what should stay or go, as far as `count` replicas still fit them."""
    if not limits.have:
        return limits
    kept = limits.kept()
    surplus = sum(kept.values()) - count
    if surplus <= 0:
        limits = replace(limits, low=limits.low | _staying(ask, ranking, kept, surplus == 0))
    elif ask.options.strict and not ask.fresh:
        limits = _unready_first(limits, ask, selected, count)
    if ranking.situation.stuck and ask.strategy in BY_ROOM:
        limits = _without_stuck(limits, ranking, selected, count)
    return limits


def _staying(ask: Ask, ranking: Ranking, kept: dict[str, int], same_count: bool) -> dict[str, int]:
    """Replicas that stay put even where the strategy would deal everything out anew."""
    situation = ranking.situation
    settled = ask.options.strict and ask.steady and (same_count or situation.resized)
    if settled or ask.growing:
        return {name: has for name, has in kept.items() if name not in situation.stuck}
    return {name: has for name, has in kept.items() if name in ranking.held}


def _unready_first(limits: Limits, ask: Ask, selected: list[str], count: int) -> Limits:
    reported = {
        entry.cluster_name: entry.status.get("readyReplicas")
        for entry in ask.binding.status.aggregated_status
    }
    kept = limits.kept()
    ready = {
        name: max(min(has, _whole_number(reported.get(name))), limits.low.get(name, 0))
        for name, has in kept.items()
    }
    if ready == kept or not reported:
        return limits
    nothing = dict.fromkeys(selected, 0)
    if sum(ready.values()) <= count:
        return replace(limits, low=ready, high=nothing | kept)
    return replace(limits, high=nothing | ready)


def _whole_number(value: object) -> int:
    return value if isinstance(value, int) else 0


def _without_stuck(limits: Limits, ranking: Ranking, selected: list[str], count: int) -> Limits:
    high = dict(limits.high)
    spare = sum(high[name] for name in selected) - count
    for name, has in limits.have.items():
        if stuck := ranking.situation.stuck.get(name):
            running = max(has - stuck, limits.low.get(name, 0))
            moved = min(max(high[name] - running, 0), spare)
            high[name] -= moved
            spare -= moved
    return replace(limits, high=high)


def meets(spread: Spread, ranking: Ranking, names: list[str]) -> bool:
    """Whether replicas on these clusters alone satisfy each `minGroups`."""
    return len(names) >= spread.clusters.least and (
        spread.groups is None
        or len({ranking.screen.groups[name] for name in names}) >= spread.groups.least
    )


def with_min_groups(
    limits: Limits, spread: Spread, ranking: Ranking, preferred: list[str], count: int
) -> Limits:
    """Set a replica aside in enough of the `preferred` clusters to satisfy each `minGroups`."""
    seeded = list(limits.low)
    if spread.groups:
        group = ranking.screen.groups
        for name in preferred:
            covered = {group[other] for other in seeded}
            if len(covered) < spread.groups.least and group[name] not in covered:
                seeded.append(name)
    others = [name for name in preferred if name not in seeded]
    seeded += others[: max(spread.clusters.least - len(seeded), 0)]
    low = dict.fromkeys(seeded, 1) | limits.low
    if sum(low.values()) > count:
        bounds = f" and {BOUNDS}" if limits.low else ""
        raise Refusal(
            Reason.SCHEDULER_ERROR,
            f"{FAILED}: under {STRICT}{bounds}, spreadConstraint.MinGroups takes "
            f"{sum(low.values())} replicas, but there are only {count}.",
        )
    return replace(limits, low=low)
