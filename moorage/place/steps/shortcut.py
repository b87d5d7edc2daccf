"""Most decisions give a new binding's few replicas to the roomiest of many clusters."""

from moorage.place.decision import Situation
from moorage.place.inputs.placement import BY_ROOM, Strategy
from moorage.place.inputs.screen import Screen
from moorage.place.steps.ask import Ask
from moorage.place.steps.webster import apportion, hash_is_odd


def shortcut(
    ask: Ask, names: list[str], screen: Screen, situation: Situation
) -> dict[str, int] | None:
    """The targets that rank, select and divide would give, or `None` if it takes those steps."""
    options, rooms, count = ask.options, situation.rooms, ask.count
    if ask.strategy not in BY_ROOM or ask.whole or ask.spread or screen.tiers or not count:
        return None
    if ask.binding.spec.clusters or options.bounds or options.prefer or options.keeps_empty_targets:
        return None
    if situation.unchecked or situation.avoided:
        return None
    roomiest = list(filter(rooms.get, names))
    if not_ready := screen.query.not_ready:
        roomiest = [name for name in roomiest if name not in not_ready]
    if ask.strategy is Strategy.DYNAMIC and hash_is_odd(ask.uid):
        roomiest.reverse()
    roomiest.sort(key=rooms.__getitem__, reverse=True)
    # A cluster gets a replica only after every roomier one has had one.
    taken, found = [], 0
    for name in roomiest[:count]:
        taken.append(name)
        found += rooms[name]
        if found >= count and ask.strategy is Strategy.AGGREGATED:
            break
    return apportion(count, taken, rooms, {}, rooms, ask.uid) if found >= count else None
