"""Step 3, select: which of the ranked clusters take part, given the spread constraints."""

from collections.abc import Set
from dataclasses import replace

from moorage.api.binding import Reason
from moorage.place.decision import Refusal
from moorage.place.inputs.options import BOUNDS, STRICT
from moorage.place.inputs.placement import BY_ROOM, Span, Spread, Strategy
from moorage.place.steps.ask import Ask
from moorage.place.steps.combinations import Group, best_combination, by_score, shortest_prefix
from moorage.place.steps.rank import WEIGHT_SCORE, Ranking

_FAILED = "failed to select clusters"
_NO_ROOM = f"{_FAILED}: no cluster has room for the whole workload."
_TOO_FEW_WITH_ROOM = (
    f"{_FAILED}: too few of them can take a replica to meet spreadConstraint.MinGroups"
)


def select(ask: Ask, ranking: Ranking, *, in_part: bool) -> list[str]:
    """The selected clusters. With `in_part` they may lack room for the whole count."""
    spread, to_fill = ask.spread, ask.spread_to_fill
    if spread is None or to_fill is None:
        return _able_to_copy(ask, ranking) if ask.copies else ranking.names
    if spread.groups:  # With its filter turned off, some may be in no group.
        ranking = replace(ranking, names=[n for n in ranking.names if n in ranking.screen.groups])
    if problem := _too_few(ranking.names, ranking, spread):
        raise Refusal(Reason.SCHEDULER_ERROR, f"{_FAILED}: {problem}")
    if not (ask.count or ask.indivisible):
        return _spread_over(ranking.names, ask, ranking, spread, in_part)
    able = _able_to_copy(ask, ranking) if ask.copies else _able_to_share(ask, ranking)
    if ask.strategy in BY_ROOM:
        # Karmada's choice stands, unless it meets `minGroups` in name only.
        taken = _spread_over(ranking.names, ask, ranking, spread, in_part)
        usable = list(filter(set(able).__contains__, taken))
        is_short = not ask.whole and ranking.total_of(taken) < (1 if in_part else ask.need)
        if is_short or not _too_few(usable, ranking, to_fill):
            return usable if ask.whole else taken
    if _too_few(able, ranking, to_fill):
        raise Refusal(
            Reason.UNSCHEDULABLE,
            _NO_ROOM if spread.clusters.most == 1 else _TOO_FEW_WITH_ROOM,
            shortfall=ask.count if ask.copies else max(ask.count - sum(ranking.have.values()), 1),
        )
    return _spread_over(able, ask, ranking, to_fill, in_part)


def _spread_over(
    names: list[str], ask: Ask, ranking: Ranking, spread: Spread, in_part: bool
) -> list[str]:
    pinned = ranking.have.keys() if in_part and ask.steady else ranking.held
    if spread.groups:
        taken = _by_group(ask, ranking, names, spread.clusters, spread.groups, pinned)
        if ask.options.bounds and ranking.total_of(taken) < ask.need:
            # Nothing is swapped within a group, so a low `max` could shut out a cluster that fits.
            ranking = replace(ranking, ranked_by=ranking.total)
            names = ranking.order(names)
            return _by_group(ask, ranking, names, spread.clusters, spread.groups, pinned)
        return taken
    need = ask.need if ask.minds_room else 0
    taken = _by_cluster(ranking, names, spread.clusters, need, pinned)
    if ranking.total_of(taken) < need and not in_part:
        message = f"{_FAILED}: no enough resource when selecting {len(taken)} clusters"
        allowed = sorted(ask.options.bound(name).max for name in ranking.names)
        if not ask.whole and sum(allowed[-(spread.clusters.most or 0) :]) < need:
            raise Refusal(Reason.SCHEDULER_ERROR, f"{message}. {BOUNDS} allows too few replicas.")
        shortfall = max(need - sum(ranking.have.values()), 1)
        is_one = spread.clusters.most == 1
        raise Refusal(Reason.UNSCHEDULABLE, _NO_ROOM if is_one else message, shortfall)
    return taken


def _too_few(names: list[str], ranking: Ranking, spread: Spread) -> str | None:
    """Why these clusters cannot meet `minGroups`, in Karmada's words."""
    if spread.groups is None:
        if len(names) < spread.clusters.least:
            return "the number of feasible clusters is less than spreadConstraint.MinGroups"
        return None
    sizes = sorted(map(len, _grouped(names, ranking).values()), reverse=True)
    if len(sizes) < spread.groups.least:
        return f"the number of feasible {spread.group_word} is less than spreadConstraint.MinGroups"
    if sum(sizes[: spread.groups.most]) < spread.clusters.least:
        return "the number of clusters is less than the cluster spreadConstraint.MinGroups"
    return None


def _able_to_share(ask: Ask, ranking: Ranking) -> list[str]:
    total, weight = ranking.total, ranking.weight
    return [n for n in ranking.names if total[n] and (weight.get(n, 1) or ask.options.bound(n).min)]


def _able_to_copy(ask: Ask, ranking: Ranking) -> list[str]:
    if not (ask.count or ask.indivisible):
        return ranking.names
    strict, tiers = ask.minds_room, ranking.screen.tiers
    fitting = [
        name
        for name in ranking.names
        if ranking.total[name] >= max(ask.count, 1) or not (strict or name in ranking.closed)
    ]
    if not (fitting or (ask.indivisible and ranking.held)):
        rule = f", as {STRICT} requires" if ask.options.strict and not ask.indivisible else ""
        raise Refusal(
            Reason.UNSCHEDULABLE,
            f"{_FAILED}: no cluster has room for the whole workload{rule}.",
            shortfall=ask.count - max(ranking.have.values(), default=0),
        )
    if strict and tiers and fitting and not ask.spread:
        fitting = [name for name in fitting if tiers[name] == tiers[fitting[0]]]
    able = {*fitting, *ranking.held}
    return [name for name in ranking.names if name in able]


def _by_cluster(
    ranking: Ranking, names: list[str], span: Span, need: int, pinned: Set[str]
) -> list[str]:
    """Take the best; while they are short, swap the last ones for clusters with more."""
    taken = names[: span.most]
    others = names[len(taken) :]
    total = ranking.total
    short = need - ranking.total_of(taken)
    for place in reversed(range(len(taken))):
        if short <= 0 or not others:
            break
        name, largest = taken[place], max(others, key=total.__getitem__)
        if total[largest] > total[name] and name not in pinned:
            others[others.index(largest)], taken[place] = name, largest
            short -= total[largest] - total[name]
    return taken


def _by_group(
    ask: Ask, ranking: Ranking, names: list[str], clusters: Span, span: Span, pinned: Set[str]
) -> list[str]:
    members = _grouped(names, ranking)
    scores = {name: _score(ask, ranking, group, clusters, span) for name, group in members.items()}
    if ranking.preferred:  # Among groups that are as good, that of the better first cluster wins.
        scale = len(members) ** 2
        scores = {n: scores[n] * scale + place for place, n in enumerate(reversed(members))}
    # A group with a pinned cluster outscores all the others together.
    kept = {ranking.screen.groups[name] for name in names if name in pinned}
    bonus = sum(scores.values()) + 1
    groups = [Group(name, members[name], scores[name] + bonus * (name in kept)) for name in members]

    chosen = best_combination(groups, span.least, span.most or len(groups), clusters.least)
    chosen = shortest_prefix(chosen, max(span.least, len(kept)), clusters.least)
    taken = _clusters_of(chosen, ranking, clusters)
    if span.most is not None:
        return taken
    for group in by_score([group for group in groups if group not in chosen]):
        enough = ranking.total_of(taken) >= ask.need and group.name not in kept
        if enough or len(chosen) >= (clusters.most or len(groups)):
            break
        chosen.append(group)
        taken = _clusters_of(chosen, ranking, clusters)
    return taken


def _grouped(names: list[str], ranking: Ranking) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for name in names:
        members.setdefault(ranking.screen.groups[name], []).append(name)
    return members


def _score(ask: Ask, ranking: Ranking, names: list[str], clusters: Span, span: Span) -> int:
    """Room counts first, and the mean score of the clusters that supply it breaks ties."""
    replicas = ask.binding.spec.replicas
    if ask.strategy is Strategy.DUPLICATED:
        counted = [name for name in names if ranking.total[name] >= replicas]
        points = len(counted)
    else:
        share = -(-replicas // span.least)
        counted = names[: max(clusters.least, span.least)]
        found = ranking.total_of(counted)
        for name in names[len(counted) :]:
            if found >= share:
                break
            counted.append(name)
            found += ranking.total[name]
        points = min(found, share)
    mean = sum(ranking.score.get(name, 0) for name in counted) // max(len(counted), 1)
    # A point is worth more than any cluster's score: 1000, unless static weights are scored.
    return points * WEIGHT_SCORE * (1 + max(ranking.weight.values(), default=0)) + mean


def _clusters_of(groups: list[Group], ranking: Ranking, span: Span) -> list[str]:
    """Each group's first cluster, then the best of their others."""
    firsts = [group.clusters[0] for group in groups]
    others = ranking.order([name for group in groups for name in group.clusters[1:]])
    return firsts + (others if span.most is None else others[: max(span.most - len(firsts), 0)])
