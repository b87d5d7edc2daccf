"""One binding's decision: filter, rank, select and divide, under each affinity term in turn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from moorage.api.binding import Binding, Reason
from moorage.place.decision import Decision, Refusal, Situation
from moorage.place.inputs.fleet import Fleet, Screens
from moorage.place.inputs.options import BOUNDS, Options
from moorage.place.inputs.placement import BY_ROOM, strategy_of
from moorage.place.inputs.screen import Rejection, Screen
from moorage.place.steps import filters
from moorage.place.steps.ask import Ask, ask_of
from moorage.place.steps.divide import NOT_ENOUGH, divide
from moorage.place.steps.due import (
    follows_fleet,
    has_failed,
    is_filtered_out,
    is_fresh,
    why_outdated,
)
from moorage.place.steps.rank import Ranking, rank
from moorage.place.steps.select import select
from moorage.place.steps.shortcut import shortcut
from moorage.place.steps.staying import scaled_down

SCHEDULED_MESSAGE = "Binding has been scheduled successfully."
_MOST_LISTED = 10


def candidates(binding: Binding, fleet: Fleet, every_term: bool = False) -> Sequence[str]:
    """Every cluster whose room could matter to the decision, by name."""
    screens = fleet.screens(binding) if every_term else terms(binding, fleet)
    admitted = [filters.admitted(binding, screen) for screen in screens.values()]
    return admitted[0] if len(admitted) == 1 else sorted(set().union(*admitted))


def terms(binding: Binding, fleet: Fleet) -> Screens:
    """The affinity terms that a decision tries, in order. `None` names the only one."""
    if binding.spec.placement is None:
        return {}
    screens = fleet.screens(binding)
    observed = binding.status.scheduler_observing_affinity_name
    if observed not in screens or is_fresh(binding):
        return screens
    return dict(list(screens.items())[list(screens).index(observed) :])


def rejections(
    binding: Binding, fleet: Fleet, situation: Situation, term: str | None = None
) -> dict[str, Rejection]:
    """Why each cluster is filtered out under the named term, or else under the first one tried."""
    if binding.spec.placement is None:
        return {}
    screens = fleet.screens(binding)
    screen = screens.get(term) or next(iter(terms(binding, fleet).values()))
    return filters.rejected(binding, screen, situation)


def decide(binding: Binding, fleet: Fleet, situation: Situation, options: Options) -> Decision:
    if _is_settled(binding, fleet, situation, options):
        return Decision(Reason.SUCCESS, SCHEDULED_MESSAGE, binding.targets)
    return decide_under(terms(binding, fleet), binding, situation, options)


def decide_under(
    screens: Screens, binding: Binding, situation: Situation, options: Options
) -> Decision:
    """With the first of these affinity terms that succeeds."""
    try:
        ask = ask_of(binding, options)
    except Refusal as refusal:
        return Decision(refusal.reason, refusal.message)

    rankings: dict[str | None, Ranking] = {}
    failures: list[Decision] = []
    for term, screen in screens.items():
        names = filters.eligible(binding, screen, situation)
        if targets := shortcut(ask, names, screen, situation):
            return _success(targets, term, respects_room=True)
        if situation.unchecked and ask.minds_room and (ask.indivisible or not ask.copies):
            with suppress(Refusal):
                checked = rank(ask, names, screen, situation, only_checked=True)
                return _place(ask, checked, term, in_part=False)
        ranking = rank(ask, names, screen, situation)
        try:
            return _place(ask, ranking, term, in_part=False)
        except Refusal as refusal:
            failures.append(_failure(ask, ranking, refusal))
        rankings[term] = ranking
        if set(_silent(failures[-1], situation)) & ranking.have.keys():
            break  # a later term would take replicas from a cluster only because it is silent
    in_part = _in_part(ask, rankings) if options.partial and not ask.copies else None
    return _reported(in_part, failures, situation)


def _is_settled(binding: Binding, fleet: Fleet, situation: Situation, options: Options) -> bool:
    """Whether its targets are right as they are, as when a change that failed is taken back."""
    return not (
        why_outdated(binding, fleet, options)
        or follows_fleet(binding)
        or (has_failed(binding) and is_filtered_out(binding, fleet))
        or situation.resized
        or (situation.stuck and strategy_of(binding.spec.placement) in BY_ROOM)
    )


def _place(ask: Ask, ranking: Ranking, term: str | None, in_part: bool) -> Decision:
    situation = ranking.situation
    if not ranking.names:
        raise Refusal(Reason.NO_CLUSTER_FIT, _no_cluster_fits(ask.binding, ranking))
    unheard = ranking.have.keys() - situation.rooms.keys() - ranking.screen.query.not_ready
    if situation.resized and unheard:
        message = "cannot tell whether the changed replicas fit where they are."
        raise Refusal(Reason.UNSCHEDULABLE, message, shortfall=ask.count)
    selected = select(ask, ranking, in_part=in_part)
    targets = divide(ask, ranking, selected, in_part=in_part)
    if ask.options.keeps_empty_targets:
        targets = dict.fromkeys(selected, 0) | targets
    return _success(targets, term, respects_room=ask.count > 0 and ask.minds_room)


def _success(targets: dict[str, int], term: str | None, respects_room: bool) -> Decision:
    in_order = dict(sorted(targets.items()))
    return Decision(Reason.SUCCESS, SCHEDULED_MESSAGE, in_order, term, respects_room)


def _no_cluster_fits(binding: Binding, ranking: Ranking) -> str:
    rejected = filters.rejected(binding, ranking.screen, ranking.situation)
    counts = Counter(rejection.reason for rejection in rejected.values())
    reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
    return f"0/{len(rejected)} clusters are available: {reasons or 'there is no cluster'}."


def _failure(ask: Ask, ranking: Ranking, refusal: Refusal) -> Decision:
    if refusal.reason is Reason.NO_CLUSTER_FIT:
        return Decision(refusal.reason, refusal.message, _what_stays(ask.binding, ranking.screen))
    screen, situation, message = ranking.screen, ranking.situation, refusal.message
    closed = {
        "Cordoned": screen.query.cordoned & screen.only_if_current,
        "Not ready": screen.query.not_ready & ranking.closed,
        "Its pods could not start a short while ago in": situation.avoided & ranking.closed,
    }
    for why, clusters in closed.items() if refusal.reason is Reason.UNSCHEDULABLE else ():
        message = _also(message, f"{why}: {_listed(sorted(clusters))}.") if clusters else message
    if not refusal.shortfall:
        return Decision(refusal.reason, message)
    names = set(ranking.names).difference(*closed.values(), screen.query.cordoned)
    if not situation.resized:
        names -= screen.tainted & ranking.closed
    if ranking.weight and not ask.whole and not ranking.screen.tiers:
        names = {name for name in names if ranking.weight[name] or ask.options.bound(name).min}
    if capped := _capped(ask, ranking):
        message = _also(message, f"{BOUNDS} allows no more in {_listed(capped)}.")
    wanted = tuple(sorted(names.difference(capped)))
    return Decision(refusal.reason, message, shortfall=refusal.shortfall, wanted=wanted)


def _what_stays(binding: Binding, screen: Screen) -> dict[str, int] | None:
    """What runs goes on running where it is, unless that cluster has thrown it out or is going."""
    evicted, clusters = filters.evicted_from(binding), screen.clusters
    kept = {
        name: has
        for name, has in binding.targets.items()
        if name in clusters
        and name not in evicted
        and not clusters[name].metadata.deletion_timestamp
    }
    kept = scaled_down(binding, kept, screen.query.not_ready)
    return None if kept and kept == binding.targets else kept


def _capped(ask: Ask, ranking: Ranking) -> list[str]:
    """The clusters where a bound runs out before room does."""
    if ask.copies or not ask.options.bounds:
        return []
    ignores_room = not ask.minds_room and not ranking.screen.tiers
    return sorted(
        name
        for name in ranking.names
        if (most := ask.options.bound(name).max) <= ranking.total[name]
        or (ignores_room and most < ask.count and name not in ranking.closed)
    )


def _in_part(ask: Ask, rankings: Mapping[str | None, Ranking]) -> Decision | None:
    """What fits under the first term that has room for anything."""
    nothing = None
    for term, ranking in rankings.items():
        try:
            decision = _place(ask, ranking, term, in_part=True)
        except Refusal:
            continue
        placed = sum((decision.targets or {}).values())
        if placed == ask.count:
            return decision
        failure = _failure(ask, ranking, _still_short(ask, ranking, placed))
        if placed:
            return replace(
                failure,
                targets=decision.targets,
                affinity_name=term,
                respects_room=decision.respects_room,
            )
        nothing = nothing or failure
    return nothing


def _still_short(ask: Ask, ranking: Ranking, placed: int) -> Refusal:
    short = ask.count - placed
    message = f"{NOT_ENOUGH} Placed {placed} of {ask.count} replicas, {short} short."
    open_names = set(ranking.names) - ranking.closed if ask.minds_room else ()
    if any(ranking.total[name] < ask.options.bound(name).min for name in open_names):
        message = _also(message, f"A minimum in {BOUNDS} lacks room.")
    return Refusal(Reason.UNSCHEDULABLE, message, short)


def _reported(in_part: Decision | None, failures: list[Decision], situation: Situation) -> Decision:
    """The first failure, but with every cluster where room, or an answer, would have helped."""
    decision = in_part or failures[0]
    decision = replace(
        decision,
        shortfall=next((d.shortfall for d in (decision, *failures) if d.shortfall), 0),
        wanted=tuple(sorted({name for d in (decision, *failures) for name in d.wanted})),
    )
    if silent := _silent(decision, situation):
        return replace(
            decision,
            reason=Reason.SCHEDULER_ERROR,
            message=_also(decision.message, f"No answer from {_listed(silent)}."),
            targets=decision.targets or None,
            silent=True,
        )
    return decision


def _silent(failure: Decision, situation: Situation) -> list[str]:
    return [name for name in failure.wanted if name not in situation.rooms]


def _also(message: str, sentence: str) -> str:
    return f"{message.removesuffix('.')}. {sentence}"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
