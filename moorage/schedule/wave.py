"""A wave: bindings decided in the queue's order, each seeing what the earlier ones took.

For each binding: count, propose, leave kept room alone, try node pools, preempt, limit moves, hold.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from moorage.api.binding import Binding, Reason
from moorage.api.errors import Unavailable
from moorage.api.quantity import Amounts
from moorage.estimate.member.hold import Hold, frees_room
from moorage.estimate.wave.vacating import Vacating
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.decision import Cause, Decision, Situation
from moorage.place.inputs.demand import has_volumes, units
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import Options
from moorage.place.standing import SHORT_OF_ROOM
from moorage.place.steps.decide import decide
from moorage.place.steps.due import loses_to_the_fleet
from moorage.place.steps.moving import NO_MOVE, Move, may_move, weigh_move
from moorage.place.steps.record import catch_up, record, record_suspension
from moorage.schedule.attempt import RESIZED, Attempt, describe_fault, room_request, situation_of
from moorage.schedule.keeping import Keepers
from moorage.schedule.kept_budget import kept_from
from moorage.schedule.moves import with_overlap
from moorage.schedule.outcome import Holds, Outcome
from moorage.schedule.preempting import Preemptor
from moorage.schedule.prospects import Prospects
from moorage.schedule.queue import CouldStart
from moorage.schedule.record import Record
from moorage.schedule.rooms import rooms_of
from moorage.schedule.settling import settle
from moorage.schedule.state import Schedule
from moorage.schedule.waiting import likeness_of, wake_of


class Wave:
    """Records change as it goes. It takes room from its own copies of the members until `close`."""

    def __init__(self, schedule: Schedule, room: WaveRoom) -> None:
        self._schedule, self._snapshot, self.room = schedule, schedule.snapshot, room
        self._budgets = schedule.budgets
        self.keepers = Keepers(schedule, room)
        self._moves_left = schedule.snapshot.moves_left
        self._holds: dict[tuple[str, str], Hold | None] = {}
        self._victims: set[str] = set()
        self._cannot_preempt: set[str] = set()
        self._prospects: Prospects | None = None

    def run(self, attempt_at: Callable[[Record], Attempt | None]) -> Iterator[Outcome]:
        """It ends when no binding could start, or `attempt_at` gives none for the next."""
        while found := self._schedule.queue.first(self._prospects_of):
            # A victim must see its pods displace the winner's holds, which takes a new wave.
            if found.key in self._victims or (attempt := attempt_at(found)) is None:
                return
            outcome = self.look_at(attempt)
            self._settle(outcome)
            yield outcome

    def close(self) -> None:
        for (name, key), hold in self._holds.items():
            self._schedule.holds_in(name).promise(key, hold, self._snapshot.now)

    def look_at(self, attempt: Attempt) -> Outcome:
        """Its outcome, which takes room in the wave and changes no record."""
        self._prospects = None
        try:
            outcome = self._outcome(attempt)
            if attempt.binding.is_bridged:
                outcome.binding = with_overlap(self._schedule, outcome)
            for each in (*outcome.victims, outcome):
                is_resized = each.decision is None or (each.decision.is_applied and each is outcome)
                each.use, each.has_pods_left = self._schedule.use_after(
                    each.attempt, each.binding.targets, is_resized
                )
            self._note_what_it_waits_for(outcome)
        except Unavailable:
            raise
        except Exception as error:  # One binding's fault must not cost the others their decisions.
            outcome = self._failed(attempt, describe_fault(error))
            outcome.use = attempt.record.use or {}
            outcome.wake = wake_of(outcome, False, self._snapshot.now)
        return outcome

    def _prospects_of(self, waiting: Record) -> tuple[CouldStart, bool]:
        is_lifted = self.keepers.lift_for(waiting, waiting.preemptible)
        if self.keepers.lend(waiting.limit) or is_lifted or self._prospects is None:
            self._prospects = self._schedule.prospects(self.room.in_cluster)
        return self._prospects.could_start, bool(self.keepers.kept)

    def _settle(self, outcome: Outcome) -> None:
        grown = set()
        for each in (*outcome.victims, outcome):
            key = each.attempt.record.key
            for name, hold in each.holds.items():
                if name in each.attempt.record.held_in and name in self._snapshot.fleet.clusters:
                    old = self._holds.get((name, key), self._snapshot.member(name).holds.get(key))
                    grown.update([name] * frees_room(old, hold))
                self._holds[name, key] = hold
        self._victims.update(victim.attempt.record.key for victim in outcome.victims)
        settle(self._schedule, outcome)
        if outcome.holds or not self._schedule.queue.is_keeping(outcome.attempt.record.key):
            self.keepers.has_left(outcome.attempt.record.key, bool(outcome.holds))
        if outcome.victims:
            self._cannot_preempt.clear()
        if grown and self._schedule.queue.classes:
            self.keepers.lift()
            self._cannot_preempt.clear()
            self._schedule.room_grew(grown, self._schedule.prospects(self.room.in_cluster))

    def _outcome(self, attempt: Attempt) -> Outcome:
        binding, resized = attempt.binding, attempt.resized
        if attempt.is_suspended:
            released = self.room.release(binding.key, attempt.record.held_in)
            return Outcome(attempt, record_suspension(binding, self._snapshot.now), holds=released)
        if attempt.skipped:
            return Outcome(attempt, binding)
        if attempt.fault:
            return self._failed(attempt, attempt.fault)
        if resized is None:
            resized = self.room.runs_another_shape(room_request(attempt))
        if attempt.due or attempt.movable or resized:
            return self._decide(attempt, resized)
        return Outcome(attempt, catch_up(binding))

    def _decide(self, attempt: Attempt, resized: bool) -> Outcome:
        request = room_request(attempt, resized) if attempt.demand else None
        if request:
            self.room.begin(request)
            self.keepers.lift_for(attempt.record, attempt.is_preemptible)
            self.keepers.lend(attempt.job and attempt.job.limit)
        # A count may be only a bound. Each round corrects one.
        for _ in range(2 * len(attempt.clusters) + 3):
            outcome, situation = self._beside_kept_room(attempt, request, resized)
            if request and (failure := outcome.decision) and failure.shortfall:
                if self.room.settle(request, failure.wanted):
                    continue
                if grown := self._with_new_nodes(request, failure, situation.rooms):
                    request = grown
                    continue
            if request and (won := self._preempt(outcome, request, situation)):
                return won
            outcome = self._within_the_limit_on_moves(outcome)
            if outcome.decision is None:
                return outcome
            if (holds := self._take(attempt, request, outcome.decision)) is not None:
                return self._accept(outcome, outcome.decision, holds)
        return self._failed(attempt, "the room that was counted has no packing onto the nodes")

    def _beside_kept_room(
        self, attempt: Attempt, request: RoomRequest | None, resized: bool
    ) -> tuple[Outcome, Situation]:
        """What it would do with the room that those ahead of it leave."""
        while True:
            rooms = rooms_of(attempt, request, self.room) if request else {}
            now, groups = self._snapshot.now, self._schedule.groups
            situation = situation_of(attempt, rooms, groups, now, resized)
            if request:
                wanted, names = max(attempt.binding.spec.replicas, 1), attempt.clusters
                situation.unchecked = self.room.unchecked(request, names)
                if scattered := self.room.without_a_domain(request, names, wanted):
                    situation.unchecked = scattered | situation.unchecked
            outcome = self._propose(attempt, situation)
            sought = self._sought(outcome, resized) if request else ()
            if not (sought and self.keepers.keep_more(attempt, sought)):
                return self._beside_kept_budget(outcome, situation), situation

    def _beside_kept_budget(self, outcome: Outcome, situation: Situation) -> Outcome:
        """This comes last, since a keeper's expected start says whether it lends its budget."""
        attempt, decision = outcome.attempt, outcome.decision
        if not (decision and decision.targets and attempt.record.namespace in self._budgets.limits):
            return outcome
        kept = self._kept_budget(attempt)
        if kept and outcome.cause is Cause.DUE:
            outcome.decision = self._budgets.within(attempt, situation, decision, kept)
        if attempt.job and attempt.job.limit:
            whole = kept_from(self._schedule, replace(attempt, job=None), lambda _: None)
            outcome.backfilled = bool(self._budgets.objection(attempt, decision.targets, whole))
        return outcome

    def _kept_budget(self, attempt: Attempt) -> Amounts:
        return kept_from(self._schedule, attempt, self.keepers.expected_start)

    def _sought(self, outcome: Outcome, resized: bool) -> Collection[str]:
        """The clusters where it would take room, or try to preempt."""
        if (decision := outcome.decision) is None:
            return ()
        has, candidates = {} if resized else outcome.binding.targets, self._schedule.candidates
        may_preempt = decision.refused and candidates.any_of(outcome.attempt.record.namespace)
        targets = decision.refused if may_preempt else decision.targets or {}
        sought = [name for name, n in targets.items() if n > has.get(name, -1)]
        if decision.lacks_room:
            priority = outcome.attempt.record.priority
            highest = priority - (not self._budgets.has_guarantee(outcome.binding.namespace))
            sought += [name for name in decision.wanted if candidates.any_in(name, highest)]
        return sought

    def _with_new_nodes(
        self, request: RoomRequest, failure: Decision, rooms: Mapping[str, int]
    ) -> RoomRequest | None:
        """Node pools are asked only for what free room leaves short."""
        if not (names := sorted(self._snapshot.fleet.with_pools.intersection(failure.wanted))):
            return None
        free = sum(rooms.get(name, 0) for name in failure.wanted)
        return self.room.with_new_nodes(request, names, max(failure.shortfall - free, 1))

    def _propose(self, attempt: Attempt, situation: Situation) -> Outcome:
        """A drain or a failback if one can be made, and else the decision that is due."""
        binding, fleet, options = attempt.binding, self._snapshot.fleet, attempt.options
        assert options is not None
        move = self._weigh_move(attempt, situation, options) if attempt.movable else NO_MOVE
        if move.decision:
            moves = move.cause is not Cause.STUCK
            return Outcome(attempt, binding, move.decision, {}, move.why, move.cause, moves)
        if not (attempt.due or situation.resized):
            return Outcome(attempt, catch_up(binding), unmade=move)
        decision = decide(binding, fleet, situation, options)
        decision = self._budgets.within(attempt, situation, decision, {})
        moves = (
            decision.targets is not None
            and not (situation.resized or situation.stuck)
            and loses_to_the_fleet(binding, fleet, options, decision.targets)
        )
        why = attempt.due or RESIZED
        return Outcome(attempt, binding, decision, why=why, moves=moves, unmade=move)

    def _weigh_move(self, attempt: Attempt, situation: Situation, options: Options) -> Move:
        snapshot, since = self._snapshot, attempt.record.able_since
        has_data = attempt.demand is not None and has_volumes(attempt.demand)
        move = weigh_move(
            attempt.binding, snapshot.fleet, situation, options, since, snapshot.now, has_data
        )
        if move.decision and (objection := self._budgets.objection(attempt, move.decision.targets)):
            why = f"A move is due ({move.why}), but {objection}"
            return Move(None, why, able_since=since, over_budget=True)
        return move

    def _preempt(
        self, wanting: Outcome, request: RoomRequest, situation: Situation
    ) -> Outcome | None:
        """The outcome with victims, if it lacks room or budget and they would make enough."""
        attempt, failure, candidates = wanting.attempt, wanting.decision, self._schedule.candidates
        if not (failure and (failure.lacks_room or failure.refused)):
            return None
        highest, options = attempt.record.priority, attempt.options
        has_any = any(candidates.any_in(name, highest) for name in failure.wanted)
        if not (
            options
            and options.preempts
            and (has_any or candidates.any_of(attempt.record.namespace))
        ):
            return None
        if self._cannot_preempt and likeness_of(attempt) in self._cannot_preempt:
            return None
        vacating = Vacating(self.room, request)
        search = Preemptor(attempt, vacating, self._schedule, self._kept_budget(attempt))
        if not (pieces := search.pieces(failure, situation.rooms)):
            return None
        situation = replace(situation, rooms=rooms_of(attempt, request, self.room, exact=True))
        if (found := search.cheapest(pieces, situation)) is None:
            self._cannot_preempt.update(filter(None, [likeness_of(attempt)]))
            return None
        won = Outcome(attempt, wanting.binding, found.decision, why=wanting.why)
        won.victims, won.moves = found.victims, len(found.victims)
        if (delayed := self._within_the_limit_on_moves(won)) is not won:
            wanting.unmade = delayed.unmade
            return None
        holds = vacating.take(units(wanting.binding, found.decision.targets or {}), found.vacancies)
        return None if holds is None else self._accept(won, found.decision, holds)

    def _within_the_limit_on_moves(self, outcome: Outcome) -> Outcome:
        if self._moves_left is None or outcome.moves <= self._moves_left:
            return outcome
        cause = "it would preempt others" if outcome.victims else outcome.why
        why = f"A move is due ({cause}), and waits for MOORAGE_MOVES_PER_MINUTE."
        attempt, at = outcome.attempt, self._snapshot.next_move_at
        move = Move(None, why, (), at, attempt.record.able_since, delayed=True)
        return Outcome(attempt, attempt.binding, unmade=move)

    def _take(
        self, attempt: Attempt, request: RoomRequest | None, decision: Decision
    ) -> Holds | None:
        """The holds that change. `None` if there is less room than the decision counted on."""
        if (targets := decision.targets) is None and not attempt.is_called_off:
            return {}
        if request is None:
            return self.room.release(attempt.record.key, attempt.record.held_in)
        if targets is None or not decision.is_applied:  # Only what it gives up changes.
            kept = units(attempt.binding, attempt.binding.targets if targets is None else targets)
            return self.room.take(replace(request, replacing=False), kept, must_fit=False)
        if not attempt.ranked_by and self.room.settle(request, targets):
            return None
        return self.room.take(request, units(attempt.binding, targets), decision.respects_room)

    def _accept(self, outcome: Outcome, decision: Decision, holds: Holds) -> Outcome:
        last = outcome.binding.scheduled
        if remarks := outcome.remarks(self.room.short_for(outcome.binding.key)):
            first = decision.message.removesuffix(".")
            decision = replace(decision, message=f"{first}. {' '.join(remarks)}")
        elif last and SHORT_OF_ROOM in last.message and _changes_nothing(outcome.binding, decision):
            # Replicas that it has already are not counted again.
            decision = replace(decision, message=last.message)
        outcome.decision, outcome.holds = decision, holds
        outcome.backfilled |= bool(self.keepers.kept) and self.keepers.is_lent(holds)
        outcome.binding = record(outcome.binding, decision, self._snapshot.now)
        if self._moves_left is not None:
            self._moves_left -= outcome.moves
        return outcome

    def _failed(self, attempt: Attempt, message: str) -> Outcome:
        decision = Decision(Reason.SCHEDULER_ERROR, message)
        after = record(attempt.binding, decision, self._snapshot.now)
        return Outcome(attempt, after, decision, why=attempt.due or "a fault")

    def _note_what_it_waits_for(self, outcome: Outcome) -> None:
        attempt = outcome.attempt
        is_owed = outcome.has_failed and self._budgets.has_guarantee(attempt.record.namespace)
        outcome.wake = wake = wake_of(outcome, is_owed, self._snapshot.now)
        wake.behind_kept_room = bool(wake.shortage and self.keepers.kept)
        if outcome.decision and outcome.has_failed:
            self._note_its_budget(outcome, outcome.decision)
        if _has_fallen_back(outcome, self._snapshot.fleet):
            wake.at = self._snapshot.now  # The next look finds what its return waits for.
        if outcome.has_failed and attempt.demand and not outcome.binding.spec.clusters:
            wanted = wake.shortage.clusters if wake.shortage else ()
            if (likeness := likeness_of(attempt)) and self.room.is_stranger(attempt.demand, wanted):
                # All of a class are told of a fault, and of its end.
                outcome.likeness = likeness + "!" * (outcome.standing == Reason.SCHEDULER_ERROR)

    def _note_its_budget(self, outcome: Outcome, failure: Decision) -> None:
        """It keeps budget only if it could ever start."""
        attempt, budgets = outcome.attempt, self._budgets
        if attempt.record.namespace not in budgets.limits or attempt.demand is None:
            return
        outcome.wake.behind_kept_room |= failure.reason is Reason.QUOTA_EXCEEDED
        could_fit = failure.lacks_room and self.keepers.if_empty(attempt, failure.wanted)
        need = budgets.need_of(attempt, failure) if failure.refused or could_fit else {}
        if budgets.could_ever_allow(attempt, need):
            outcome.wake.keeps = need


def _has_fallen_back(outcome: Outcome, fleet: Fleet) -> bool:
    options, before, after = outcome.attempt.options, outcome.attempt.binding, outcome.binding
    if options is None or options.failback is None:
        return False
    terms = (each.status.scheduler_observing_affinity_name for each in (before, after))
    return len(set(terms)) > 1 and may_move(after, fleet, options)


def _changes_nothing(binding: Binding, decision: Decision) -> bool:
    return decision.reason is Reason.SUCCESS and decision.targets == binding.targets
