"""Deciding a wave: in the queue's order, each binding seeing what the earlier ones took.

For each binding: keep room for those ahead, count, propose, preempt, limit moves, hold, record.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from moorage.api.binding import Reason
from moorage.api.errors import Unavailable
from moorage.estimate.wave.vacating import Vacating
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.decision import Decision, Situation
from moorage.place.inputs.demand import units
from moorage.place.inputs.options import Options
from moorage.place.queue.shares import in_turn
from moorage.place.steps.decide import decide
from moorage.place.steps.due import loses_to_the_fleet
from moorage.place.steps.moving import NO_MOVE, OVER_THE_LIMIT, STUCK, Move, may_move, weigh_move
from moorage.place.steps.record import catch_up, record
from moorage.place.wave.budgets import Budgets
from moorage.place.wave.candidates import Candidates
from moorage.place.wave.jobs import Job, describe_fault, room_request
from moorage.place.wave.keeping import Keepers
from moorage.place.wave.outcome import Holds, Outcome
from moorage.place.wave.preempting import Preemptor
from moorage.place.wave.rooms import rooms_of
from moorage.place.wave.snapshot import Snapshot


class Wave:
    def __init__(self, snapshot: Snapshot, room: WaveRoom) -> None:
        self._snapshot = snapshot
        self._room = room
        self.groups = {group: dict(placed) for group, placed in snapshot.groups.items()}
        self.budgets = Budgets(snapshot)
        self._moves_left = snapshot.moves_left
        self._candidates = Candidates(snapshot, self.budgets)
        self.keepers = Keepers(snapshot, room, self.groups, self.budgets)
        self.reserved, self.hopeless = self.keepers.reserved, self.keepers.hopeless

    def run(
        self, jobs: Sequence[Job], put_off: Callable[[Job], bool] = lambda _: False
    ) -> Iterator[Outcome]:
        """The outcome of each job that is not a passenger, and is not `put_off` at its turn."""
        self.budgets.count_newcomers(jobs)
        self._candidates.add(jobs)
        untouched = []
        share_of = self.budgets.share if self._snapshot.rules.fair_share else None
        for job, deferred in in_turn(jobs, lambda job: job.entry, share_of):
            if self._candidates.is_taken(job):
                continue  # Its outcome is among the victims of another's.
            if deferred or self._candidates.is_behind_a_victim(job):
                if not job.entry.passenger:
                    untouched.append(Outcome(job, job.entry.binding, deferred=True))
            elif not put_off(job):
                outcome = self._outcome(job)
                if job in self._candidates:  # One that follows may still preempt it.
                    untouched.append(outcome)
                elif not job.entry.passenger:
                    yield outcome
        yield from (each for each in untouched if not self._candidates.is_taken(each.job))

    def _outcome(self, job: Job) -> Outcome:
        try:
            outcome = self._look_at(job)
            self.budgets.count(outcome)
            self.keepers.consider(outcome)
            self._candidates.note(outcome)
        except Unavailable:
            raise
        except Exception as error:  # One binding's fault must not cost the others their decisions.
            outcome = self._failed(job, describe_fault(error))
            outcome.use = job.entry.use or {}
        return outcome

    def _look_at(self, job: Job) -> Outcome:
        binding, resized = job.entry.binding, job.resized
        if job.skipped:
            return Outcome(job, binding)
        if job.fault:
            return self._failed(job, job.fault)
        if resized is None:
            resized = self._room.runs_another_shape(room_request(job, binding))
        if job.due or job.movable or resized:
            return self._decide(job, resized)
        return Outcome(job, catch_up(binding))

    def _decide(self, job: Job, resized: bool) -> Outcome:
        request = room_request(job, job.entry.binding, resized) if job.demand else None
        if request:
            self.keepers.keep_from(job)
        # A count may be only a bound, or a moment older than the nodes. Each round corrects one.
        for _ in range(2 * len(job.clusters) + 3):
            rooms = rooms_of(job, request, self._room) if request else {}
            situation = Situation(rooms, self.groups, resized, job.entry.stuck)
            outcome = self._propose(job, situation)
            if request and outcome.decision and outcome.decision.shortfall:
                if grown := self._with_new_nodes(request, outcome.decision, rooms):
                    request = grown
                    continue
                if won := self._preempt(outcome, request, situation):
                    return won
            outcome = self._within_the_limit_on_moves(outcome)
            if outcome.decision is None:
                return outcome
            if (holds := self._take(job, request, outcome.decision)) is not None:
                return self._accept(outcome, outcome.decision, holds)
        return self._failed(job, "the room that was counted has no packing onto the nodes")

    def _with_new_nodes(
        self, request: RoomRequest, failure: Decision, rooms: Mapping[str, int]
    ) -> RoomRequest | None:
        """Node pools are asked only for what free room leaves short."""
        if not (names := sorted(self._snapshot.fleet.with_pools.intersection(failure.wanted))):
            return None
        free = sum(rooms.get(name, 0) for name in failure.wanted)
        return self._room.with_new_nodes(request, names, max(failure.shortfall - free, 1))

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

    def _preempt(
        self, wanting: Outcome, request: RoomRequest, situation: Situation
    ) -> Outcome | None:
        """The outcome with victims, if it lacks room and they would make enough."""
        job, failure = wanting.job, wanting.decision
        if not (failure and failure.lacks_room) or job.entry.passenger:
            return None
        found = None
        if pieces := self._candidates.of(job):
            situation = replace(situation, rooms=rooms_of(job, request, self._room, exact=True))
            vacating = Vacating(self._room, request)
            search = Preemptor(
                job, situation, self._candidates.jobs, vacating, self._snapshot, self.budgets
            )
            found = search.cheapest(pieces, failure.wanted)
        if found is None:
            self._candidates.were_in_vain_for(job)
            if self._candidates.are_pending_for(job):
                wanting.again_at = self._snapshot.now
            return None
        won = Outcome(job, wanting.binding, found.decision, cause=wanting.cause)
        won.victims, won.credit, won.moves = found.victims, found.credit, len(found.victims)
        if (delayed := self._within_the_limit_on_moves(won)) is not won:
            wanting.unmade = delayed.unmade
            return None
        targets = units(wanting.binding, found.decision.targets or {})
        holds = vacating.take(targets, found.vacancies)
        return None if holds is None else self._accept(won, found.decision, holds)

    def _within_the_limit_on_moves(self, outcome: Outcome) -> Outcome:
        if self._moves_left is None or outcome.moves <= self._moves_left:
            return outcome
        cause = "it would preempt others" if outcome.victims else outcome.cause
        why = f"A move is due ({cause}), and {OVER_THE_LIMIT}."
        entry, at = outcome.job.entry, self._snapshot.next_move_at
        return Outcome(outcome.job, entry.binding, unmade=Move(None, why, (), at, entry.able_since))

    def _take(self, job: Job, request: RoomRequest | None, decision: Decision) -> Holds | None:
        """The holds that change. `None` if there is less room than the decision counted on."""
        if decision.targets is None:
            return {}
        if request is None:
            return dict.fromkeys(job.entry.held_in)
        if not job.ranked_by and self._room.settle(request, decision.targets):
            return None
        targets = units(job.entry.binding, decision.targets)
        return self._room.take(request, targets, decision.respects_room)

    def _accept(self, outcome: Outcome, decision: Decision, holds: Holds) -> Outcome:
        """Record the decision, and let those that follow see it."""
        if remarks := outcome.remarks():
            first = decision.message.removesuffix(".")
            decision = replace(decision, message=f"{first}. {' '.join(remarks)}")
        outcome.decision, outcome.holds = decision, holds
        outcome.binding = record(outcome.binding, decision, self._snapshot.now)
        if _has_fallen_back(outcome, self._snapshot):
            outcome.again_at = self._snapshot.now  # The next look finds what its return waits for.
        if self._moves_left is not None:
            self._moves_left -= outcome.moves
        for each in () if outcome.job.entry.passenger else (outcome, *outcome.victims):
            for group in each.binding.groups.values():
                self.groups.setdefault(group, {})[each.binding.key] = set(each.binding.targets)
        return outcome

    def _failed(self, job: Job, message: str) -> Outcome:
        decision = Decision(Reason.SCHEDULER_ERROR, message)
        after = record(job.entry.binding, decision, self._snapshot.now)
        return Outcome(job, after, decision, cause=job.due or "a fault")


def _has_fallen_back(outcome: Outcome, snapshot: Snapshot) -> bool:
    options, before, after = outcome.job.options, outcome.job.entry.binding, outcome.binding
    if options is None or options.failback is None:
        return False
    terms = (each.status.scheduler_observing_affinity_name for each in (before, after))
    return len(set(terms)) > 1 and may_move(after, snapshot.fleet, options)
