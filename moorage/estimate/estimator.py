"""Answers how many more replicas, or sets, a member takes."""

from collections.abc import Iterable
from dataclasses import dataclass

from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.making import RoomRequest, promise
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room import wording
from moorage.estimate.room.batch import Batch
from moorage.estimate.room.counting import RoomCounter, admit_unit, allowed, count_on_nodes
from moorage.estimate.room.topology import pinned, roomiest, topology_of

_STALE = "its watcher has gone quiet, so room comes from the cluster's own figures"
_SILENT = Limit("NoCapacity", "", "its watcher has gone quiet, and no summary can stand in")


@dataclass(frozen=True, slots=True)
class Request:
    demand: Demand
    set_aside: tuple[tuple[Demand, int], ...] = ()
    """Units of other work to place, as far as they fit, before counting."""


@dataclass(frozen=True, slots=True)
class Estimate:
    count: int
    limited_by: Limit
    notes: tuple[str, ...] = ()
    """What the count assumes, such as a feature of the pod that is not modelled."""
    on_new_nodes: int = 0
    """How many more it takes if its node pools grow."""


class Estimator:
    def __init__(self, disabled_plugins: Iterable[str] = ()) -> None:
        self.counter = RoomCounter(disabled_plugins)

    def count(self, member: Member, demand: Demand) -> int | None:
        """The count that `estimate` gives, unexplained. `None` if the member has no answer."""
        return self.counter.count(member.room, demand) if member.answers else None

    def count_batch(self, member: Member, batch: Batch) -> list[int | None]:
        """`count` for a whole wave at once, with only an upper bound for each set.

        A demand that has no shortcut in this member gets `None`, and is left to `count`.
        """
        if not member.answers:
            return [None] * len(batch.demands)
        return [n if n >= 0 else None for n in batch.count(self.counter, member.room).tolist()]

    def estimate(self, member: Member, request: Request) -> Estimate:
        if not member.answers:
            return Estimate(0, _SILENT)
        room, is_set = self._after_setting_aside(member.room, request), request.demand.is_set
        demand, in_one = _in_the_roomiest_domain(self.counter, room, request.demand)
        unit = admit_unit(room.facts, demand)
        if isinstance(unit, Limit):
            return Estimate(0, unit)
        charged = self.counter.tightest(room, unit)
        most = allowed(room, charged)
        count = count_on_nodes(room, unit, is_set, most)
        # Admission comes before scheduling, so a quota wins a tie.
        if isinstance(charged, Limit):
            limit = charged
        elif count == most:
            limit = wording.charge_limit(room, charged, count)
        else:
            limit = wording.node_limit(room, unit, is_set, count)
        notes = [_STALE] * member.stale + [n for pod, _ in unit for n in wording.notes(room, pod)]
        whole = room.with_pools()
        more = 0 if whole is room else max(self.counter.count(whole, request.demand) - count, 0)
        notes += [*wording.on_pools(whole, unit, more), *in_one]
        return Estimate(count, limit, tuple(dict.fromkeys(notes)), more)

    def _after_setting_aside(self, room: FreeRoom, request: Request) -> FreeRoom:
        if request.set_aside:
            room = room.fork()
        for index, (demand, units) in enumerate(request.set_aside):
            aside = RoomRequest(f"/{index}", "", demand, {})
            units = min(units, self.counter.count(room, demand))
            room.set_hold(aside.binding, promise(self.counter, room, aside, 0, units).hold)
        return room


def _in_the_roomiest_domain(
    counter: RoomCounter, room: FreeRoom, demand: Demand
) -> tuple[Demand, list[str]]:
    notes = []
    while room.source.knows_nodes and (topology := topology_of(demand)) and topology.required:
        key = topology.key
        demand = roomiest(counter.count, room, demand, key)[1] or pinned(demand, {key: ""})
        notes.append(f"its pods must share one {key}, so only the one with most room counts")
    return demand, notes
