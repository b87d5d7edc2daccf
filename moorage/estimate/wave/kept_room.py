"""Keeps room for a waiting binding, node by node, from the rest of its wave."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set

from moorage.api.quantity import Amounts
from moorage.estimate.facts import Debits, add_to, merge, requested
from moorage.estimate.holds.kept_room import free_part, nearness, needed
from moorage.estimate.holds.making import RoomRequest, promise
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.sources import is_node
from moorage.estimate.pods.admitted import Unit
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.counting import admit_unit
from moorage.estimate.room.topology import domains, topology_of
from moorage.estimate.wave.timeline import Release, Timeline
from moorage.estimate.wave.wave_room import WaveRoom

Ending = tuple[float, str, str]
"""When a job will have ended, with its binding and its owner."""


class KeptRoom:
    """What it keeps are holds on the wave's own copy of a member, which are never stored."""

    def __init__(self, wave: WaveRoom, endings: Callable[[str], Iterable[Ending]]) -> None:
        """`endings` gives those of a cluster's jobs."""
        self._wave, self._endings = wave, endings
        self._if_empty: dict[tuple[int, int], int] = {}
        self._nearness: dict[tuple[str, Demand, int], float] = {}
        self._holds: dict[str, list[tuple[int, str, Hold]]] = {}
        self._lent: Set[str] = frozenset()
        self._claims: dict[str, list[tuple[Debits, float | None]]] = defaultdict(list)
        self._timelines: dict[str, Timeline | None] = {}
        self._releases: dict[tuple[str, Ending], Release] = {}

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

    def timeline(self, name: str) -> Timeline | None:
        """`None` unless a job with a time limit runs on the cluster's known nodes."""
        if name not in self._timelines:
            self._timelines[name] = self._timeline(name)
        return self._timelines[name]

    def keep(self, request: RoomRequest, units: Mapping[str, int]) -> dict[str, Amounts]:
        """Hold what fits of the units, and what is free of the rest. Returns that by cluster."""
        counter, kept = self._wave.counter, {}
        for name, wanted in units.items():
            member = self._member(request, name)
            room, total = self._wave.counts.room(member), Amounts()
            demand = self._in_the_nearest_domain(room, request.in_cluster(name).demand, wanted)
            fitting, _ = promise(counter, room, RoomRequest("/", "", demand, {}), 0, wanted)
            self._hold(request.binding, member, fitting, total)
            merge(claim := Debits(), fitting.debits if fitting else {})
            for part, (pod, each) in enumerate(_unit(room, demand)):
                if rest := wanted * each - (fitting.parts[part].pods if fitting else 0):
                    merge(claim, need := needed(room, pod, rest, counter.holds_quotas))
                    self._hold(request.binding, member, free_part(room, need), total)
            self._claim(name, claim, None)
            kept[name] = requested(total)
        return kept

    def keep_from(
        self, request: RoomRequest, units: Mapping[str, int], start: float, limit: float | None
    ) -> dict[str, Amounts]:
        """As `keep`, on the nodes where the units will fit at `start`."""
        kept = {}
        for name, wanted in units.items():
            member, timeline = self._member(request, name), self.timeline(name)
            room, total = self._wave.counts.room(member), Amounts()
            asked = RoomRequest("/", "", request.in_cluster(name).demand, {})
            then = timeline.room(start) if timeline else room
            if hold := promise(self._wave.counter, then, asked, 0, wanted).hold:
                self._hold(request.binding, member, free_part(room, hold.debits), total)
                self._claim(name, dict(hold.debits), limit and start + limit)
            kept[name] = requested(total)
        return kept

    def lend(self, bindings: Set[str]) -> bool:
        """Let the room of these keepers be used, and no other's. Returns whether that is news."""
        changed, self._lent = bindings ^ self._lent, bindings
        holds = [(key, *held) for key in changed for held in self._holds.get(key, ())]
        for binding, member, key, hold in holds:
            self._wave.counts.set_hold(member, key, None if binding in bindings else hold)
        return bool(holds)

    def is_lent(self, name: str, hold: Hold) -> bool:
        """Whether the hold is on a node whose kept room is lent."""
        member, nodes = self._wave.counts.members[name], set(filter(is_node, hold.debits))
        lent = (held for binding in self._lent for held in self._holds.get(binding, ()))
        return any(at == member and not nodes.isdisjoint(kept.debits) for at, _, kept in lent)

    def release(self) -> None:
        for binding in self._holds.keys() - self._lent:
            for member, key, _ in self._holds[binding]:
                self._wave.counts.set_hold(member, key, None)
        self._holds, self._lent, self._timelines = {}, frozenset(), {}
        self._claims.clear()

    def forget_timelines(self) -> None:
        self._timelines = {}

    def _timeline(self, name: str) -> Timeline | None:
        room = self._wave.in_cluster(name)
        if not (room and room.source.knows_nodes and (endings := list(self._endings(name)))):
            return None
        room, member = room.fork(), self._wave.counts.members[name]
        for at, key, _ in (held for own in self._holds.values() for held in own):
            if at == member:
                room.set_hold(key, None)
        for ending in endings:
            if (name, ending) not in self._releases:
                self._releases[name, ending] = Release.of_job(room, *ending)
        releases = (self._releases[name, ending] for ending in endings)
        timeline = Timeline(self._wave.counter, room, releases)
        for claim in self._claims[name]:
            timeline.claim(*claim)
        return timeline

    def _claim(self, name: str, debits: Debits, until: float | None) -> None:
        self._claims[name].append((debits, until))
        if timeline := self._timelines.get(name):
            timeline.claim(debits, until)

    def _in_the_nearest_domain(self, room: FreeRoom, demand: Demand, units: int) -> Demand:
        """Of those that could ever take it, the one that takes most now, or is nearest to more."""
        count = self._wave.counter.count

        def merit(there: Demand) -> tuple[int, float]:
            shares = (nearness(room, pod) for pod, _ in _unit(room, there))
            return count(room, there), min(shares, default=0)

        while room.source.knows_nodes and (topology := topology_of(demand)) and topology.required:
            empty = room.emptied()
            large = (there for most, there in domains(empty, demand, topology.key) if most >= units)
            if not (able := [there for there in large if count(empty, there) >= units]):
                break
            demand = max(able, key=merit)
        return demand

    def _hold(self, binding: str, member: int, hold: Hold | None, total: Amounts) -> None:
        if hold:
            own = self._holds.setdefault(binding, [])
            own.append((member, f"/kept/{len(own)}/{binding}", hold))
            self._wave.counts.set_hold(*own[-1])
            for debit in (debit for account, debit in hold.debits.items() if is_node(account)):
                add_to(total, debit)

    def _member(self, request: RoomRequest, name: str) -> int:
        found = self._wave.find(request, name)
        assert found is not None, "room is kept only where it was counted"
        return found[0]


def _unit(room: FreeRoom, demand: Demand) -> Unit:
    unit = admit_unit(room.facts, demand)
    return [] if isinstance(unit, Limit) else unit
