"""Taking room from bindings that allow it, for one that lacks room."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from moorage.api.binding import Reason
from moorage.estimate.wave.vacating import Vacancy, Vacating
from moorage.estimate.wave.wave_room import RoomRequest
from moorage.place.decision import Cause, Decision, Situation
from moorage.place.steps.decide import decide
from moorage.place.steps.record import record_preemption
from moorage.place.steps.victims import Losses, Piece, choose_victims
from moorage.schedule.attempt import Attempt, room_request
from moorage.schedule.budgets import Budgets, use_of
from moorage.schedule.outcome import Outcome
from moorage.schedule.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Preemption:
    decision: Decision
    victims: tuple[Outcome, ...]
    vacancies: Mapping[str, Sequence[Vacancy]]


class Preemptor:
    """One binding's search for victims."""

    def __init__(
        self,
        attempt: Attempt,
        situation: Situation,
        candidates: Mapping[str, Attempt],
        vacating: Vacating,
        snapshot: Snapshot,
        budgets: Budgets,
    ) -> None:
        self._attempt, self._situation, self._snapshot, self._budgets = (
            attempt,
            situation,
            snapshot,
            budgets,
        )
        self._attempts = candidates
        self._vacating = vacating
        self._requests: dict[str, RoomRequest] = {}
        self._open: set[str] = set()
        self._vacancies: dict[tuple[str, str, int], Vacancy] = {}
        self._rooms: dict[tuple[str, frozenset[tuple[Piece, int]]], int] = {}

    def cheapest(self, pieces: Sequence[Piece], wanted: Sequence[str]) -> Preemption | None:
        """Among victims of the lowest priority first."""
        self._open = self._situation.rooms.keys() & wanted
        pieces = [piece for piece in pieces if not self._open.isdisjoint(piece.clusters)]
        for priority in sorted({piece.priority for piece in pieces}):
            up_to = [piece for piece in pieces if piece.priority <= priority]
            if losses := choose_victims(up_to, self._suffice, self._trimmed):
                return self._preemption(losses)
        return None

    def _suffice(self, pieces: Sequence[Piece]) -> bool:
        return self._decision(self._rooms_after({p: p.replicas for p in pieces})) is not None

    def _trimmed(self, pieces: Sequence[Piece]) -> Losses | None:
        """In each cluster, the piece that gains most by it keeps the replicas that it can."""
        losses = {piece: piece.replicas for piece in pieces}
        for name in sorted({piece.clusters[0] for piece in pieces if piece.divisible}):
            rooms = self._rooms_after(losses)
            need = bisect_left(range(rooms[name]), True, key=partial(self._fits, rooms, name))
            options = []
            for piece in pieces:
                if piece.clusters == (name,) and piece.divisible and piece.replicas > 1:
                    others = self._in(name, {p: n for p, n in losses.items() if p != piece})
                    lost = self._vacating.fewest(name, others, self._request(piece.key), need)
                    options.append((lost - piece.replicas, piece.youth, lost, piece))
            if options:
                *_, lost, piece = min(options, key=lambda option: option[:2])
                losses[piece] = lost
        decision = self._decision(self._rooms_after(losses))
        if not decision or self._budgets.objection(self._attempt, decision.targets):
            return None
        if any((decision.targets or {}).keys().isdisjoint(p.clusters) for p in pieces):
            return None
        return losses if self._spares_guarantees(losses) else None

    def _spares_guarantees(self, losses: Losses) -> bool:
        """An equal gives way only while its namespace keeps all that it is guaranteed."""
        lost: dict[str, Counter[str]] = defaultdict(Counter)
        equals = set()
        for key, staying in self._staying(losses).items():
            victim = self._attempts[key]
            binding = victim.binding
            lost[binding.namespace].update(use_of(victim, binding.targets))
            lost[binding.namespace].subtract(use_of(victim, staying))
            if binding.priority == self._attempt.binding.priority:
                equals.add(binding.namespace)
        return all(self._budgets.can_spare(namespace, +lost[namespace]) for namespace in equals)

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
        by_cluster: dict[str, Losses] = defaultdict(dict)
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
        found = []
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
