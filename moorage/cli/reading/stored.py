"""What is stored in Redis, as the input of a decision that is only tried."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from moorage.api.workload import Workload
from moorage.cli.reading.manifests import Manifests, Objects
from moorage.cli.reading.work import Work, work_in
from moorage.estimate.member.cluster_facts import cluster_facts
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.document import Document
from moorage.schedule.intake import carried_on
from moorage.schedule.record import Record
from moorage.schedule.snapshot import Snapshot, by_namespace
from moorage.store.bindings.records import all_records, read_records
from moorage.store.connection import Store
from moorage.store.operating.listing import keys_on
from moorage.store.rules import rules_of
from moorage.store.snapshot import Snapshots

T = TypeVar("T")


def stored_state(store: Store, records: Iterable[Record]) -> tuple[list[Record], Snapshot]:
    return _with_snapshot(store, Manifests(), list(map(_as_if_the_fleet_changed, records)))


def submitted_work(store: Store, work: Sequence[Work]) -> tuple[list[Record], Snapshot]:
    """A job that has finished starts a new run."""
    records = read_records(store, [binding.key for binding, _ in work])
    running = (record for record in records if not record.binding.is_finished)
    return _with_snapshot(store, Manifests(), _as_applied(work, running))


def live_work(
    store: Store, manifests: Manifests, lost: Collection[str]
) -> tuple[list[Record], Snapshot]:
    """The files' bindings as `apply` would leave them, with those on the clusters to be lost.

    If the files have no binding and no workload, it is every stored one. A loss is tried on those
    that are placed, so that one which waits anyway does not pass for a casualty.
    """
    work = work_in(manifests, rules_of(store.settings))
    if work or manifests.workloads.present:
        keys = {binding.key for binding, _ in work}.union(*(keys_on(store, name) for name in lost))
        records: Iterable[Record] = read_records(store, sorted(keys))
    else:
        records = (r for r in all_records(store) if r.binding.targets or not lost)
    return _with_snapshot(store, manifests, _as_applied(work, records))


def _with_snapshot(
    store: Store, manifests: Manifests, records: list[Record]
) -> tuple[list[Record], Snapshot]:
    return records, live_snapshot(store, manifests, records)


def _as_applied(work: Sequence[Work], stored: Iterable[Record]) -> list[Record]:
    records = {record.key: _as_if_the_fleet_changed(record) for record in stored}
    for binding, workload in work:
        known = records.get(binding.key)
        if known and len({binding.metadata.uid, known.uid} - {""}) < 2:
            document = Document(Workload, workload)
            binding = carried_on(binding, known.binding)
            records[binding.key] = known.with_binding(binding, workload_document=document)
        else:
            records[binding.key] = Record.of(binding, workload)
    return list(records.values())


def live_snapshot(store: Store, manifests: Manifests, records: Sequence[Record] = ()) -> Snapshot:
    """The stored fleet, with the files' clusters and policies in place of its own."""
    snapshot = Snapshots(store).read([record.binding for record in records])
    stored = snapshot.fleet
    for cluster in manifests.clusters.values():
        snapshot.member(cluster.name).apply(cluster_facts(cluster))
    clusters = _edited(stored.clusters, manifests.clusters)
    overrides = _edited({p.key: p for p in stored.overrides.policies}, manifests.overrides)
    budgets = {budget.key: budget for some in snapshot.budgets.values() for budget in some}
    return replace(
        snapshot,
        fleet=Fleet(clusters, overrides, stored.cordons),
        budgets=by_namespace(_edited(budgets, manifests.budgets)),
    )


def _edited(stored: Mapping[str, T], given: Objects[T]) -> list[T]:
    replaced = given.present.keys() | given.deleted.keys()
    return [*(value for key, value in stored.items() if key not in replaced), *given.values()]


def _as_if_the_fleet_changed(record: Record) -> Record:
    return record.but(fleet=None)
