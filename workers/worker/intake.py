"""Taking events off the stream and into the schedule, in their order."""

import logging

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.errors import InvalidInput
from moorage.api.events import Event, Reference, stream_order
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.api.policies.override import OVERRIDE_KINDS, OverridePolicy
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
from moorage.workers.worker.crashes import Crashes
from moorage.workers.worker.pulse import Pulse

log = logging.getLogger(__name__)

_READ_AT_ONCE = 1000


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
        self.is_amid_a_batch = False
        """The next event must be queued before any is decided."""

    def take(self) -> int:
        """Returns how many events it took. They leave the stream with the next write."""
        entries = events.read_entries(self._store, self.last, _READ_AT_ONCE)
        self.is_amid_a_batch = bool(entries) and entries[-1].has_more
        if not entries:
            return 0
        messages = [self._validate(entry) for entry in entries]
        self._look_at("")
        subjects = (message.object for message in messages if isinstance(message, Event))
        bindings = (subject for subject in subjects if isinstance(subject, Binding))
        tombstones = events.read_tombstones(self._store, bindings)
        for entry, message in zip(entries, messages, strict=True):
            self._look_at(entry.id)
            self._apply(entry.id, message, tombstones)
            self._crashes.forget(entry.id)
        self._look_at("")
        self.last = entries[-1].id
        milliseconds, sequence = stream_order(self.last)
        self._writer.add("XTRIM", "events", "MINID", f"{milliseconds}-{sequence + 1}")
        return len(entries)

    def _look_at(self, event: str) -> None:
        self._pulse.beat()
        self._crashes.look_at(event)

    def _validate(self, entry: Entry) -> Message:
        if self._crashes.is_blamed(entry.id):
            return events.refused(entry, InvalidInput("taking it in ends or stalls the scheduler"))
        self._look_at(entry.id)
        return events.validate(entry)

    def _apply(self, event: str, message: Message, tombstones: dict[str, Tombstone]) -> None:
        schedule = self._schedule
        match message:
            case Event(Binding() as binding):
                put_binding(schedule, event, binding, message.workload, tombstones)
                log.debug(
                    "Read an event",
                    extra={"action": "intake", "binding": binding.key, "event": event},
                )
            case Event(Cluster() as cluster):
                self.fleet.put_cluster(cluster)
                take_cluster(self._members.holds_in(cluster.name), cluster, schedule.now)
            case Event(Budget() as budget):
                schedule.put_budget(budget.key, budget)
            case Event(OverridePolicy() as policy):
                self.fleet.put_override(policy.key, policy)
            case Event(Reference() as named):
                self._end(event, named, message.finished)
            case FirstReport(member):
                self.fleet.add_member(member)
            case Stuck(key, replicas):
                schedule.report_stuck(key, replicas)
            case Refused(text, error):
                most = "MAXLEN", "~", self._store.settings.max_dead_letters
                fields = "event", text, "error", error, "event_id", event
                self._writer.add("XADD", "dead", *most, "*", *fields)

    def _end(self, event: str, named: Reference, finished: bool) -> None:
        if named.kind == "Cluster":
            self.fleet.delete_cluster(named.key)
            self._members.leave(self._writer, named.key, self._schedule.now)
        elif named.kind == BUDGET_KIND:
            self._schedule.put_budget(named.key, None)
        elif named.kind in OVERRIDE_KINDS:
            self.fleet.put_override(named.key, None)
        else:
            (finish_binding if finished else delete_binding)(self._schedule, event, named)
            if named.key not in self._schedule.records:
                self._crashes.forget(named.key)
            log.debug(
                "Read an event", extra={"action": "intake", "binding": named.key, "event": event}
            )
