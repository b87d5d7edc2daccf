"""Deciding a wave: in priority order, each binding seeing what the earlier ones took."""

from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any

from moorage.api.binding import Reason
from moorage.api.errors import Unavailable
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.decision import Decision, Situation
from moorage.place.queue.order import serving_order
from moorage.place.steps.decide import decide
from moorage.place.steps.due import loses_to_the_fleet
from moorage.place.steps.moving import NO_MOVE, Move, weigh_move
from moorage.place.steps.record import catch_up, record
from moorage.place.wave.jobs import Job, describe_fault, ranking_request, room_request, units_of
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
        self._moves_left = snapshot.moves_left
        self.stale: Set[str] = set()
        self.reserved: list[str] = []
        """Waiting bindings that room was kept for."""
        self.hopeless: list[str] = []
        """Waiting bindings that would not fit even in empty clusters."""

    def run(
        self, jobs: Iterable[Job], put_off: Callable[[Job], bool] = lambda _: False
    ) -> Iterator[Outcome]:
        """The outcome of each job that is not a passenger, and is not `put_off` at its turn."""
        unmet: list[Outcome] = []
        for job in sorted(
            jobs, key=lambda job: serving_order(job.entry.binding, job.entry.arrival)
        ):
            if put_off(job):
                continue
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
            if not (job.due or job.movable or resized):
                return Outcome(job, catch_up(binding))
            return self._decide(job, resized)
        except Unavailable:
            raise
        except Exception as error:  # One binding's fault must not cost the others their decisions.
            return self._failed(job, describe_fault(error))

    def _decide(self, job: Job, resized: bool) -> Outcome:
        request = room_request(job, job.entry.binding, resized) if job.demand else None
        # A count is a moment older than the nodes. Each failed take corrects at least one.
        for _ in range(len(self._snapshot.fleet.clusters) + 1):
            rooms = self._room.rooms(ranking_request(job, request)) if request else {}
            outcome = self._propose(job, Situation(rooms, self.groups, resized, job.entry.stuck))
            outcome = self._within_the_limit_on_moves(outcome)
            if outcome.decision is None:
                return outcome
            if (holds := self._take(job, request, outcome.decision)) is not None:
                return self._accept(outcome, holds)
        return self._failed(job, "the room that was counted has no packing onto the nodes")

    def _propose(self, job: Job, situation: Situation) -> Outcome:
        """A drain or a failback if one can be made, and else the decision that is due."""
        binding, fleet, options = job.entry.binding, self._snapshot.fleet, job.options
        assert options is not None
        move = NO_MOVE
        if job.movable:
            since, now = job.entry.able_since, self._snapshot.now
            move = weigh_move(binding, fleet, situation, options, since, now)
            if move.decision:
                return Outcome(job, binding, move.decision, cause=move.why, moves=1)
        if not (job.due or situation.resized):
            return Outcome(job, catch_up(binding), unmade=move)
        decision = decide(binding, fleet, situation, options)
        moves = (
            decision.targets is not None
            and not (situation.resized or situation.stuck)
            and loses_to_the_fleet(binding, fleet, options, decision.targets)
        )
        return Outcome(job, binding, decision, {}, job.due or "its pods changed", moves, move)

    def _within_the_limit_on_moves(self, outcome: Outcome) -> Outcome:
        if self._moves_left is None or outcome.moves <= self._moves_left:
            return outcome
        why = f"A move is due ({outcome.cause}), and waits for MOORAGE_MOVES_PER_MINUTE."
        job, at = outcome.job, self._snapshot.next_move_at
        unmade = Move(None, why, (), at, job.entry.able_since)
        return Outcome(job, job.entry.binding, unmade=unmade)

    def _accept(self, outcome: Outcome, holds: Holds) -> Outcome:
        job, decision = outcome.job, outcome.decision
        assert decision is not None
        self._note_groups(job, decision)
        if self._moves_left is not None:
            self._moves_left -= outcome.moves
        after = record(outcome.binding, decision, self._snapshot.now)
        return Outcome(job, after, decision, holds, outcome.cause, outcome.moves, outcome.unmade)

    def _take(self, job: Job, request: RoomRequest | None, decision: Decision) -> Holds | None:
        if decision.targets is None:
            return {}
        if request is None:
            return dict.fromkeys(job.entry.held_in)
        targets = units_of(job.entry.binding, decision.targets)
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
