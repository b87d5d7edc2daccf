"""Deciding a wave: in priority order, each binding seeing what the earlier ones took."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from moorage.api.binding import Reason
from moorage.api.errors import Unavailable
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.decision import Decision, Situation
from moorage.place.inputs.options import TIGHTEST, Options
from moorage.place.inputs.placement import group_constraint
from moorage.place.queue.shares import in_turn
from moorage.place.steps.decide import decide
from moorage.place.steps.due import loses_to_the_fleet
from moorage.place.steps.moving import NO_MOVE, STUCK, Move, weigh_move
from moorage.place.steps.record import catch_up, record
from moorage.place.wave.budgets import Budgets
from moorage.place.wave.jobs import (
    Job,
    describe_fault,
    ranking_request,
    room_request,
    rooms_of,
    units_of,
)
from moorage.place.wave.keeping import Keepers
from moorage.place.wave.outcome import Holds, Outcome
from moorage.place.wave.snapshot import Snapshot

_MOST_NOTES = 3


class Wave:
    def __init__(self, snapshot: Snapshot, room: WaveRoom) -> None:
        self._snapshot = snapshot
        self._room = room
        self._groups = {group: dict(placed) for group, placed in snapshot.groups.items()}
        self.budgets = Budgets(snapshot)
        self._moves_left = snapshot.moves_left
        self.keepers = Keepers(snapshot, room, self._groups, self.budgets)
        self.reserved, self.hopeless = self.keepers.reserved, self.keepers.hopeless

    def run(
        self, jobs: Sequence[Job], put_off: Callable[[Job], bool] = lambda _: False
    ) -> Iterator[Outcome]:
        """The outcome of each job that is not a passenger, and is not `put_off` at its turn."""
        self.budgets.count_newcomers(jobs)
        share_of = self.budgets.share if self._snapshot.rules.fair_share else None
        for job, deferred in in_turn(jobs, lambda job: job.entry, share_of):
            if deferred and not job.entry.passenger:
                yield Outcome(job, job.entry.binding, deferred=True)
            if deferred or put_off(job):
                continue
            outcome = self._outcome(job)
            self.budgets.count(outcome)
            self.keepers.consider(outcome)
            if not job.entry.passenger:
                yield outcome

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
        if request:
            self.keepers.keep_from(job)
        ranked = request and ranking_request(job, request)
        if ranked and ranked.demand.is_set and _weighs_every_count(job):
            self._room.settle(ranked, job.clusters)
        # A count may be only a bound, or a moment older than the nodes. Each round corrects one.
        for _ in range(2 * len(job.clusters) + 1):
            rooms = rooms_of(ranked, self._room) if ranked else {}
            outcome = self._propose(job, Situation(rooms, self._groups, resized, job.entry.stuck))
            outcome = self._within_the_limit_on_moves(outcome)
            if outcome.decision is None:
                return outcome
            if ranked and self._room.settle(ranked, outcome.decision.targets or ()):
                continue
            if (holds := self._take(job, request, outcome.decision)) is not None:
                return self._accept(outcome, outcome.decision, holds)
        return self._failed(job, "the room that was counted has no packing onto the nodes")

    def _propose(self, job: Job, situation: Situation) -> Outcome:
        """A drain or a failback if one can be made, and else the decision that is due."""
        binding, fleet, options = job.entry.binding, self._snapshot.fleet, job.options
        assert options is not None
        move = self._weigh_move(job, situation, options) if job.movable else NO_MOVE
        if move.decision:
            return Outcome(job, binding, move.decision, cause=move.why, moves=move.why != STUCK)
        if not (job.due or situation.resized):
            return Outcome(job, catch_up(binding), unmade=move)
        decision = self.budgets.within(job, situation, decide(binding, fleet, situation, options))
        moves = (
            decision.targets is not None
            and not (situation.resized or situation.stuck)
            and loses_to_the_fleet(binding, fleet, options, decision.targets)
        )
        return Outcome(job, binding, decision, {}, job.due or "its pods changed", moves, move)

    def _weigh_move(self, job: Job, situation: Situation, options: Options) -> Move:
        entry, snapshot = job.entry, self._snapshot
        since = entry.able_since
        move = weigh_move(entry.binding, snapshot.fleet, situation, options, since, snapshot.now)
        if move.decision and (objection := self.budgets.objection(job, move.decision.targets)):
            why = f"A move is due ({move.why}), but {objection}"
            return Move(None, why, able_since=since, over_budget=True)
        return move

    def _within_the_limit_on_moves(self, outcome: Outcome) -> Outcome:
        if self._moves_left is None or outcome.moves <= self._moves_left:
            return outcome
        why = f"A move is due ({outcome.cause}), and waits for MOORAGE_MOVES_PER_MINUTE."
        entry, at = outcome.job.entry, self._snapshot.next_move_at
        return Outcome(outcome.job, entry.binding, unmade=Move(None, why, (), at, entry.able_since))

    def _take(self, job: Job, request: RoomRequest | None, decision: Decision) -> Holds | None:
        if decision.targets is None:
            return {}
        if request is None:
            return dict.fromkeys(job.entry.held_in)
        targets = units_of(job.entry.binding, decision.targets)
        return self._room.take(request, targets, decision.respects_room)

    def _accept(self, outcome: Outcome, decision: Decision, holds: Holds) -> Outcome:
        """Record the decision, and let those that follow see it."""
        if notes := _remarks(outcome.job, decision):
            outcome.decision = decision = replace(
                decision, message=" ".join([decision.message, *notes])
            )
        outcome.binding = binding = record(outcome.binding, decision, self._snapshot.now)
        outcome.holds = holds
        if self._moves_left is not None:
            self._moves_left -= outcome.moves
        if decision.targets is not None and not outcome.job.entry.passenger:
            for group in binding.groups.values():
                self._groups.setdefault(group, {})[binding.key] = set(decision.targets)
        return outcome

    def _failed(self, job: Job, message: str) -> Outcome:
        decision = Decision(Reason.SCHEDULER_ERROR, message)
        after = record(job.entry.binding, decision, self._snapshot.now)
        return Outcome(job, after, decision, cause=job.due or "a fault")


def _remarks(job: Job, decision: Decision) -> list[str]:
    """Sentences that follow Karmada's message."""
    if not (targets := decision.targets):
        return []
    before = job.entry.binding.targets if job.entry.stuck else {}
    left = [n for n in job.entry.stuck if n in before and targets.get(n, -1) < before[n]]
    moved = [f"Moved from {', '.join(left)}, where its pods could not start."] if left else []
    return moved + job.notes(targets)[:_MOST_NOTES]


def _weighs_every_count(job: Job) -> bool:
    """Whether less room in a cluster that is not chosen could change the choice."""
    placement = job.entry.binding.spec.placement
    by_group = placement is not None and group_constraint(placement) is not None
    return by_group or job.movable or (job.options is not None and job.options.prefer == TIGHTEST)
