"""Deciding a wave: in priority order, each binding seeing what the earlier ones took."""

from collections.abc import Iterable, Iterator, Set
from typing import Any

from moorage.api.binding import Reason
from moorage.api.errors import Unavailable
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.decision import Decision, Situation
from moorage.place.inputs.demand import units
from moorage.place.queue.order import serving_order
from moorage.place.steps.decide import decide
from moorage.place.steps.record import catch_up, record
from moorage.place.wave.jobs import Job, describe_fault, ranking_request, room_request
from moorage.place.wave.outcome import Holds, Outcome
from moorage.place.wave.snapshot import Snapshot

__all__ = ["Outcome", "Wave", "serving_order"]


class Wave:
    def __init__(self, snapshot: Any, room: WaveRoom, *old: Any) -> None:
        if old:
            rules, now, groups, _ = old
            snapshot = Snapshot(snapshot, None, rules, None, now, groups)  # type: ignore[arg-type]
        self._snapshot: Snapshot = snapshot
        self._room = room
        self.groups: Any = {group: dict(placed) for group, placed in snapshot.groups.items()}
        self.stale: Set[str] = set()
        self.reserved: list[str] = []
        """Waiting bindings that room was kept for."""
        self.hopeless: list[str] = []
        """Waiting bindings that would not fit even in empty clusters."""

    def run(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """The outcome of each job that is not a passenger."""
        unmet: list[Outcome] = []
        for job in sorted(
            jobs, key=lambda job: serving_order(job.entry.binding, job.entry.arrival)
        ):
            # Room is kept only from lower priorities, so only once the priority drops.
            if unmet and job.entry.binding.priority < unmet[0].binding.priority:
                self._keep_room_for(unmet)
                unmet = []
            outcome = self._outcome(job)
            if job.entry.claiming and outcome.decision and outcome.decision.shortfall:
                unmet.append(outcome)
            if not job.entry.passenger:
                yield outcome
            elif outcome.holds:
                self.reserved.append(outcome.binding.key)

    def _outcome(self, job: Job) -> Outcome:
        binding = job.entry.binding
        if job.skipped:
            return Outcome(job, binding)
        if job.fault:
            return self._failed(job, job.fault)
        try:
            resized = job.resized
            if resized is None:
                resized = self._room.runs_another_shape(room_request(job, binding))
            if not (job.due or resized):
                return Outcome(job, catch_up(binding))
            return self._decide(job, resized)
        except Unavailable:
            raise
        except Exception as error:  # One binding's fault must not cost the others their decisions.
            return self._failed(job, describe_fault(error))

    def _decide(self, job: Job, resized: bool) -> Outcome:
        binding = job.entry.binding
        assert job.options is not None
        request = room_request(job, binding, resized) if job.demand else None
        # A count is a moment older than the nodes. Each failed take corrects at least one.
        for _ in range(len(self._snapshot.fleet.clusters) + 1):
            rooms = self._room.rooms(ranking_request(job, request)) if request else {}
            situation = Situation(rooms, self.groups, resized, job.entry.stuck)
            decision = decide(binding, self._snapshot.fleet, situation, job.options)
            if (holds := self._take(job, request, decision)) is not None:
                self._note_groups(job, decision)
                after = record(binding, decision, self._snapshot.now)
                return Outcome(job, after, decision, holds, job.due or "its pods changed")
        return self._failed(job, "the room that was counted has no packing onto the nodes")

    def _take(self, job: Job, request: RoomRequest | None, decision: Decision) -> Holds | None:
        if decision.targets is None:
            return {}
        if request is None:
            return dict.fromkeys(job.entry.held_in)
        targets = units(job.entry.binding, decision.targets)
        return self._room.take(request, targets, decision.respects_room)

    def _note_groups(self, job: Job, decision: Decision) -> None:
        if decision.targets is None or job.entry.passenger:
            return
        binding = job.entry.binding
        for group in binding.groups.values():
            placed = self.groups.setdefault(group, {})
            placed.pop(binding.key, None)
            if decision.targets:
                placed[binding.key] = set(decision.targets)

    def _failed(self, job: Job, message: str) -> Outcome:
        decision = Decision(Reason.SCHEDULER_ERROR, message)
        after = record(job.entry.binding, decision, self._snapshot.now)
        return Outcome(job, after, decision, cause=job.due or "a fault")

    def _keep_room_for(self, unmet: Iterable[Outcome]) -> None:
        for outcome in unmet:
            decision = outcome.decision
            if decision and outcome.job.demand:
                request = room_request(outcome.job, outcome.binding)
                kept = self._room.set_aside(request, decision.wanted, decision.shortfall)
                (self.reserved if kept else self.hopeless).append(outcome.binding.key)
