"""What waits, in the order in which it would be served."""

from collections import defaultdict
from collections.abc import Iterator, Set
from typing import NamedTuple

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.schedule.attempt import prepare
from moorage.schedule.budgets import dominant_share
from moorage.schedule.explain.ahead import expected_starts
from moorage.schedule.queue import Queue, class_name
from moorage.schedule.record import Record, State
from moorage.schedule.use import use_of
from moorage.store.bindings.records import keys_in, read_states
from moorage.store.connection import Store
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.tenants import Tenant, fleet_total, read_tenants
from moorage.store.snapshot import Snapshots


class Waiter(NamedTuple):
    position: int
    record: Record


def waiters(store: Store) -> Iterator[Waiter]:
    records = sorted(read_states(store, keys_in(store, "queued")), key=lambda r: r.order)
    in_order = _by_share(store, records) if store.settings.fair_share else records
    return (Waiter(position, record) for position, record in enumerate(in_order, start=1))


def position_of(store: Store, record: Record) -> int | None:
    found = (w.position for w in waiters(store) if w.record.key == record.key)
    return next(found, None) if record.is_queued else None


def starts_of(store: Store, keys: Set[str]) -> dict[str, float]:
    """The expected starts of those that have one."""
    with store.reaching():
        has_time_limits = store.redis.exists(store.key("timed"))
    return expected_starts(Snapshots(store).read(()), keys) if has_time_limits and keys else {}


def seconds_to_retry(store: Store, record: Record) -> float | None:
    """How long until its class's next timed retry, if it has one."""
    with store.reaching():
        due = store.redis.zscore(store.key("retries"), class_name(record))
    return max(0.0, due - store.now()) if due and record.attempts else None


def _by_share(store: Store, records: list[Record]) -> Iterator[Record]:
    """As the scheduler would serve them if each found room, and so raised its namespace's share."""
    snapshot, total = Snapshots(store).read_fleet(), fleet_total(store, FleetCache(store))
    tenants, sizes = defaultdict(Tenant, read_tenants(store, total)), dict[str, Amounts]()
    shares = {name: tenant.share / tenant.weight for name, tenant in tenants.items()}
    queue, by_key = Queue(0, lambda name: shares.get(name, 0)), {r.key: r for r in records}
    for record in records:
        queue.put(record.but(state=State.DUE))
    while first := queue.first():
        queue.remove(first.key)
        yield by_key[first.key]
        if (name := class_name(first)) not in sizes:
            more = use_of(prepare(first, snapshot), {"any": first.binding.spec.replicas}, snapshot)
            add_to(more, first.use or {}, -1)
            sizes[name] = {resource: amount for resource, amount in more.items() if amount > 0}
        tenant = tenants[first.namespace]
        add_to(tenant.use, sizes[name])
        shares[first.namespace] = dominant_share(tenant.use, total, tenant.weight)
