"""What is stored in Redis, as the input of a decision that is only tried."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from moorage.api.binding import APPLIED_PLACEMENT, Binding
from moorage.cli.reading.manifests import Manifests, Objects
from moorage.cli.reading.work import Work, work_in
from moorage.estimate.member.cluster_facts import cluster_facts
from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.jobs import Entry
from moorage.place.wave.snapshot import Snapshot, by_namespace
from moorage.store.bindings.records import Record, all_records, read_records
from moorage.store.connection import Store
from moorage.store.operating.listing import keys_on
from moorage.store.rules import rules_of
from moorage.store.waves.entries import entry_of
from moorage.store.waves.snapshot import Snapshots

T = TypeVar("T")


def stored_state(store: Store, records: Iterable[Record]) -> tuple[list[Entry], Snapshot]:
    return _beside_keepers(store, Manifests(), list(map(_entry, records)))


def submitted_work(store: Store, work: Sequence[Work]) -> tuple[list[Entry], Snapshot]:
    """A job that has finished starts a new run."""
    records = read_records(store, [binding.key for binding, _ in work])
    running = (record for record in records if not record.binding.is_finished)
    return _beside_keepers(store, Manifests(), _as_applied(work, running))


def live_work(
    store: Store, manifests: Manifests, lost: Collection[str]
) -> tuple[list[Entry], Snapshot]:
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
    return _beside_keepers(store, manifests, _as_applied(work, records))


def _beside_keepers(
    store: Store, manifests: Manifests, entries: list[Entry]
) -> tuple[list[Entry], Snapshot]:
    """As in a wave, the waiting bindings that keep room ride along, and get no outcome."""
    snapshot, keys = live_snapshot(store, manifests, entries), {e.binding.key for e in entries}
    return [*entries, *(e for e in snapshot.keepers() if e.binding.key not in keys)], snapshot


def _as_applied(work: Sequence[Work], records: Iterable[Record]) -> list[Entry]:
    entries = {record.binding.key: _entry(record) for record in records}
    for binding, workload in work:
        stored = entries.get(binding.key)
        if stored and _is_the_same(binding, stored.binding):
            binding = _carried_on(binding, stored.binding)
            entries[binding.key] = replace(stored, binding=binding, workload=workload)
        else:
            entries[binding.key] = Entry(binding, workload)
    return list(entries.values())


def live_snapshot(store: Store, manifests: Manifests, entries: Sequence[Entry] = ()) -> Snapshot:
    """The stored fleet, with the files' clusters and policies in place of its own."""
    snapshot = _snapshot(store, entries)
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


def _snapshot(store: Store, entries: Sequence[Entry]) -> Snapshot:
    """It shows where things would end up, however slowly the limit on moves lets them."""
    return replace(Snapshots(store).read([entry.binding for entry in entries]), moves_left=None)


def _entry(record: Record) -> Entry:
    return entry_of(record, fleet_version="any other", passenger=False)


def _is_the_same(given: Binding, stored: Binding) -> bool:
    return len({given.metadata.uid, stored.metadata.uid} - {""}) < 2


def _carried_on(given: Binding, stored: Binding) -> Binding:
    """As with an event, what Moorage has written stays unless the given binding has its own."""
    new, old = given.to_dict(), stored.to_dict()
    new["spec"].setdefault("clusters", old["spec"].get("clusters", []))
    new.setdefault("status", old.get("status", {}))
    if applied := stored.metadata.annotations.get(APPLIED_PLACEMENT):
        new["metadata"].setdefault("annotations", {}).setdefault(APPLIED_PLACEMENT, applied)
    return Binding.model_validate(new)
