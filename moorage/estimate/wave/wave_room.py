"""The scratch pad of one wave: each binding sees the room that those before it have left."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain, compress

from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.making import RoomRequest, is_for, promise, without_own_pods
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.pods.admitted import Unit, as_submitted, identity_of
from moorage.estimate.pods.claims import LISTED
from moorage.estimate.pods.shape import Demand
from moorage.estimate.pods.traits import EVERY_POD
from moorage.estimate.room.counting import admit_unit
from moorage.estimate.room.topology import tightest, topology_of
from moorage.estimate.rules.table import rules_for
from moorage.estimate.wave.wave_counts import WaveCounts

__all__ = ["RoomRequest", "WaveRoom"]


class WaveRoom:
    """It never changes a member, and no member may change while it is in use.

    `answers` are as `WaveCounts` takes them. `member` is called only for the clusters that a
    binding could go to, until so much is counted that one array for the whole fleet pays.
    """

    def __init__(
        self,
        estimator: Estimator,
        member: Callable[[str], Member],
        demands: Sequence[Demand],
        answers: Mapping[str, Sequence[int | None]],
        outdated: Collection[str] = (),
        silent: Collection[str] = (),
    ) -> None:
        self.counter = estimator.counter
        self.counts = WaveCounts(self.counter, member, demands, answers, outdated, silent)
        self.names, self._members = self.counts.names, self.counts.members
        self._member = member
        self._ceilings: dict[str, dict[int, int]] = {}
        self._short: dict[str, dict[str, int]] = {}
        self._alike: dict[tuple[str, ...], list[list[str]]] = {}

    def begin(self, request: RoomRequest) -> None:
        """Forget what an earlier look at the binding found not to fit."""
        self._ceilings.pop(request.binding, None)

    def short_for(self, binding: str) -> Mapping[str, int]:
        """By cluster, the units that its last `take` was given without room. It is told once."""
        return self._short.pop(binding, {})

    def unchecked(self, request: RoomRequest, names: Sequence[str]) -> Set[str]:
        """Those that cannot check one of its pods' rules, if any of the others can."""
        if (key := tuple(names)) not in self._alike:
            alike = defaultdict(list)
            for name in compress(self.names, self.counts.mask(names).tolist()):
                member = self._member(name)
                knows_nodes = member.facts.source(member.stale).knows_nodes
                alike[knows_nodes, frozenset(member.facts.of_kind(LISTED))].append(name)
            self._alike[key] = list(alike.values())
        if len(groups := self._alike[key]) < 2:
            return frozenset()
        blind = [group for group in groups if self._goes_unchecked(request, group[0])]
        return frozenset(chain(*blind) if len(blind) < len(groups) else ())

    def without_a_domain(self, request: RoomRequest, names: Sequence[str], units: int) -> Set[str]:
        """Where pods that prefer to share a domain could not, if they could anywhere."""
        if (topology := topology_of(request.demand)) is None or topology.required:
            return frozenset()
        able = {
            name
            for name in names
            if (room := self.in_cluster(name))
            and room.source.knows_nodes
            and tightest(
                self.counter.count, room, request.in_cluster(name).demand, topology.key, units
            )
        }
        return set(names).difference(able, request.current) if able else frozenset()

    def _goes_unchecked(self, request: RoomRequest, name: str) -> bool:
        room = self.counts.room(self._members[name])
        shapes = (shape for shape, _ in request.in_cluster(name).demand.parts)
        pods = (as_submitted(shape.key) for shape in shapes)
        return any(rule.goes_unchecked(room, pod) for pod in pods for rule in rules_for(pod))

    def in_cluster(self, name: str) -> FreeRoom | None:
        """What the wave has left of a member that answers. Do not change it."""
        member = self._members.get(name)
        return (
            self.counts.room(member) if member is not None and self.counts.speaks(member) else None
        )

    def is_stranger(self, demand: Demand, names: Iterable[str]) -> bool:
        """Whether its labels and its owner mean nothing to any pod in these clusters."""
        shapes = [shape for shape, _ in demand.parts]
        marks = {EVERY_POD}.union(*(identity_of(shape.key).marks for shape in shapes))
        return not any(
            any(shape.owner in room.facts.owners() for shape in shapes)
            or (room.has_watchers and room.watched(marks))
            for room in filter(None, map(self.in_cluster, names))
        )

    def column(
        self, request: RoomRequest, among: Sequence[str] | None = None, bounded: bool = False
    ) -> IntArray:
        """The units beyond its current ones that each of `names` takes; all units when replacing.

        It has -1 for no answer, and for a cluster that is not `among` those asked about. A figure
        for a set, or if `bounded` for any costly demand, may be an upper bound until it is settled.
        """
        counts, mask = self.counts, self.counts.mask(self.names if among is None else among)
        column = counts.column(counts.index(request.demand), mask, bounded)
        others = {d: counts.column(counts.index(d), mask) for d in set(request.overridden.values())}
        for name in request.overridden.keys() & self._members.keys():
            member = self._members[name]
            column[member] = others[request.overridden[name]][member]
        for name in {*request.held_in, *request.current} if request.replacing else request.held_in:
            if found := self.find(request, name):
                room, count = self.counts.room(found[0]), self.counts.exact(*found)
                column[found[0]] = self._own_room(request.in_cluster(name), name, room, count)
        for name, units in request.on_new_nodes.items():
            column[self._members[name]] += units
        for member, ceiling in self._ceilings.get(request.binding, {}).items():
            column[member] = min(column[member], ceiling)
        return column

    def settle(self, request: RoomRequest, names: Iterable[str]) -> bool:
        """Make these clusters' figures exact, and say whether any of them fell."""
        found = filter(None, (self.find(request, name) for name in names))
        return sum(self.counts.settle(*place) for place in found) > 0

    def with_new_nodes(
        self, request: RoomRequest, clusters: Iterable[str], missing: int
    ) -> RoomRequest | None:
        """The request with more room on nodes that these clusters' pools could add, if any is left.

        Free room comes first, so it is given only what is `missing` before it is given all.
        """
        offers = {}
        for name in clusters:
            if found := self.find(request, name):
                here, room = request.in_cluster(name), self.counts.room(found[0])
                if (whole := room.with_pools()) is not room:
                    free = self._own_room(here, name, room, self.counts.exact(*found))
                    grown = self._own_room(
                        here, name, whole, self.counter.count(whole, here.demand)
                    )
                    offers[name] = grown - free
        offers = {name: units for name, units in offers.items() if units > 0}
        if not request.on_new_nodes:
            for name in sorted(offers, key=lambda name: -offers[name]):
                offers[name] = min(offers[name], missing)
                missing -= offers[name]
        offers = {name: units for name, units in offers.items() if units}
        if sum(offers.values()) <= sum(request.on_new_nodes.values()):
            return None
        self._ceilings.pop(request.binding, None)
        return replace(request, on_new_nodes=offers)

    def take(
        self, request: RoomRequest, targets: Mapping[str, int], must_fit: bool
    ) -> dict[str, Hold | None] | None:
        """Make the binding's holds match `targets`, and return those that changed.

        With `must_fit`, it returns `None` and takes nothing unless all that is added fits.
        Its room is then lower where it did not, so the binding can be decided again.
        """
        changes: dict[str, Hold | None] = {n: None for n in request.held_in if not targets.get(n)}
        short, missing = {}, {}
        for name, units in targets.items():
            current = 0 if request.replacing else request.current.get(name, 0)
            affected = units > current or (units and name in request.held_in)
            if affected and (found := self.find(request, name)):
                here, room = request.in_cluster(name), self.counts.room(found[0])
                hold, fitted = promise(self.counter, room, here, current, units)
                if fitted < units and (name in request.on_new_nodes or not must_fit):
                    hold, fitted = promise(self.counter, room.with_pools(), here, current, units)
                if fitted < units:
                    short[found], missing[name] = max(fitted - current, 0), units - fitted
                if hold != room.hold(request.binding) or (hold and units != current):
                    changes[name] = hold
        if short and must_fit:
            for (member, index), fitted in short.items():
                self._ceilings.setdefault(request.binding, {})[member] = fitted
                self.counts.recount(member, index)
            return None
        if missing:
            self._short[request.binding] = missing
        for name, hold in changes.items():
            if name in self._members:
                self.counts.set_hold(self._members[name], request.binding, hold)
        return changes

    def release(self, binding: str, names: Iterable[str]) -> dict[str, Hold | None]:
        """As `take`, for a binding that runs no pods any more."""
        for name in self._members.keys() & names:
            self.counts.set_hold(self._members[name], binding, None)
        return dict.fromkeys(names)

    def runs_another_shape(self, request: RoomRequest) -> bool:
        """Whether any of the owner's pods in its current clusters has other requests."""
        for name in request.current:
            found = self.find(request, name)
            if found and (unit := _unit(request.in_cluster(name), self.counts.room(found[0]))):
                sizes = [pod.requests for pod, _ in unit]
                owner = self.counts.room(found[0]).facts.owner(request.owner)
                if any(size not in sizes for size, _, _ in owner.sizes):
                    return True
        return False

    def _own_room(self, request: RoomRequest, name: str, room: FreeRoom, count: int) -> int:
        """The room for a binding that may have pods or a hold there. Anyone else's is `count`."""
        current = request.current.get(name, 0)
        if request.replacing:
            return self.counter.count(without_own_pods(room, request), request.demand)
        hold, unit = room.hold(request.binding), _unit(request, room)
        if hold is None or not unit:
            return count
        if is_for(hold, unit):
            held = min(p.target // each for p, (_, each) in zip(hold.parts, unit, strict=True))
            return count + max(held - current, 0)
        scratch = room.fork()
        hold, _ = promise(self.counter, room, request, current, current)
        scratch.set_hold(request.binding, hold)
        return self.counter.count(scratch, request.demand)

    def find(self, request: RoomRequest, name: str) -> tuple[int, int] | None:
        """The cluster's member and the index of the demand there, if it has answered."""
        member = self._members.get(name)
        index = self.counts.index(request.overridden.get(name, request.demand))
        if member is None or not self.counts.answered(member, index):
            return None
        return member, index


def _unit(request: RoomRequest, room: FreeRoom) -> Unit:
    """The pods of one unit, or none if the member refuses them."""
    unit = admit_unit(room.facts, request.demand)
    return [] if isinstance(unit, Limit) else unit
