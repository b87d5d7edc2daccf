"""Taking room from bindings that allow it, for one that lacks room."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from moorage.api.binding import Reason
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.wave.vacating import Vacancy, Vacating
from moorage.estimate.wave.wave_room import RoomRequest
from moorage.place.decision import Cause, Decision, Situation
from moorage.place.steps.decide import decide
from moorage.place.steps.record import record_preemption
from moorage.place.steps.victims import Losses, Piece, choose_victims
from moorage.schedule.attempt import Attempt, room_request
from moorage.schedule.outcome import Outcome
from moorage.schedule.state import Schedule


@dataclass(frozen=True, slots=True)
class Preemption:
    decision: Decision
    victims: tuple[Outcome, ...]
    vacancies: Mapping[str, Sequence[Vacancy]]


class Preemptor:
    """One binding's search for victims, for room or for its namespace's budget."""

    def __init__(
        self, attempt: Attempt, vacating: Vacating, schedule: Schedule, kept_budget: Amounts
    ) -> None:
        self._attempt, self._vacating, self._kept = attempt, vacating, kept_budget
        self._snapshot, self._budgets = schedule.snapshot, schedule.budgets
        self._candidates, self._attempts = schedule.candidates, schedule.candidates.attempts
        self._situation = Situation({})
        self._owed: Sequence[str] = ()
        self._open: set[str] = set()
        self._leaving: dict[str, Vacancy] = {}
        self._requests: dict[str, RoomRequest] = {}
        self._vacancies: dict[tuple[str, str, int], Vacancy] = {}
        self._rooms: dict[tuple[str, frozenset[tuple[Piece, int]]], int] = {}

    def pieces(self, failure: Decision, answering: Collection[str]) -> list[Piece]:
        """All that it may take."""
        record, budgets = self._attempt.record, self._budgets
        self._open = set(answering).intersection(failure.wanted or failure.refused)
        short_in = sorted(self._open) if failure.shortfall else []
        if short_in and budgets.has_guarantee(record.namespace):
            able = (name for name in short_in if self._candidates.any_in(name, record.priority))
            short = {r for name in able for r in self._vacating.short_of(name, failure.shortfall)}
            more = budgets.need_of(self._attempt, failure)
            self._owed = budgets.owed(record.namespace, short or more.keys() - {PODS}, more)
        pieces = self._candidates.of(record, short_in, self._owed)
        return [p for p in pieces if self._is_own(p) or not self._open.isdisjoint(p.clusters)]

    def cheapest(self, pieces: Sequence[Piece], situation: Situation) -> Preemption | None:
        """With no victim if earlier ones leave enough. Else those of the lowest priority first."""
        self._situation = situation
        for name in self._open:
            owners = self._candidates.leaving(name, self._snapshot.member(name).facts.owners())
            if vacancy := self._vacating.leaving(name, owners):
                self._leaving[name] = vacancy
        if self._leaving and self._suffice([]):
            return self._preemption({})
        for priority in sorted({piece.priority for piece in pieces}):
            up_to = [piece for piece in pieces if piece.priority <= priority]
            if losses := choose_victims(up_to, self._suffice, self._trimmed):
                return self._preemption(losses)
        return None

    def _suffice(self, pieces: Sequence[Piece]) -> bool:
        return self._enough({piece: piece.replicas for piece in pieces}) is not None

    def _enough(self, losses: Losses) -> Decision | None:
        decision = self._decision(self._rooms_after(losses))
        return decision if decision and self._affords(decision, losses) else None

    def _affords(self, decision: Decision, losses: Losses) -> bool:
        if self._attempt.record.namespace not in self._budgets.limits:
            return True
        beside = dict(self._kept)
        for piece, lost in losses.items():
            if self._is_own(piece):
                add_to(beside, self._freed(piece, lost), -1)
        return not self._budgets.objection(self._attempt, decision.targets, beside)

    def _trimmed(self, pieces: Sequence[Piece]) -> Losses | None:
        """In each cluster, the piece that gains most by it keeps the replicas that it can."""
        losses = {piece: piece.replicas for piece in pieces}
        for name in sorted({piece.clusters[0] for piece in pieces if piece.divisible}):
            options = [
                ((lost := self._fewest(piece, losses)) - piece.replicas, piece.youth, lost, piece)
                for piece in pieces
                if piece.clusters == (name,) and piece.divisible and piece.replicas > 1
            ]
            if options:
                *_, lost, piece = min(options, key=lambda option: option[:2])
                losses[piece] = lost
        if (decision := self._enough(losses)) is None:
            return None
        for piece in pieces:
            is_elsewhere = (decision.targets or {}).keys().isdisjoint(piece.clusters)
            others = {each: lost for each, lost in losses.items() if each != piece}
            if is_elsewhere and self._affords(decision, others):
                return None
        return losses if self._spares_guarantees(losses) else None

    def _fewest(self, piece: Piece, losses: Losses) -> int:
        """How many replicas it must lose beside the other losses."""
        name, rooms, lost = piece.clusters[0], self._rooms_after(losses), 1
        if name in self._open:
            need = bisect_left(range(rooms[name]), True, key=partial(self._fits, rooms, name))
            others = self._in(name, {p: n for p, n in losses.items() if p != piece})
            lost = self._vacating.fewest(name, others, self._request(piece.key), need)
        if self._is_own(piece) and (decision := self._decision(rooms)):
            counts = range(piece.replicas)
            return bisect_left(
                counts, True, lost, key=lambda n: self._affords(decision, losses | {piece: n})
            )
        return lost

    def _spares_guarantees(self, losses: Losses) -> bool:
        """An equal gives way only while its namespace is above its guarantee."""
        lost: dict[str, Counter[str]] = defaultdict(Counter)
        last: dict[str, list[Amounts]] = defaultdict(list)
        for piece, replicas in losses.items():
            namespace = self._attempts[piece.key].record.namespace
            lost[namespace].update(self._freed(piece, replicas))
            if piece.priority == self._attempt.record.priority:
                last[namespace].append(self._freed(piece, 1 if piece.divisible else replicas))
        return all(
            any(self._budgets.borrows(name, self._owed, lost[name] - Counter(one)) for one in ones)
            for name, ones in last.items()
        )

    def _is_own(self, piece: Piece) -> bool:
        """Whether it counts in the binding's budget."""
        namespace = self._attempts[piece.key].record.namespace
        return namespace == self._attempt.record.namespace and namespace in self._budgets.limits

    def _freed(self, piece: Piece, lost: int) -> Amounts:
        victim = self._attempts[piece.key]
        if piece.whole:
            return victim.record.use or self._budgets.use_of(victim, victim.binding.targets)
        return self._budgets.use_of(victim, {piece.clusters[0]: lost})

    def _preemption(self, losses: Losses) -> Preemption:
        decision = self._decision(self._rooms_after(losses))
        assert decision is not None
        vacancies = {
            name: own
            for name in self._open.intersection(decision.targets or ())
            if (own := self._in(name, losses))
        }
        victims = []
        for key, staying in self._staying(losses).items():
            attempt, winner = self._attempts[key], self._attempt.binding.key
            left = {n: v.hold for n, own in vacancies.items() for v in own if v.binding == key}
            holds = {
                n: left.get(n) for n in attempt.record.held_in if n in left or n not in staying
            }
            binding, lost = record_preemption(attempt.binding, staying, winner, self._snapshot.now)
            why = f"preempted by {winner}"
            victims.append(Outcome(attempt, binding, lost, holds, why, Cause.PREEMPTED))
        return Preemption(decision, tuple(victims), vacancies)

    def _staying(self, losses: Losses) -> dict[str, dict[str, int]]:
        """Each victim's targets afterwards."""
        targets = {piece.key: self._attempts[piece.key].binding.targets for piece in losses}
        for piece, lost in losses.items():
            if piece.whole:
                targets[piece.key] = {}
            elif lost < piece.replicas:
                targets[piece.key][piece.clusters[0]] -= lost
            else:
                del targets[piece.key][piece.clusters[0]]
        return targets

    def _rooms_after(self, losses: Losses) -> dict[str, int]:
        by_cluster: dict[str, Losses] = defaultdict(dict, {name: {} for name in self._leaving})
        for piece, lost in losses.items():
            for name in self._open.intersection(piece.clusters):
                by_cluster[name][piece] = lost
        rooms = dict(self._situation.rooms)
        for name, own in by_cluster.items():
            if (state := (name, frozenset(own.items()))) not in self._rooms:
                self._rooms[state] = self._vacating.room(name, self._in(name, own))
            rooms[name] = self._rooms[state]
        return rooms

    def _in(self, name: str, losses: Losses) -> list[Vacancy]:
        found = [self._leaving[name]] if name in self._leaving else []
        for piece, replicas in losses.items():
            if name in piece.clusters:
                request = self._request(piece.key)
                lost = request.current[name] if piece.whole else replicas
                if (which := (piece.key, name, lost)) not in self._vacancies:
                    self._vacancies[which] = self._vacating.vacancy(request, name, lost)
                found.append(self._vacancies[which])
        return found

    def _fits(self, rooms: dict[str, int], name: str, room: int) -> bool:
        return self._decision(rooms | {name: room}) is not None

    def _decision(self, rooms: Mapping[str, int]) -> Decision | None:
        assert self._attempt.options is not None
        options = replace(self._attempt.options, partial=False)
        situation = replace(self._situation, rooms=rooms)
        decision = decide(self._attempt.binding, self._snapshot.fleet, situation, options)
        return decision if decision.reason is Reason.SUCCESS and decision.respects_room else None

    def _request(self, key: str) -> RoomRequest:
        if key not in self._requests:
            self._requests[key] = room_request(self._attempts[key])
        return self._requests[key]
