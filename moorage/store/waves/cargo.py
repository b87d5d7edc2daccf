"""Reading a wave's bindings, which its first and its last task both do."""

from dataclasses import dataclass

from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.jobs import Job, prepare
from moorage.store.bindings.records import Record, read_records
from moorage.store.waves.entries import entry_of
from moorage.store.waves.lease import Lease
from moorage.store.waves.snapshot import Snapshots

LOSSES_BEFORE_RELOAD = 5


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
