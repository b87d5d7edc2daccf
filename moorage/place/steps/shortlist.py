"""Most decisions give a few replicas to a few of many clusters, and need not rank the rest."""

from moorage.place.decision import Situation
from moorage.place.inputs.placement import BY_ROOM, Strategy
from moorage.place.inputs.screen import Screen
from moorage.place.steps.ask import Ask
from moorage.place.steps.webster import hash_is_odd


def shortlist(ask: Ask, names: list[str], screen: Screen, situation: Situation) -> list[str]:
    """Fewer of the eligible clusters, with which the decision is the same as with them all.

    Dividing by room gives a cluster a replica only after every roomier one has had one. So `count`
    replicas go to its current targets and the `count` roomiest clusters, if those all have room.
    """
    options, rooms = ask.options, situation.rooms
    by_room_alone = ask.strategy in BY_ROOM and not (ask.whole or ask.spread or screen.tiers)
    if options.bounds or options.prefer or options.keeps_empty_targets:
        return names
    if not by_room_alone or not 0 < ask.count < len(names) // 2:
        return names
    current = ask.binding.targets.keys()
    if current and (situation.resized or situation.stuck or current & screen.only_if_current):
        return names
    answered = list(filter(rooms.__contains__, names))
    if ask.strategy is Strategy.DYNAMIC and hash_is_odd(ask.uid):
        answered.reverse()
    roomiest = sorted(answered, key=rooms.__getitem__, reverse=True)[: ask.count]
    if len(roomiest) < ask.count or not rooms[roomiest[-1]]:
        return names
    return sorted({*roomiest, *(name for name in current if name in names)})
