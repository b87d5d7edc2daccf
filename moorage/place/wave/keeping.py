"""Which waiting bindings keep room, where, and from whom."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from moorage.api.binding import Reason
from moorage.api.quantity import Amounts
from moorage.estimate.wave.kept_room import KeptRoom
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.decision import Groups, Situation
from moorage.place.inputs.demand import units
from moorage.place.steps.decide import decide
from moorage.place.wave.budgets import Budgets
from moorage.place.wave.jobs import Job, room_request
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.rooms import rooms_of
from moorage.place.wave.snapshot import Snapshot

MOST_KEEPERS = 16
_CLUSTERS_COMPARED = 16


@dataclass(slots=True)
class Keeper:
    outcome: Outcome
    from_equals: bool
    """Under `moorage/keep-room`. Otherwise it keeps room only from lower priorities."""
    clusters: list[str]
    """Enough of those that it waits for, were they empty."""
    kept: Mapping[str, Amounts] | None = None
    """By cluster, while it applies to the binding that is being decided."""

    def keeps_from(self, job: Job) -> bool:
        if job.entry.binding.priority >= self.outcome.binding.priority:
            return self.from_equals
        return not job.is_preemptible  # What such a binding borrows can be taken back.


@dataclass
class Keepers:
    snapshot: Snapshot
    room: WaveRoom
    groups: Groups
    budgets: Budgets
    waiting: list[Keeper] = field(default_factory=list)
    """In the order served."""
    reserved: list[str] = field(default_factory=list)
    """The bindings that room was kept for."""
    hopeless: list[str] = field(default_factory=list)
    """Those that would not fit even in empty clusters."""

    def __post_init__(self) -> None:
        self._kept = KeptRoom(self.room)

    def consider(self, outcome: Outcome) -> None:
        """A binding that lacks room keeps it from now on, if it may and could ever fit."""
        job, decision = outcome.job, outcome.decision
        if job.entry.passenger and outcome.holds:
            self.reserved.append(outcome.binding.key)
        if not (decision and decision.shortfall and job.demand and job.options):
            return
        if not (job.options.keep_room or job.entry.claiming):
            return
        enough = self.enough_clusters(outcome)
        if enough is None or self.budgets.objection(job, enough[1]):
            self.hopeless.append(outcome.binding.key)
            return
        outcome.keeps_room = always = job.options.keep_room
        if not always or sum(keeper.from_equals for keeper in self.waiting) < MOST_KEEPERS:
            self.waiting.append(Keeper(outcome, always, enough[0]))

    def keep_from(self, job: Job | None) -> None:
        """Leave the wave's room as this job may use it, or with all kept that anyone keeps."""
        for keeper in self.waiting:
            key, applies = keeper.outcome.binding.key, job is None or keeper.keeps_from(job)
            if applies and keeper.kept is None:
                keeper.kept = self._keep(keeper)
                self.reserved += [key] * (key not in self.reserved)
            elif not applies and keeper.kept is not None:
                self._kept.release(key)
                keeper.kept = None

    def enough_clusters(self, outcome: Outcome) -> tuple[list[str], dict[str, int]] | None:
        """The roomiest of those that it waits for, and its targets if they were empty."""
        assert outcome.decision is not None
        request = room_request(outcome.job, outcome.binding)
        rooms = rooms_of(outcome.job, request, self.room)
        wanted = sorted(rooms.keys() & outcome.decision.wanted, key=lambda n: (-rooms[n], n))
        for some in (wanted[:_CLUSTERS_COMPARED], wanted):
            emptied = {name: self._kept.if_empty(request, name) for name in some}
            if targets := self._targets(outcome, dict.fromkeys(rooms, 0) | emptied):
                return some, targets
        return None

    def _keep(self, keeper: Keeper) -> dict[str, Amounts]:
        outcome = keeper.outcome
        request = room_request(outcome.job, outcome.binding)
        targets = units(outcome.binding, self._nearest(outcome, request, keeper.clusters))
        more = {name: count - request.current.get(name, 0) for name, count in targets.items()}
        answered = {n: u for n, u in more.items() if u > 0 and self.room.find(request, n)}
        return self._kept.keep(request, answered)

    def _nearest(self, outcome: Outcome, request: RoomRequest, names: list[str]) -> dict[str, int]:
        """Where it would go if the clusters that are nearest to taking it made just enough room."""
        rooms = rooms_of(outcome.job, request, self.room, exact=True)
        most = {name: self._kept.if_empty(request, name) for name in names}
        able = [name for name in names if most[name] > rooms[name]]
        able.sort(key=lambda name: (-rooms[name], -self._kept.nearness(request, name)))

        def fits(name: str, room: int) -> bool:
            return bool(self._targets(outcome, rooms | {name: room}))

        for name in able:
            rooms[name] = bisect_left(range(most[name]), True, rooms[name], key=partial(fits, name))
            if targets := self._targets(outcome, rooms):
                return targets
        return self._targets(outcome, rooms) or {}

    def _targets(self, outcome: Outcome, rooms: Mapping[str, int]) -> dict[str, int] | None:
        assert outcome.job.options is not None
        options = replace(outcome.job.options, partial=False)
        situation = Situation(rooms, self.groups)
        decision = decide(outcome.binding, self.snapshot.fleet, situation, options)
        return decision.targets if decision.reason is Reason.SUCCESS else None
