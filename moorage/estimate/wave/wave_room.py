"""The scratch pad of one wave: each binding sees the room that those before it have left."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.kept_room import nearness, reserve
from moorage.estimate.holds.making import RoomRequest, is_for, promise, without_own_pods
from moorage.estimate.limit import Limit
from moorage.estimate.member.hold import Hold
from moorage.estimate.pods.admitted import Unit
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.counting import admit_unit
from moorage.estimate.wave.member_counts import UNKNOWN, MemberCounts, Table

__all__ = ["RoomRequest", "WaveRoom"]


class WaveRoom:
    """It never changes a member, and no member may change while it is in use.

    `counts[cluster][i]` is the estimator's count for `demands[i]`, or `None` for no answer.
    `member` is called at most once for a cluster, and only when its counts are not enough.
    Lane 0 is for a lone wave. Waves that run side by side take different lanes, and then
    prefer different nodes.
    """

    def __init__(
        self,
        estimator: Estimator,
        member: Callable[[str], Member],
        demands: Sequence[Demand],
        counts: Mapping[str, Sequence[int | None]],
        lane: int = 0,
    ) -> None:
        self._counter, self._member, self._lane = estimator.counter, member, lane
        self._demands = demands
        self._indexes = {demand: index for index, demand in enumerate(demands)}
        self._names = list(counts)
        self._rows = {name: row for row, name in enumerate(counts)}
        self._silent: list[set[str]] = [set() for _ in demands]
        self._counts = np.zeros((len(counts), len(demands)), np.int64)
        for row, (name, answers) in enumerate(counts.items()):
            if None in answers:
                for index in (i for i, answer in enumerate(answers) if answer is None):
                    self._silent[index].add(name)
            self._counts[row] = [answer or 0 for answer in answers]
        self._tables: dict[Hashable, Table] = {}
        self._tallies: dict[str, MemberCounts] = {}
        self._ceilings: dict[str, dict[str, int]] = {}

    def rooms(self, claim: RoomRequest) -> dict[str, int]:
        """The units beyond its current ones that each cluster takes; all units when replacing."""
        index = self._indexes[claim.demand]
        counts = self._counts[:, index].tolist()
        rooms = dict(zip(self._names, counts, strict=True))
        if UNKNOWN in counts:
            rooms |= {n: self._tallies[n].room(index) for n in rooms if rooms[n] == UNKNOWN}
        for name in self._silent[index]:
            del rooms[name]
        for name in {*claim.held_in, *claim.current} if claim.replacing else claim.held_in:
            if name in rooms:
                rooms[name] = self._own_room(claim, name, rooms[name])
        for name, ceiling in self._ceilings.get(claim.binding, {}).items():
            rooms[name] = min(rooms[name], ceiling)
        return rooms

    def take(
        self, claim: RoomRequest, targets: Mapping[str, int], must_fit: bool
    ) -> dict[str, Hold | None] | None:
        """Make the binding's holds match `targets`, and return those that changed.

        With `must_fit`, it returns `None` and takes nothing unless all that is added fits.
        `rooms` is then lower where it did not, so the binding can be decided again.
        """
        index = self._indexes[claim.demand]
        changes: dict[str, Hold | None] = {n: None for n in claim.held_in if not targets.get(n)}
        short = {}
        for name, units in targets.items():
            current = 0 if claim.replacing else claim.current.get(name, 0)
            affected = units > current or (units and name in claim.held_in)
            if affected and self._answered(name, index):
                space = self._tally(name).space
                hold, fitted = promise(self._counter, space, claim, current, units)
                if fitted < units:
                    short[name] = max(fitted - current, 0)
                if hold != space.hold(claim.binding):
                    changes[name] = hold
        if short and must_fit:
            self._ceilings.setdefault(claim.binding, {}).update(short)
            for name in short:
                self._tallies[name].recount(index)
            return None
        known = {self._tally(n): hold for n, hold in changes.items() if self._answered(n, index)}
        MemberCounts.set_holds(claim.binding, claim.demand, known)
        return changes

    def set_aside(self, claim: RoomRequest, clusters: Sequence[str], missing: int) -> bool:
        """Keep room for `missing` more units from the bindings that are decided after this one.

        It does nothing and returns False if they would not fit even in empty clusters.
        """
        index = self._indexes[claim.demand]
        able = {}
        for name in clusters:
            if self._answered(name, index):
                most = self._counter.count(self._tally(name).space.emptied(), claim.demand)
                if (more := most - claim.current.get(name, 0)) > 0:
                    able[name] = more
        if sum(able.values()) < missing:
            return False
        for name in able:
            if units := min(missing, self._tallies[name].room(index)):
                self._keep(claim, name, units, "fitting")
                able[name] -= units
                missing -= units
        for name in sorted(able, key=lambda name: -self._nearness(claim, name)) if missing else ():
            if (units := min(missing, able[name])) > 0:
                self._keep(claim, name, units, "waiting")
                missing -= units
        return True

    def runs_another_shape(self, claim: RoomRequest) -> bool:
        """Whether any of the owner's pods in its current clusters has other requests."""
        index = self._indexes[claim.demand]
        for name in claim.current:
            if self._answered(name, index) and (unit := self._unit(claim, name)):
                sizes = [pod.size for pod, _ in unit]
                owner = self._tallies[name].space.inventory.owner(claim.owner)
                if any(size not in sizes for size, _, _ in owner.sizes):
                    return True
        return False

    def _own_room(self, claim: RoomRequest, name: str, room: int) -> int:
        """The room in a cluster for a binding that has pods or a hold there."""
        space, current = self._tally(name).space, claim.current.get(name, 0)
        if claim.replacing:
            return self._counter.count(without_own_pods(space, claim), claim.demand)
        hold, unit = space.hold(claim.binding), self._unit(claim, name)
        if hold is None or not unit:
            return room
        if is_for(hold, unit):
            held = min(
                part.target // each for part, (_, each) in zip(hold.parts, unit, strict=True)
            )
            return room + max(held - current, 0)
        scratch = space.fork()
        scratch.set_hold(claim.binding, promise(self._counter, space, claim, current, current).hold)
        return self._counter.count(scratch, claim.demand)

    def _keep(self, claim: RoomRequest, name: str, units: int, purpose: str) -> None:
        """Hold what fits of the units, and whatever is free of the room for the rest."""
        tally, key = self._tallies[name], f"/{purpose}/{claim.binding}"
        hold, _ = promise(
            self._counter, tally.space, RoomRequest(key, "", claim.demand, {}), 0, units
        )
        MemberCounts.set_holds(key, claim.demand, {tally: hold})
        for part, (pod, each) in enumerate(self._unit(claim, name)):
            if rest := units * each - (hold.parts[part].pods if hold else 0):
                kept = reserve(tally.space, pod, rest, self._counter.holds_quotas)
                MemberCounts.set_holds(f"/{part}{key}", claim.demand, {tally: kept})

    def _nearness(self, claim: RoomRequest, name: str) -> float:
        space = self._tallies[name].space
        return min((nearness(space, pod) for pod, _ in self._unit(claim, name)), default=0)

    def _unit(self, claim: RoomRequest, name: str) -> Unit:
        """The pods of one unit, or none if the member refuses them."""
        unit = admit_unit(self._tally(name).space, claim.demand)
        return [] if isinstance(unit, Limit) else unit

    def _answered(self, name: str, index: int) -> bool:
        return name in self._rows and name not in self._silent[index]

    def _tally(self, name: str) -> MemberCounts:
        if name not in self._tallies:
            space, row = self._member(name).space.fork(self._lane), self._rows[name]
            alike = (space.inventory.gate, *space.nodes.resources)
            if alike not in self._tables:
                self._tables[alike] = Table(space, self._demands)
            self._tallies[name] = MemberCounts(
                self._counter, space, self._tables[alike], self._counts[row]
            )
        return self._tallies[name]
