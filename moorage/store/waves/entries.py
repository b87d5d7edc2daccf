"""A stored binding as a wave takes it."""

from moorage.place.wave.jobs import Entry
from moorage.store.bindings.records import Record

_LOSSES_BEFORE_FAILING = 7


def entry_of(record: Record, fleet_version: str, passenger: bool = False) -> Entry:
    return Entry(
        record.binding,
        record.workload,
        fleet_changed=record.fleet != fleet_version,
        held_in=record.held_in,
        placed_size=record.size,
        stuck=record.stuck,
        use=record.use,
        able_since=record.able_since,
        more_behind=record.more_behind,
        claiming=record.claiming,
        passenger=passenger,
        fault=_fault(record),
        arrival=record.arrival,
        new_event=record.answered != record.event_id,
    )


def _fault(record: Record) -> str:
    if record.crashed:
        return "deciding this binding ends or stalls its worker; it will be tried again alone"
    if record.losses >= _LOSSES_BEFORE_FAILING:
        return f"lost {record.losses} commits in a row, the last over {record.lost_on}"
    return ""
