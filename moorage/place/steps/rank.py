"""Step 2, rank: what each eligible cluster can take, and the order of preference."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass

from moorage.api.base import MAX_COUNT
from moorage.place.decision import Situation
from moorage.place.inputs.options import LOWEST, TIGHTEST
from moorage.place.inputs.placement import BY_ROOM, Strategy
from moorage.place.inputs.screen import Screen
from moorage.place.steps.ask import Ask
from moorage.place.steps.due import component_changes

CURRENT_SCORE = 100
WEIGHT_SCORE = 1000


@dataclass(slots=True)
class Ranking:
    """The eligible clusters, column by column: a fleet has too many for an object each."""

    names: list[str]
    """Best first."""
    have: dict[str, int]
    """Units that the binding can keep there, in the order of `spec.clusters`. Sparse."""
    room: dict[str, int]
    total: dict[str, int]
    """`room` plus `have`, up to the cluster's bound."""
    ranked_by: dict[str, int]
    """`total` with no regard to bounds, which limit a share and do not make a cluster worse."""
    score: dict[str, int]
    """Sparse."""
    weight: Mapping[str, int]
    """Static weights; empty under the other strategies."""
    closed: Set[str]
    """Clusters that get no more, whatever their room and the strategy."""
    held: Set[str]
    """Targets that keep what they have for as long as the binding wants that many."""
    screen: Screen
    situation: Situation
    preferred: Mapping[str, float]
    """Under `moorage/prefer`, the clusters that fit, each with a figure of which less is better."""

    def order(self, names: list[str]) -> list[str]:
        """By tier, then higher score, checked room, preference, larger total, and name."""
        ranked = sorted(names)
        ranked.sort(key=self.ranked_by.__getitem__, reverse=True)
        if self.preferred:
            ranked.sort(key=lambda name: (name not in self.preferred, self.preferred.get(name, 0)))
        if self.situation.unchecked:
            ranked.sort(key=self.situation.unchecked.__contains__)
        if self.score:
            ranked.sort(key=lambda name: -self.score.get(name, 0))
        if self.screen.tiers:
            ranked.sort(key=self.screen.tiers.__getitem__)
        return ranked

    def total_of(self, names: list[str]) -> int:
        return sum(map(self.total.__getitem__, names))


def rank(
    ask: Ask, names: list[str], screen: Screen, situation: Situation, only_checked: bool = False
) -> Ranking:
    """With `only_checked`, unchecked members keep what they have and get no more."""
    rooms = situation.rooms if ask.count else dict.fromkeys(names, MAX_COUNT)
    room = {name: rooms.get(name, 0) for name in names}
    current = {name: n for name, n in ask.binding.targets.items() if name in room}
    barred = room.keys() & _barred(ask, screen, situation)
    have = _keepable(ask, current, situation, barred)
    if situation.resized:
        room |= {name: max(room[name] - kept, 0) for name, kept in have.items()}

    stuck = situation.stuck.keys() & have.keys() if ask.strategy in BY_ROOM else set()
    # A copy goes to a cluster that is not ready all the same, but its last figures rank nothing.
    passed_over = screen.query.not_ready | (situation.unchecked if only_checked else set())
    room |= dict.fromkeys(barred | stuck | (room.keys() & passed_over), 0)
    total = unbounded = room | {name: room[name] + kept for name, kept in have.items()}
    if ask.options.bounds and not ask.copies:
        total = {name: min(most, ask.options.bound(name).max) for name, most in total.items()}

    weight = _static_weights(names, screen) if ask.strategy is Strategy.STATIC else {}
    scores_current = current and "ClusterLocality" not in ask.binding.disabled_plugins
    score = dict.fromkeys(current, CURRENT_SCORE) if scores_current else {}
    minds_silence = ask.minds_room or ask.spread is not None or bool(screen.tiers)
    held = {name for name in have if name in barred or (minds_silence and name not in rooms)}
    held -= stuck - screen.query.cordoned
    if ask.indivisible:
        held = set(have if ask.count else current)
    if weight and (ask.spread or ask.indivisible):
        weighs = weight | dict.fromkeys(held if ask.indivisible else (), max(weight.values()))
        score = {name: WEIGHT_SCORE * weighs[name] + score.get(name, 0) for name in names}

    share = (
        ask.count if ask.copies or not ask.spread else -(-ask.count // ask.spread.clusters.least)
    )
    liked, closed = preferences(ask, screen, total, share), barred | stuck
    ranking = Ranking(
        [], have, room, total, unbounded, score, weight, closed, held, screen, situation, liked
    )
    ranking.names = ranking.order(names)
    return ranking


def preferences(ask: Ask, screen: Screen, takes: Mapping[str, int], need: int) -> dict[str, float]:
    """Under `moorage/prefer`, each cluster that takes `need`, with its figure."""
    if not (prefer := ask.options.prefer):
        return {}
    fitting = {name: most for name, most in takes.items() if most >= need}
    if prefer == TIGHTEST:
        return dict(fitting)
    label = prefer.removeprefix(LOWEST)
    return {name: _number(screen.clusters[name].metadata.labels.get(label, "")) for name in fitting}


def _number(text: str) -> float:
    """A cluster that gives no number comes after all that do."""
    try:
        number = float(text)
    except ValueError:
        return math.inf
    return number if math.isfinite(number) else math.inf


def _keepable(
    ask: Ask, current: dict[str, int], situation: Situation, barred: Set[str]
) -> dict[str, int]:
    have = {} if not ask.count else dict.fromkeys(current, 1) if ask.whole else current
    rooms = situation.rooms
    if situation.resized:
        have = {name: min(kept, rooms.get(name, kept)) for name, kept in have.items()}
    elif ask.whole and any(change > 0 for change in component_changes(ask.binding)):
        # The set that runs there is smaller, so it is no proof that the new one fits.
        have = {name: kept for name, kept in have.items() if name not in rooms}
    elif ask.whole and not (ask.steady or ask.options.strict or ask.indivisible):
        # As in Karmada, a target needs room for another set, unless its room cannot be trusted.
        counted = rooms.keys() - situation.stuck.keys() - barred
        have = {name: kept for name, kept in have.items() if name not in counted}
    return {name: kept for name, kept in have.items() if kept}


def _barred(ask: Ask, screen: Screen, situation: Situation) -> Set[str]:
    """The clusters that keep what they have, and get no more."""
    if not (ask.count or ask.indivisible):
        return set()
    barred = screen.query.cordoned
    if ask.minds_room or ask.strategy is not Strategy.DUPLICATED:
        barred = barred | screen.tainted | screen.query.not_ready
    return barred | situation.avoided if ask.strategy in BY_ROOM else barred


def _static_weights(names: list[str], screen: Screen) -> dict[str, int]:
    """Unmatched clusters weigh nothing, unless all of their tier are unmatched."""
    weighted = {screen.tiers.get(name) for name in names if screen.weights.get(name)}
    return {
        name: screen.weights.get(name, 0) if screen.tiers.get(name) in weighted else 1
        for name in names
    }
