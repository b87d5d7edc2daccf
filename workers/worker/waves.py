"""Running one wave: choose its bindings, fan out, and aggregate."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from moorage.estimate.room.batch import is_costly
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.attempt import Attempt
from moorage.schedule.outcome import Outcome
from moorage.schedule.record import Record, State
from moorage.schedule.state import Schedule
from moorage.schedule.wave import Wave
from moorage.store.connection import Store
from moorage.store.cycle.members import Members
from moorage.workers.worker.crashes import Crashes
from moorage.workers.worker.fan_out import SMALL_WAVE, Estimates, FanOut, questions_for
from moorage.workers.worker.pulse import Pulse

# Most woken classes go back to sleep unseen, once the first few have taken the freed room.
_CLASSES_AHEAD = 4
_WHILE_WARY = 100
# A wave of costly bindings is cut short, so that a more urgent one need not wait for all of them.
_SECONDS, _SECONDS_A_BINDING = 0.3, 0.005
_CRASHED = "deciding this binding ends or stalls the scheduler; it will be tried again later"


@dataclass(frozen=True, slots=True)
class Decided:
    estimates: Estimates
    outcomes: list[Outcome]
    seconds: float


@dataclass(frozen=True, slots=True)
class _Chosen:
    """The bindings that a wave is likely to decide. The queue has the last word."""

    attempts: dict[str, Attempt]
    costly: set[str]
    fan_out: FanOut
    fleet: Fleet


class Waves:
    def __init__(
        self, store: Store, schedule: Schedule, members: Members, crashes: Crashes, pulse: Pulse
    ) -> None:
        self._store, self._schedule, self._members = store, schedule, members
        self._crashes, self._pulse = crashes, pulse
        self._size = store.settings.wave_size
        self._next: _Chosen | None = None

    def run(self) -> Decided:
        queue, fleet = self._schedule.queue, self._schedule.snapshot.fleet
        if self._next and (
            self._next.fleet is not fleet or queue.due.keys().isdisjoint(self._next.attempts)
        ):
            self.rest()
        if self._crashes.is_wary:
            self._size = min(self._size, _WHILE_WARY)
        chosen, self._next = self._next or self._choose(queue.upcoming(self._size)), None
        estimates, started = chosen.fan_out.gather(self._pulse.goes_on), time.monotonic()
        # The workers estimate the next wave meanwhile. Holds only shrink room, so those are bounds.
        upcoming = queue.upcoming(len(chosen.attempts) + self._size)
        rest = [r for r in upcoming if r.state is State.DUE and r.key not in chosen.attempts]
        if len(rest) > SMALL_WAVE:
            self._next = self._choose(rest[: self._size])
        outcomes = self._aggregate(chosen, estimates) if self._pulse.goes_on() else []
        self._crashes.look_at("")
        self._size = self._store.settings.wave_size
        if len(outcomes) < len(chosen.attempts):
            self._size = min(self._size, max(2 * len(outcomes), SMALL_WAVE))
        return Decided(estimates, outcomes, time.monotonic() - started)

    def rest(self) -> None:
        """No wave follows for now, and what was estimated for one would grow old."""
        if self._next:
            self._next.fan_out.close()
            self._next = None

    def prepare(self, record: Record) -> Attempt:
        self._look_at(record)
        if self._crashes.is_blamed(record.key):
            return Attempt(record, record.binding, fault=_CRASHED, crashed=True)
        return self._schedule.prepare(record)

    def _look_at(self, record: Record) -> None:
        self._pulse.beat()
        self._crashes.look_at(record.key)

    def _choose(self, upcoming: Iterable[Record]) -> _Chosen:
        attempts, classes = {}, 0
        for record in upcoming:
            classes += record.state is not State.DUE
            if record.state is State.DUE or classes <= _CLASSES_AHEAD:
                attempts[record.key] = self.prepare(record)
        costly = {key for key, attempt in attempts.items() if self._is_costly(attempt)}
        # Past the first few, one array for the fleet counts a cheap demand sooner than a task.
        asking = (
            a for n, (key, a) in enumerate(attempts.items()) if n < SMALL_WAVE or key in costly
        )
        snapshot = self._schedule.snapshot
        questions = questions_for(self._store, asking, snapshot.fleet.clusters)
        self._crashes.look_at("")
        self._pulse.bear_with()
        return _Chosen(
            attempts, costly, FanOut(self._store, questions, len(attempts)), snapshot.fleet
        )

    def _is_costly(self, attempt: Attempt) -> bool:
        if not (attempt.is_counted and attempt.clusters):
            return False
        self._look_at(attempt.record)
        name, counter = attempt.clusters[0], self._schedule.snapshot.estimator.counter
        try:
            return is_costly(counter, self._members.member(name).room, attempt.demand_in(name))
        except Exception:  # It is met again when the binding is decided, and fails only that.
            return True

    def _room(self, attempts: dict[str, Attempt], estimates: Estimates) -> WaveRoom:
        snapshot, asked = self._schedule.snapshot, estimates.questions.demands
        demands = dict.fromkeys(
            [*asked, *(d for attempt in attempts.values() for d in attempt.demands)]
        )
        outdated = {
            n for n, answer in estimates.answers.items() if answer.offset != self._members.offset(n)
        }
        counts = estimates.counts(snapshot.fleet.clusters)
        return WaveRoom(
            snapshot.estimator, snapshot.member, list(demands), counts, outdated, estimates.silent
        )

    def _aggregate(self, chosen: _Chosen, estimates: Estimates) -> list[Outcome]:
        attempts, outcomes = chosen.attempts, list[Outcome]()
        wave, started = Wave(self._schedule, self._room(attempts, estimates)), time.monotonic()
        counted = set(estimates.questions.demands) - estimates.left_out()
        stalling = estimates.stalling()

        def attempt_at(record: Record) -> Attempt | None:
            is_late = time.monotonic() - started > _SECONDS + _SECONDS_A_BINDING * len(outcomes)
            if outcomes and (is_late or len(outcomes) >= self._store.settings.wave_size):
                return None
            attempt, is_costly = attempts.get(record.key), record.key in chosen.costly
            if attempt is None or attempt.record is not record:
                is_costly = self._is_costly(attempt := self.prepare(record))
            # The workers count it side by side in the next wave. A set's bound is cheap.
            uncounted = (not d.is_set and d not in counted for d in attempt.demands)
            if is_costly and outcomes and any(uncounted):
                return None
            if stalling and not stalling.isdisjoint(attempt.demands):
                attempt.crashed = True
            self._look_at(record)
            return attempt

        for outcome in wave.run(attempt_at):
            outcomes.append(outcome)
            key = outcome.attempt.record.key
            (self._crashes.pardon if outcome.attempt.crashed else self._crashes.forget)(key)
        self._pulse.bear_with()
        wave.close()
        return outcomes
