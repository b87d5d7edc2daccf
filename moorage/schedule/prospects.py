"""Telling cheaply that freed room cannot help a waiting binding, without deciding it."""

from collections.abc import Callable, Collection, Hashable

from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.counting import RoomCounter
from moorage.estimate.room.least import pods_at_most
from moorage.schedule.wake import Shortage


class Prospects:
    """It errs only towards yes. It remembers its counts, so it is void once any room changes."""

    def __init__(
        self,
        counter: RoomCounter,
        room: Callable[[str], FreeRoom | None],
        has_victims: Callable[[str, float], bool],
    ) -> None:
        """`room` is `None` in a member with no answer. `has_victims` takes a highest priority."""
        self._counter, self._room, self._has_victims = counter, room, has_victims
        self._known: dict[Hashable, int] = {}

    def could_start(
        self, shortage: Shortage, grown: Collection[str], demand: Demand | None = None
    ) -> bool:
        """Whether room that has grown in these clusters may be enough."""
        if not shortage.pods:
            return True
        least = shortage.units if shortage.together else 1
        able = (name for name in grown if self._units(shortage, name) >= least)
        if not any(self._fits(shortage, name, demand, least) for name in able):
            return False
        found = 0
        for name in () if shortage.together else shortage.clusters:
            if (found := found + self._units(shortage, name)) >= shortage.units:
                return True
        return shortage.together

    def _units(self, shortage: Shortage, name: str) -> int:
        key = shortage.pods, shortage.preempts_up_to, name
        if key not in self._known:
            room = self._reachable(shortage, name)
            counts = (pods_at_most(room, shape) // n if room else 0 for shape, n in shortage.pods)
            self._known[key] = min(counts)
        return self._known[key]

    def _fits(self, shortage: Shortage, name: str, demand: Demand | None, least: int) -> bool:
        """With its own quotas, tolerations and rules."""
        if demand is None or self._has_victims(name, shortage.preempts_up_to):
            return True
        room = self._reachable(shortage, name)
        return room is not None and self._counter.count(room, demand) >= least

    def _reachable(self, shortage: Shortage, name: str) -> FreeRoom | None:
        if (room := self._room(name)) is None:
            return None
        room = room.with_pools()
        return room.emptied() if self._has_victims(name, shortage.preempts_up_to) else room
