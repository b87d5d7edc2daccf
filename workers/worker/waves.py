"""Running one wave: choose its bindings, fan out, and aggregate."""

import time
from dataclasses import dataclass

from moorage.estimate.room.batch import is_costly
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.schedule.attempt import Attempt
from moorage.schedule.outcome import Outcome
from moorage.schedule.record import Record, State
from moorage.schedule.state import Schedule
from moorage.schedule.wave import Wave
from moorage.store.connection import Store
from moorage.store.cycle.members import Members
from moorage.workers.worker.crashes import Crashes
from moorage.workers.worker.fan_out import SMALL_WAVE, Estimates, fan_out, questions_for
from moorage.workers.worker.pulse import Pulse

# Most woken classes go back to sleep unseen, once the first few have taken the freed room.
_CLASSES_AHEAD = 4
# A wave of costly bindings is cut short, so that a more urgent one need not wait for all of them.
_SECONDS, _SECONDS_A_BINDING = 0.3, 0.003
_CRASHED = "deciding this binding ends or stalls the scheduler; it will be tried again later"


@dataclass(frozen=True, slots=True)
class Decided:
    estimates: Estimates
    outcomes: list[Outcome]
    seconds: float


class Waves:
    def __init__(
        self, store: Store, schedule: Schedule, members: Members, crashes: Crashes, pulse: Pulse
    ) -> None:
        self._store, self._schedule, self._members = store, schedule, members
        self._crashes, self._pulse = crashes, pulse
        self._size = store.settings.wave_size

    def run(self) -> Decided:
        attempts = self._upcoming()
        costly = {key for key, attempt in attempts.items() if self._is_costly(attempt)}
        # Past the first few, one array for the fleet counts a cheap demand in less time than asking.
        asking = (
            a for n, (key, a) in enumerate(attempts.items()) if n < SMALL_WAVE or key in costly
        )
        questions = questions_for(self._store, asking, self._schedule.snapshot.fleet.clusters)
        self._crashes.look_at("")
        self._pulse.bear_with()
        estimates = fan_out(self._store, questions, len(attempts), self._waiting)
        started = time.monotonic()
        outcomes = self._aggregate(attempts, estimates) if self._pulse.beat() else []
        self._crashes.look_at("")
        most = self._store.settings.wave_size
        self._size = (
            min(most, max(2 * len(outcomes), SMALL_WAVE)) if len(outcomes) < len(attempts) else most
        )
        return Decided(estimates, outcomes, time.monotonic() - started)

    def prepare(self, record: Record) -> Attempt:
        self._look_at(record)
        if self._crashes.is_blamed(record.key):
            return Attempt(record, record.binding, fault=_CRASHED, crashed=True)
        return self._schedule.prepare(record)

    def _look_at(self, record: Record) -> None:
        self._pulse.beat()
        self._crashes.look_at(record.key)

    def _waiting(self) -> bool:
        goes_on = self._pulse.beat()
        self._pulse.bear_with()  # Redis may be slow, and the deadline bounds the wait.
        return goes_on

    def _upcoming(self) -> dict[str, Attempt]:
        attempts, classes = {}, 0
        for record in self._schedule.queue.upcoming(self._size):
            classes += record.state is not State.DUE
            if record.state is State.DUE or classes <= _CLASSES_AHEAD:
                attempts[record.key] = self.prepare(record)
        return attempts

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

    def _aggregate(self, attempts: dict[str, Attempt], estimates: Estimates) -> list[Outcome]:
        outcomes: list[Outcome] = []
        wave, started = Wave(self._schedule, self._room(attempts, estimates)), time.process_time()
        counted = set(estimates.questions.demands) - estimates.left_out()

        def attempt_at(record: Record) -> Attempt | None:
            is_late = time.process_time() - started > _SECONDS + _SECONDS_A_BINDING * len(outcomes)
            if outcomes and (is_late or len(outcomes) >= self._store.settings.wave_size):
                return None
            attempt = attempts.get(record.key)
            if attempt is None or attempt.record is not record:
                attempt = self.prepare(record)
            # The workers count it side by side in the next wave. A set's bound is cheap.
            lacks_counts = any(not d.is_set and d not in counted for d in attempt.demands)
            if outcomes and lacks_counts and self._is_costly(attempt):
                return None
            self._look_at(record)
            return attempt

        for outcome in wave.run(attempt_at):
            outcomes.append(outcome)
            key = outcome.attempt.record.key
            (self._crashes.pardon if outcome.attempt.crashed else self._crashes.forget)(key)
        self._pulse.bear_with()
        wave.close()
        return outcomes
