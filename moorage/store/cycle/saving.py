"""The schedule's changes as commands: records, their indexes, results, and the totals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

import orjson

from moorage.api.events import stream_order
from moorage.api.quantity import MAX_AMOUNT
from moorage.schedule.changes import Changes
from moorage.schedule.record import Order, Record, State
from moorage.schedule.state import Schedule
from moorage.store.bindings.budgets import budgets_json
from moorage.store.cycle.usage import Ledger
from moorage.store.cycle.write import Value, Writer

_TOMBSTONE_SECONDS = 600
_LOOKED_AT_FOR_AGE = 50


class Saver:
    """It keeps the totals that `status` shows, so that no command has to read every binding."""

    def __init__(self, schedule: Schedule, writer: Writer, ledger: Ledger) -> None:
        self._schedule, self._writer, self._ledger = schedule, writer, ledger
        self._outcomes = Counter(record.reason for record in schedule.records.values())
        self._retries = sum(map(_is_retried, schedule.records.values()))
        self._has_counted_tenants = False
        writer.add("DEL", "retries")
        writer.add("DEL", "outcomes")
        self._save_totals(self._outcomes)

    def save(self) -> None:
        schedule, writer = self._schedule, self._writer
        changes, schedule.changes = schedule.changes, Changes()
        if changes.records:
            self._save_records(changes.records)
        for result in changes.results:
            fields = "result", result.binding, "type", result.type.value, "event_id", result.event
            winner = ("preempted_by", result.preempted_by) if result.preempted_by else ()
            writer.add_result(schedule.now, (*fields, "key", result.key, *winner))
        since = schedule.not_running.since
        writer.set_scores("not-running", {key: since.get(key) for key in changes.not_running})
        use, limits = schedule.budgets.use, schedule.budgets.limits
        writer.set_fields("use", {n: _use_json(use.get(n)) for n in changes.namespaces})
        self._ledger.note({n: use.get(n, {}) for n in changes.namespaces}, schedule.now)
        writer.set_fields("budgets", {n: budgets_json(limits.get(n)) for n in changes.budgets})
        for key, last in changes.tombstones.items():
            if last:
                writer.set_fields(f"deleted:{key}", last._asdict())
            writer.add("EXPIRE", f"deleted:{key}", _TOMBSTONE_SECONDS if last else 0)
        if changes.has_moved:
            writer.add("HSET", "state", "moves", orjson.dumps(schedule.moves))
        classes, rearmed = schedule.queue.classes, schedule.queue.rearmed
        writer.set_scores(
            "retries", {n: classes[n].retry_at if n in classes else None for n in rearmed}
        )
        rearmed.clear()

    def count_tenants(self) -> None:
        """Under fair share, how many bindings of each namespace wait, and which is first."""
        if self._has_counted_tenants:
            return
        queue, lengths, firsts = self._schedule.queue, Counter[str](), dict[str, Order]()
        lines = [[record.order] for record in queue.due.values()]
        lines += (alike.members for alike in queue.classes.values())
        for line in lines if self._schedule.snapshot.rules.fair_share else ():
            if queue.records[(first := line[0]).key].is_queued:
                lengths[first.namespace] += len(line)
                firsts[first.namespace] = min(first, firsts.get(first.namespace, first))
        waits = {firsts[name].key: length for name, length in lengths.most_common()}
        self._writer.set_fields("state", {"tenants": orjson.dumps(waits) if waits else None})
        self._has_counted_tenants = True

    def _save_records(self, changed: Mapping[str, Record | None]) -> None:
        pairs = [(key, old, self._schedule.records.get(key)) for key, old in changed.items()]
        save_records(self._writer, pairs)
        reasons = set()
        for _, old, new in pairs:
            for record, sign in ((old, -1), (new, 1)):
                if record:
                    reasons.add(record.reason)
                    self._outcomes[record.reason] += sign
                    self._retries += sign * _is_retried(record)
            if new and new.state is not State.DUE:
                new.binding_document.shrink()
                new.workload_document.shrink()
        self._save_totals(reasons)
        self._has_counted_tenants &= not self._schedule.snapshot.rules.fair_share

    def _save_totals(self, reasons: Iterable[str]) -> None:
        self._writer.set_fields("outcomes", {r: self._outcomes[r] or None for r in reasons if r})
        due = self._schedule.queue.due
        longest = islice(due.values(), _LOOKED_AT_FOR_AGE)
        events = [stream_order(r.event)[0] / 1000 for r in longest if r.event != r.answered]
        totals = {"due": len(due), "due_since": min(events, default=None), "retries": self._retries}
        self._writer.set_fields("state", totals)


def save_records(
    writer: Writer, changed: Iterable[tuple[str, Record | None, Record | None]]
) -> None:
    """Each is a key with its record as it is stored, and as it is to be."""
    states: dict[str, Value | None] = {}
    objects: dict[str, Value | None] = {}
    indexes: dict[tuple[str, str], list[str]] = defaultdict(list)
    moving: dict[str, float | None] = {}
    for key, old, new in changed:
        if (since := new.moving_since if new else None) != (old.moving_since if old else None):
            moving[key] = since
        states[key] = new.state_json() if new else None
        if not (old and new and _objects(old) == _objects(new)):
            objects[key] = new.objects_json() if new else None
        before, after = (set(record.indexes() if record else ()) for record in (old, new))
        for index in before ^ after:
            indexes["SADD" if index in after else "SREM", index].append(key)
    writer.set_fields("states", states)
    writer.set_fields("objects", objects)
    writer.set_scores("moving", moving)
    for (command, index), keys in indexes.items():
        writer.add_each(command, index, keys)


def _objects(record: Record) -> tuple[object, ...]:
    return record.binding_document, record.workload_document, record.history


def _is_retried(record: Record) -> bool:
    return record.attempts > 0 and record.state is not State.DUE


def _use_json(use: Mapping[str, int] | None) -> bytes | None:
    return orjson.dumps({name: min(n, MAX_AMOUNT) for name, n in use.items()}) if use else None
