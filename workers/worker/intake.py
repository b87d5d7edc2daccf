"""Taking events off the stream and into the schedule, in their order."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from itertools import pairwise

from moorage.api.cluster import Cluster
from moorage.api.errors import InvalidInput
from moorage.api.events import Event, Reference, stream_order
from moorage.api.kinds.kind import End
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.api.policies.override import OVERRIDE_KINDS, OverridePolicy
from moorage.schedule.arrival import Arrival
from moorage.schedule.changes import Tombstone
from moorage.schedule.holds.summaries import take_cluster
from moorage.schedule.intake import delete_binding, finish_binding, put_binding
from moorage.schedule.state import Schedule
from moorage.store.connection import Store
from moorage.store.cycle import events
from moorage.store.cycle.events import Entry, FirstReport, Message, Refused, Stuck
from moorage.store.cycle.fleet import FleetWriter
from moorage.store.cycle.members import Members
from moorage.store.cycle.write import Writer
from moorage.store.rules import own_rules
from moorage.tasks.celery_app import VALIDATE, send
from moorage.workers.worker.crashes import Crashes
from moorage.workers.worker.pulse import Pulse

log = logging.getLogger(__name__)

_WORTH_A_TASK, _IN_A_TASK, _WHILE_WARY = 50, 200, 100
# The scheduler validates for itself what no worker has by then. To Redis, no time is for ever.
_PATIENCE_SECONDS, _NO_PATIENCE = 2, 0.001


class Intake:
    def __init__(
        self,
        store: Store,
        schedule: Schedule,
        members: Members,
        writer: Writer,
        crashes: Crashes,
        pulse: Pulse,
    ) -> None:
        self._store, self._schedule, self._members = store, schedule, members
        self._writer, self._crashes, self._pulse = writer, crashes, pulse
        self.fleet = FleetWriter(store, writer)
        self.last = events.START

    def take(self) -> int:
        """Returns how many events it took. They leave the stream with the next write."""
        most = _WHILE_WARY if self._crashes.is_wary else None
        entries = events.read_entries(self._store, self.last, most=most)
        # A batch is read whole, so that the workers validate the rest while its start is taken in.
        while entries and entries[-1].has_more:
            if not (rest := events.read_entries(self._store, entries[-1].id)):
                break
            # Going past its end would draw in the next batch, and so the whole backlog.
            end = next((n for n, entry in enumerate(rest, 1) if not entry.has_more), None)
            entries += rest[:end]
        for stretch, validated in self._validated(entries):
            self._take(stretch, validated)
        if entries:
            milliseconds, sequence = stream_order(self.last)
            self._writer.add("XTRIM", "events", "MINID", f"{milliseconds}-{sequence + 1}")
        return len(entries)

    def _validated(self, entries: list[Entry]) -> Iterator[tuple[list[Entry], Mapping[str, bytes]]]:
        """Stretches of them, each with what a worker has made of it, if one has in time."""
        if len(entries) < _WORTH_A_TASK:
            yield from [(entries, {})] if entries else ()
            return
        stretches = [entries[n : n + _IN_A_TASK] for n in range(0, len(entries), _IN_A_TASK)]
        ends = [self.last, *(stretch[-1].id for stretch in stretches)]
        kinds, deadline = (
            own_rules(self._store.settings)["kinds"],
            self._store.settings.deadline_seconds,
        )
        replies = [secrets.token_hex(6) for _ in stretches]
        self._pulse.bear_with()
        send(
            VALIDATE,
            (
                {"reply": r, "after": a, "up_to": b, "kinds": kinds}
                for r, (a, b) in zip(replies, pairwise(ends), strict=True)
            ),
            deadline,
        )
        patience = min(deadline, _PATIENCE_SECONDS)
        for stretch, reply in zip(stretches, replies, strict=True):
            self._pulse.bear_with()
            if (validated := events.await_arrivals(self._store, reply, patience)) is None:
                patience = _NO_PATIENCE
            yield stretch, validated or {}

    def _take(self, entries: list[Entry], validated: Mapping[str, bytes]) -> None:
        messages = [self._validate(entry, validated.get(entry.id)) for entry in entries]
        self._look_at("")
        self._pulse.bear_with()
        bindings = (each.binding.model for each in messages if isinstance(each, Arrival))
        tombstones = events.read_tombstones(self._store, bindings)
        for entry, message in zip(entries, messages, strict=True):
            self._look_at(entry.id)
            self._apply(entry.id, message, tombstones)
            self._crashes.forget(entry.id)
        self._look_at("")
        self.last = entries[-1].id

    def _look_at(self, event: str) -> None:
        self._pulse.beat()
        self._crashes.look_at(event)

    def _validate(self, entry: Entry, validated: bytes | None) -> Message:
        if self._crashes.is_blamed(entry.id):
            return events.refused(entry, InvalidInput("taking it in ends or stalls the scheduler"))
        if validated:
            return Arrival.from_json(validated)
        self._look_at(entry.id)
        return events.validate(entry)

    def _apply(self, event: str, message: Message, tombstones: dict[str, Tombstone]) -> None:
        schedule = self._schedule
        match message:
            case Arrival(binding):
                put_binding(schedule, event, message, tombstones)
                log.debug(
                    "Read an event",
                    extra={"action": "intake", "binding": binding.model.key, "event": event},
                )
            case Event(Cluster() as cluster):
                self.fleet.put_cluster(cluster)
                take_cluster(self._members.holds_in(cluster.name), cluster, schedule.now)
            case Event(Budget() as budget):
                schedule.put_budget(budget.key, budget)
            case Event(OverridePolicy() as policy):
                self.fleet.put_override(policy.key, policy)
            case Event(Reference() as named):
                self._end(event, named, message.end)
            case FirstReport(member):
                self.fleet.add_member(member)
            case Stuck(key, replicas):
                schedule.report_stuck(key, replicas)
            case Refused(text, error):
                log.warning(
                    "Refused an event: %s", error, extra={"action": "refuse", "event": event}
                )
                most = "MAXLEN", "~", self._store.settings.max_dead_letters
                fields = "event", text, "error", error, "event_id", event
                self._writer.add("XADD", "dead", *most, "*", *fields)

    def _end(self, event: str, named: Reference, end: End | None) -> None:
        if named.kind == "Cluster":
            self.fleet.delete_cluster(named.key)
            self._members.leave(self._writer, named.key, self._schedule.now)
        elif named.kind == BUDGET_KIND:
            self._schedule.put_budget(named.key, None)
        elif named.kind in OVERRIDE_KINDS:
            self.fleet.put_override(named.key, None)
        else:
            if end:
                finish_binding(self._schedule, event, named, end)
            else:
                delete_binding(self._schedule, event, named)
            if named.key not in self._schedule.records:
                self._crashes.forget(named.key)
            log.debug(
                "Read an event", extra={"action": "intake", "binding": named.key, "event": event}
            )
