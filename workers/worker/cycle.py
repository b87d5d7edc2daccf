"""The scheduler's cycle: take in changes, run a wave, and write."""

import time
from functools import partial

import orjson

from moorage.estimate.estimator import Estimator
from moorage.schedule.holds.timers import tend
from moorage.schedule.snapshot import Snapshot, classes_in
from moorage.schedule.state import Schedule
from moorage.schedule.wake import Backoff
from moorage.store import backoff
from moorage.store.bindings.budgets import namespace_use, stored_budgets
from moorage.store.bindings.records import all_records
from moorage.store.connection import Store
from moorage.store.counters import Total
from moorage.store.cycle.events import await_entry
from moorage.store.cycle.members import Members
from moorage.store.cycle.migration import migrate
from moorage.store.cycle.saving import Saver
from moorage.store.cycle.usage import Ledger
from moorage.store.cycle.write import Writer
from moorage.store.leadership import Leadership
from moorage.store.members.cache import MemberCache
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.controls import Cordon, set_cordon
from moorage.store.operating.switches import Switches
from moorage.store.rules import own_rules, rules_of
from moorage.store.snapshot import stored_classes
from moorage.store.workers import SCHEDULER
from moorage.workers.worker.crashes import Crashes
from moorage.workers.worker.intake import Intake
from moorage.workers.worker.pulse import Pulse
from moorage.workers.worker.reporting import Announcer, add_to_metrics, totals_of
from moorage.workers.worker.waves import Waves

_IDLE_SECONDS, _TEND_SECONDS, _WARY_SECONDS, _TICK = 0.1, 1, 0.5, 1e-6
# Under a flood of events, so many waves' worth are taken in before a wave runs all the same.
_WAVES_AHEAD = 2
_CURVES = {Backoff.QUICK: backoff.QUICK, Backoff.SLOW: backoff.SLOW, Backoff.RARE: backoff.RARE}


class Cycle:
    """One term as the scheduler. After any error it is void, and the next reads Redis afresh."""

    def __init__(
        self,
        store: Store,
        leadership: Leadership,
        cache: MemberCache,
        pulse: Pulse,
        announcer: Announcer,
        switches: Switches,
    ) -> None:
        self._store, self._pulse, self._announcer = store, pulse, announcer
        self._remembered = switches
        switches.keep()
        self._writer = writer = Writer(store, leadership, pulse.bear_with)
        migrate(store, writer, pulse.bear_with)
        self._crashes = Crashes(store, writer)
        self._fleet, self._members = FleetCache(store), Members(store, cache, pulse.bear_with)
        self._schedule = schedule = self._load()
        self._saver = Saver(schedule, writer, Ledger(store, writer, schedule.now))
        self._intake = Intake(store, schedule, self._members, writer, self._crashes, pulse)
        self._waves = Waves(store, schedule, self._members, self._crashes, pulse)
        self._reports: bytes | None = None
        self._switches: bytes | None = None
        self._is_paused, self._tended = False, 0.0
        self._clock = schedule.now - time.monotonic()
        writer.set_fields("state", {"rules": orjson.dumps(own_rules(store.settings))})
        add_to_metrics(writer, {Total.WAVES: {"abandoned": int(self._crashes.follows_a_death)}})
        schedule.set_fleet(schedule.snapshot.fleet)
        self._write()

    def run(self) -> None:
        schedule = self._schedule
        self._crashes.begin_cycle()
        schedule.advance(self._now())
        taken = self._take_events()
        self._follow_the_world(afresh=taken > 0)
        schedule.advance(self._now())
        for key in sorted(schedule.unsized):
            schedule.size(self._waves.prepare(schedule.records[key]))
        self._crashes.look_at("")
        if not self._is_paused and schedule.has_work():
            self._decide()
            return
        self._waves.rest()
        self._write()
        if not taken:
            self._crashes.has_caught_up(schedule.records)
            await_entry(self._store, self._intake.last, _IDLE_SECONDS)

    def close(self) -> None:
        self._waves.rest()
        self._crashes.sign_off()
        self._write()

    def _load(self) -> Schedule:
        store, settings, records = self._store, self._store.settings, []
        for record in all_records(store):
            records.append(record)
            self._pulse.bear_with()
        snapshot = Snapshot(
            self._fleet.read(),
            self._members.member,
            rules_of(settings),
            Estimator(settings.disabled_plugins),
            store.now(),
            budgets=stored_budgets(store),
            use=namespace_use(store),
            classes=stored_classes(store),
            others=records,
        )
        schedule = Schedule(snapshot, self._members.holds_in, _delay)
        records.clear()  # The schedule has them now, and replaces them as it goes.
        with store.reaching():
            schedule.moves = orjson.loads(store.redis.hget(store.key("state"), "moves") or "[]")
            waiting = store.redis.zrange(store.key("not-running"), 0, -1, withscores=True)
        schedule.not_running.since.update((key.decode(), at) for key, at in waiting)
        return schedule

    def _take_events(self) -> int:
        taken, began = self._intake.take(), time.monotonic()
        while taken and taken < _WAVES_AHEAD * self._store.settings.wave_size:
            if self._crashes.is_wary and time.monotonic() > began + _WARY_SECONDS:
                break
            if not (more := self._intake.take()):
                break
            taken += more
        return taken

    def _follow_the_world(self, afresh: bool) -> None:
        """It is read after the events, so whatever was stored before an event is known with it."""
        schedule, members = self._schedule, self._members
        if self._intake.fleet.has_changed or not members.is_saved:
            self._intake.fleet.has_changed = False
            self._write()
        version, reports, switches = self._read_state()
        is_time = time.monotonic() > self._tended + _TEND_SECONDS
        has_new_fleet = (version or b"").decode() != schedule.snapshot.fleet.version
        fleet = self._fleet.read() if has_new_fleet else schedule.snapshot.fleet
        if afresh or is_time or has_new_fleet or reports != self._reports:
            members.catch_up(fleet.clusters)
            self._reports = reports
            self._follow_classes()
        if has_new_fleet:
            schedule.set_fleet(fleet)
        schedule.follow_jobs(members.all, self._pulse.beat)
        if switches != self._switches:
            self._remembered.keep()
            self._writer.set_fields("state", {"switches_seen": switches})
            self._switches = switches
        if is_time:
            self._tend()
        if grown := [name for name, holds in members.all.items() if holds.has_grown]:
            for name in grown:
                members.all[name].has_grown = False
            schedule.room_grew(grown)
        schedule.budgets.forget_total()

    def _follow_classes(self) -> None:
        classes = classes_in(holds.member for holds in self._members.all.values())
        if classes != self._schedule.snapshot.classes:
            self._schedule.set_classes(classes)
            self._writer.set_fields("state", {"classes": orjson.dumps(classes)})

    def _read_state(self) -> tuple[bytes | None, ...]:
        self._pulse.bear_with()
        key, fields = self._store.key, ("written", "paused", "fleet", "reports", "switches")
        with self._store.reaching(), self._store.redis.pipeline() as pipeline:
            pipeline.time().get(key("leader", SCHEDULER)).hmget(key("state"), fields)
            (seconds, microseconds), leader, (written, paused, *rest) = pipeline.execute()
        self._writer.check(written, leader)
        self._clock = seconds + microseconds / 1e6 - time.monotonic()
        self._is_paused = paused is not None
        return tuple(rest)

    def _tend(self) -> None:
        schedule, self._tended = self._schedule, time.monotonic()
        for name, holds in list(self._members.all.items()):
            seconds, lasts = schedule.snapshot.rules.hold_seconds, partial(schedule.outlasts, name)
            for key, pods in tend(holds, self._now(), seconds, lasts).items():
                schedule.report_stuck(key, {name: pods})
        self._members.erase_those_that_left(self._writer, schedule.now)
        self._saver.count_tenants()
        schedule.not_running.look_at_some(schedule.records, self._members.all, schedule.now)
        # Even an idle scheduler writes, and so learns whether the replicas keep up.
        self._writer.set_fields("state", {"tended_at": schedule.now})
        for name in schedule.emptied():
            set_cordon(self._store, name, Cordon.EMPTIED, wait=False)

    def _decide(self) -> None:
        # The workers count on what is stored, and a job's end is not kept waiting for the wave.
        if not self._members.is_saved or self._schedule.changes.results:
            self._write()
        decided = self._waves.run()
        answered = self._schedule.changes.first_answered
        add_to_metrics(self._writer, totals_of(decided, answered, self._now()))
        self._write()
        self._announcer.announce(decided)

    def _write(self) -> None:
        self._pulse.bear_with()
        self._saver.save()
        self._members.save(self._writer)
        if not self._writer.is_empty:
            self._members.saved(self._writer.send())

    def _now(self) -> float:
        """Redis' time, so that workers' clocks may disagree. It never stands still or goes back."""
        return max(self._clock + time.monotonic(), self._schedule.now + _TICK)


def _delay(kind: Backoff, attempts: int) -> float:
    return backoff.delay(_CURVES[kind], attempts)
