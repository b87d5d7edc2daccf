"""The least and the most replicas that each selected cluster may end up with."""

from collections.abc import Set
from dataclasses import dataclass, replace

from moorage.api.binding import Binding, Reason
from moorage.api.kinds.readiness import ready_replicas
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
    if limits.have:
        kept = limits.kept()
        surplus = sum(kept.values()) - count
        if surplus <= 0:
            limits = replace(limits, low=limits.low | _staying(ask, ranking, kept, surplus == 0))
        else:
            not_ready = ranking.screen.query.not_ready
            limits = unready_first(limits, ask.binding, not_ready, selected, count, ask.fresh)
        if ranking.situation.stuck and ask.strategy in BY_ROOM:
            limits = _without_stuck(limits, ranking, selected, count)
    if ranking.situation.unchecked and ask.minds_room:
        limits = _checked_first(limits, ranking.situation.unchecked, selected, count)
    return limits


def _staying(ask: Ask, ranking: Ranking, kept: dict[str, int], same_count: bool) -> dict[str, int]:
    """Replicas that stay put even where the strategy would deal everything out anew."""
    situation = ranking.situation
    settled = ask.steady and (situation.resized or (same_count and ask.options.strict))
    if settled or ask.growing:
        return {name: has for name, has in kept.items() if name not in situation.stuck}
    return {name: has for name, has in kept.items() if name in ranking.held}


def unready_first(
    limits: Limits,
    binding: Binding,
    not_ready: Set[str],
    selected: list[str],
    count: int,
    fresh: bool = False,
) -> Limits:
    """A scale-down takes from clusters that are not ready, and then replicas that are not."""
    kept, low = limits.kept(), limits.low
    live = {name: low.get(name, 0) if name in not_ready else has for name, has in kept.items()}
    reported = {r.cluster_name: ready_replicas(r) for r in binding.status.aggregated_status}
    ready = live
    if reported and not fresh:
        ready = {n: max(min(has, reported.get(n, 0)), low.get(n, 0)) for n, has in live.items()}
    if ready == kept:
        return limits
    nothing = dict.fromkeys(selected, 0)
    if sum(live.values()) <= count:
        return replace(limits, low=live, high=nothing | kept)
    if fresh:
        return replace(limits, high=limits.high | among(live, list(not_ready)))
    if sum(ready.values()) <= count:
        return replace(limits, low=ready, high=nothing | live)
    return replace(limits, high=nothing | ready)


def _checked_first(limits: Limits, unchecked: Set[str], selected: list[str], count: int) -> Limits:
    """Members that cannot check the pod get only what the others cannot take."""
    kept = limits.kept()
    checked = {name: limits.high[name] for name in selected if name not in unchecked}
    others = {name: kept.get(name, 0) for name in selected if name in unchecked}
    if sum(checked.values()) + sum(others.values()) >= count:
        return replace(limits, high=limits.high | others)
    return replace(limits, low=limits.low | {name: n for name, n in checked.items() if n})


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


def covering(
    spread: Spread | None, ranking: Ranking, taken: list[str], preferred: list[str]
) -> list[str]:
    """`taken`, and as few of the `preferred` clusters as satisfy each `minGroups`."""
    taken, least = list(taken), spread.clusters.least if spread else 1
    if spread and spread.groups:
        group = ranking.screen.groups
        for name in preferred:
            covered = {group[other] for other in taken}
            if len(covered) < spread.groups.least and group[name] not in covered:
                taken.append(name)
    others = [name for name in preferred if name not in taken]
    return taken + others[: max(least - len(taken), 0)]


def with_min_groups(
    limits: Limits, ask: Ask, ranking: Ranking, preferred: list[str], count: int
) -> Limits:
    """Set a replica aside in enough of the `preferred` clusters, as far as there are replicas."""
    able = [n for n in preferred if limits.high[n] and n not in ranking.screen.query.not_ready]
    seeded = covering(ask.spread, ranking, list(limits.low), able)[len(limits.low) :]
    spare = count - sum(limits.low.values())
    if len(seeded) > spare and ask.options.strict:
        bounds = f" and {BOUNDS}" if limits.low else ""
        raise Refusal(
            Reason.SCHEDULER_ERROR,
            f"{FAILED}: under {STRICT}{bounds}, spreadConstraint.MinGroups takes "
            f"{count - spare + len(seeded)} replicas, but there are only {count}.",
        )
    return replace(limits, low=dict.fromkeys(seeded[:spare], 1) | limits.low)
