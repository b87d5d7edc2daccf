"""Keeps room for a waiting binding, node by node, from the rest of its wave."""

from collections.abc import Mapping

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to, requested
from moorage.estimate.holds.kept_room import nearness, reserve
from moorage.estimate.holds.making import RoomRequest, promise
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.sources import is_node
from moorage.estimate.pods.admitted import Unit
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.counting import admit_unit
from moorage.estimate.wave.wave_room import WaveRoom


class KeptRoom:
    """What it keeps are holds on the wave's own copy of a member, which are never stored."""

    def __init__(self, wave: WaveRoom) -> None:
        self._wave = wave
        self._if_empty: dict[tuple[int, int], int] = {}
        self._nearness: dict[tuple[str, Demand, int], float] = {}
        self._holds: dict[str, list[tuple[int, str]]] = {}

    def if_empty(self, request: RoomRequest, name: str) -> int:
        """The units beyond its current ones that the cluster would take if nothing else ran."""
        if (found := self._wave.find(request, name)) is None:
            return 0
        if found not in self._if_empty:
            empty = self._wave.counts.room(found[0]).with_pools().emptied()
            self._if_empty[found] = self._wave.counter.count(empty, request.in_cluster(name).demand)
        return max(self._if_empty[found] - request.current.get(name, 0), 0)

    def nearness(self, request: RoomRequest, name: str) -> float:
        """How much of one more unit the cluster has room for, from 0 to 1."""
        if (room := self._wave.in_cluster(name)) is None:
            return 0
        demand = request.in_cluster(name).demand
        key = name, demand, self._wave.counts.changes_to(name)
        if key not in self._nearness:
            pods = _unit(room, demand)
            self._nearness[key] = min(1, *(nearness(room, pod) for pod, _ in pods)) if pods else 0
        return self._nearness[key]

    def keep(self, request: RoomRequest, units: Mapping[str, int]) -> dict[str, Amounts]:
        """Hold what fits of the units, and what is free of the rest. Returns that by cluster."""
        counter, kept = self._wave.counter, {}
        for name, wanted in units.items():
            member, demand = self._member(request, name), request.in_cluster(name).demand
            room = self._wave.counts.room(member)
            total: Amounts = {}
            fitting, _ = promise(counter, room, RoomRequest("/", "", demand, {}), 0, wanted)
            self._hold(request.binding, member, fitting, total)
            for part, (pod, each) in enumerate(_unit(room, demand)):
                if rest := wanted * each - (fitting.parts[part].pods if fitting else 0):
                    free = reserve(room, pod, rest, counter.holds_quotas)
                    self._hold(request.binding, member, free, total)
            kept[name] = requested(total)
        return kept

    def release(self, binding: str) -> None:
        for member, key in self._holds.pop(binding, ()):
            self._wave.counts.set_hold(member, key, None)

    def _hold(self, binding: str, member: int, hold: Hold | None, total: Amounts) -> None:
        if hold:
            own = self._holds.setdefault(binding, [])
            own.append((member, f"/kept/{len(own)}/{binding}"))
            self._wave.counts.set_hold(*own[-1], hold)
            for debit in (debit for account, debit in hold.debits.items() if is_node(account)):
                add_to(total, debit)

    def _member(self, request: RoomRequest, name: str) -> int:
        found = self._wave.find(request, name)
        assert found is not None, "room is kept only where it was counted"
        return found[0]


def _unit(room: FreeRoom, demand: Demand) -> Unit:
    unit = admit_unit(room.facts, demand)
    return [] if isinstance(unit, Limit) else unit
