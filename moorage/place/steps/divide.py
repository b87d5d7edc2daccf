"""Step 4, divide: how many replicas each selected cluster gets."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from moorage.api.binding import Reason
from moorage.place.decision import Refusal
from moorage.place.inputs.options import BOUNDS
from moorage.place.inputs.placement import BY_ROOM, Strategy
from moorage.place.steps.ask import Ask
from moorage.place.steps.bounds import (
    FAILED,
    Limits,
    among,
    covering,
    limits_of,
    meets,
    with_min_groups,
    with_preferences,
)
from moorage.place.steps.rank import Ranking, preferences
from moorage.place.steps.webster import apportion

Shares = dict[str, int]
Column = Mapping[str, int]

NOT_ENOUGH = f"{FAILED}: Clusters available replicas are not enough to schedule."


def divide(ask: Ask, ranking: Ranking, selected: list[str], *, in_part: bool) -> Shares:
    """Replicas by cluster, or 0 where it goes whole. With `in_part`, as many as fit."""
    if ask.indivisible:
        staying = [name for name in selected if name in ranking.held]
        return dict.fromkeys(covering(ask.spread, ranking, staying, selected), 0)
    if ask.whole:
        return dict.fromkeys(selected, 0)
    if not ask.count:
        return {}
    if ask.copies:
        return _copies(ask, ranking, selected)
    limits = limits_of(ask, ranking, selected)
    if in_part:
        limits, count = _what_fits(ask, ranking, selected, limits)
    else:
        _check_fit(ask, ranking, selected, limits)
        count = ask.count
    shares = _share_out(ask, ranking, selected, limits, count)
    if (spread := ask.spread_to_fill) and not meets(spread, ranking, list(shares)):
        preferred = sorted(selected, key=lambda name: -shares.get(name, 0))
        limits = with_min_groups(limits, ask, ranking, preferred, count)
        shares = _share_out(ask, ranking, selected, limits, count)
    return shares


def _copies(ask: Ask, ranking: Ranking, selected: list[str]) -> Shares:
    for name in selected if ask.options.bounds else ():
        if not ask.options.bound(name).min <= ask.count <= ask.options.bound(name).max:
            raise Refusal(
                Reason.SCHEDULER_ERROR,
                f"{FAILED}: Duplicated gives {name} all {ask.count} replicas, "
                f"which {BOUNDS} does not allow.",
            )
    limits = replace(limits_of(ask, ranking, selected), low={})
    if ask.minds_room or not ranking.screen.tiers:
        return _duplicated(ask, ranking, selected, limits, ask.count)
    _check_fit(ask, ranking, selected, limits)
    return _share_out(ask, ranking, selected, limits, ask.count)


def _capacity(ranking: Ranking, tier: list[str], limits: Limits) -> int:
    most = sum(map(limits.high.__getitem__, tier))
    if not ranking.screen.tiers:
        return most
    # A tier overflows when it is full, even under a strategy that ignores room.
    return min(most, sum(max(ranking.total[name], limits.low.get(name, 0)) for name in tier))


def _tiers(ranking: Ranking, selected: list[str]) -> list[list[str]]:
    tier_of = ranking.screen.tiers
    if not tier_of:
        return [selected]
    numbers = sorted({tier_of[name] for name in selected})
    return [[name for name in selected if tier_of[name] == number] for number in numbers]


def _check_fit(ask: Ask, ranking: Ranking, selected: list[str], limits: Limits) -> None:
    had = sum(limits.have.values())
    capacity = sum(_capacity(ranking, tier, limits) for tier in _tiers(ranking, selected))
    if capacity < ask.count:
        if ask.options.bounds:
            _check_maximums(ask, ranking, selected, limits)
        raise Refusal(
            Reason.UNSCHEDULABLE,
            _not_enough(ask, ranking, capacity, had),
            shortfall=max(ask.count - had, ask.count - capacity),
        )
    for name, least in limits.low.items():
        if least > limits.high[name]:
            raise Refusal(
                Reason.UNSCHEDULABLE,
                f"{FAILED}: {name} lacks room for its minimum of {least} in {BOUNDS}.",
                shortfall=max(ask.count - had, least - limits.have.get(name, 0)),
            )


def _check_maximums(ask: Ask, ranking: Ranking, selected: list[str], limits: Limits) -> None:
    """Refuse a count that no amount of room would make fit."""
    allowed = sum(
        ask.options.bound(name).max if ranking.weight.get(name, 1) else limits.low.get(name, 0)
        for name in selected
    )
    if allowed < ask.count:
        raise Refusal(
            Reason.SCHEDULER_ERROR,
            f"{FAILED}: {BOUNDS} allows at most {allowed} of the {ask.count} replicas.",
        )


def _not_enough(ask: Ask, ranking: Ranking, capacity: int, had: int) -> str:
    if ranking.screen.tiers or ask.strategy not in BY_ROOM:
        return NOT_ENOUGH
    if ask.fresh:
        step, available = "do fresh scale", capacity
    elif had > ask.count:
        step, available = "scale down", capacity
    else:
        step, available = "scale up", max(capacity - had, 0)
    return (
        f"{FAILED}: failed to {step}: "
        f"Clusters available replicas {available} are not enough to schedule."
    )


def _what_fits(
    ask: Ask, ranking: Ranking, selected: list[str], limits: Limits
) -> tuple[Limits, int]:
    """The count to place now. Replicas that a minimum still waits for are held back for it."""
    if ranking.screen.tiers and not ask.minds_room:
        # Replicas beyond a cluster's room would count as room of its tier on the next retry.
        high = {
            n: min(limits.high[n], max(ranking.total[n], limits.low.get(n, 0))) for n in selected
        }
        limits = replace(limits, high=high)
    low = {name: min(least, limits.high[name]) for name, least in limits.low.items()}
    held_back = sum(limits.low.values()) - sum(low.values())
    limits = replace(limits, low={name: least for name, least in low.items() if least})
    kept = sum(limits.kept().values())
    if held_back and kept >= ask.count:
        raise Refusal(Reason.UNSCHEDULABLE, NOT_ENOUGH)
    capacity = sum(_capacity(ranking, tier, limits) for tier in _tiers(ranking, selected))
    return limits, min(capacity, max(ask.count - held_back, min(kept, ask.count)))


def _share_out(
    ask: Ask, ranking: Ranking, selected: list[str], limits: Limits, count: int
) -> Shares:
    """Fill each overflow tier in turn. Without overflow there is one tier."""
    limits = with_preferences(limits, ask, ranking, selected, count)
    strategy = STRATEGIES[ask.strategy]
    shares: Shares = {}
    left = count - sum(limits.low.values())
    for tier in _tiers(ranking, selected):
        within = Limits(among(limits.low, tier), limits.high, among(limits.have, tier))
        least = sum(within.low.values())
        extra = min(left, _capacity(ranking, tier, limits) - least)
        left -= extra
        if least + extra:
            shares |= strategy(ask, ranking, tier, within, least + extra)
    return {name: share for name, share in shares.items() if share}


def _duplicated(ask: Ask, ranking: Ranking, names: list[str], limits: Limits, count: int) -> Shares:
    return {name: min(count, limits.high[name]) for name in names}


def _static(ask: Ask, ranking: Ranking, names: list[str], limits: Limits, count: int) -> Shares:
    return apportion(count, names, ranking.weight, limits.low, limits.high, ask.uid)


def _by_room(ask: Ask, ranking: Ranking, names: list[str], limits: Limits, count: int) -> Shares:
    """Dynamic weight and Aggregated: change only the difference, unless the decision is fresh."""
    if ask.fresh:
        total = ranking.room | {name: ranking.room[name] + n for name, n in limits.have.items()}
        return _deal(ask, ranking, count, names, total, limits.low, limits.high, first={})
    kept = limits.kept()
    if sum(kept.values()) > count:
        previous = list(limits.have | kept)
        return _deal(ask, ranking, count, previous, kept, limits.low, kept, first={})
    have = {name: min(has, limits.high[name]) for name, has in limits.have.items()}
    start = {name: least - have.get(name, 0) for name, least in kept.items()}
    free = limits.high | {name: limits.high[name] - has for name, has in have.items()}
    added = _deal(
        ask, ranking, count - sum(have.values()), names, ranking.room, start, free, first=have
    )
    return added | {name: has + added.get(name, 0) for name, has in have.items()}


def _deal(
    ask: Ask,
    ranking: Ranking,
    count: int,
    names: list[str],
    weight: Column,
    start: Column,
    cap: Column,
    first: Column,
) -> Shares:
    """Apportion among `names`; under Aggregated, among as few of them as cover the count."""
    if ask.strategy is Strategy.AGGREGATED:
        order = sorted(names, key=weight.__getitem__, reverse=True)
        short = count - sum(start.values())
        if ask.options.prefer:
            takes = {name: cap[name] - start.get(name, 0) for name in names}
            liked = preferences(ask, ranking.screen, takes, short)
            order.sort(key=lambda name: (name not in liked, liked.get(name, 0)))
        if first:
            order.sort(key=lambda name: name not in first)
        fewest = {}
        for name in order:
            if short <= 0:
                break
            fewest[name] = cap[name]
            short -= cap[name] - start.get(name, 0)
        cap = {**start, **fewest}
        names = list(cap)
    return apportion(count, names, weight, start, cap, ask.uid)


STRATEGIES: Mapping[Strategy, Callable[[Ask, Ranking, list[str], Limits, int], Shares]] = {
    Strategy.DUPLICATED: _duplicated,
    Strategy.STATIC: _static,
    Strategy.DYNAMIC: _by_room,
    Strategy.AGGREGATED: _by_room,
}
