"""Reading a wave's bindings, which its first and its last task both do."""

from dataclasses import dataclass

from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.jobs import Entry, Job, prepare
from moorage.store.bindings.records import Record, read_records
from moorage.store.waves.lease import Lease
from moorage.store.waves.snapshot import Snapshots

LOSSES_BEFORE_RELOAD = 5
_LOSSES_BEFORE_FAILING = 7


@dataclass(frozen=True)
class Cargo:
    fleet_version: str
    fleet: Fleet
    records: dict[str, Record]
    jobs: list[Job]

    @property
    def distrusts_caches(self) -> bool:
        """A binding keeps losing its commit, so a cached member may disagree with the store."""
        return any(record.losses >= LOSSES_BEFORE_RELOAD for record in self.records.values())


def load_cargo(snapshots: Snapshots, wave: str, lease: Lease) -> Cargo:
    version, fleet = snapshots.fleet.read()
    # A binding that has had a newer event since the lease is no longer this wave's.
    own = [r for r in read_records(snapshots.store, lease.bindings) if r.wave == wave]
    riders = [r for r in read_records(snapshots.store, lease.passengers) if r.claiming]
    entries = [entry_of(record, version, passenger=False) for record in own]
    entries += [entry_of(record, version, passenger=True) for record in riders]
    jobs = [prepare(entry, fleet, snapshots.rules) for entry in entries]
    return Cargo(version, fleet, {record.binding.key: record for record in own}, jobs)


def entry_of(record: Record, fleet_version: str, passenger: bool) -> Entry:
    return Entry(
        record.binding,
        record.workload,
        fleet_changed=record.fleet != fleet_version,
        held_in=record.held_in,
        placed_size=record.size,
        stuck=record.stuck,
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
