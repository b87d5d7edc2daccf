"""Each namespace's use of the fleet, its budget and its wait."""

from collections import defaultdict
from dataclasses import dataclass, field

import orjson

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.member.summary import SUMMARY, Summary
from moorage.schedule.budgets import dominant_share, weight_of
from moorage.store.bindings.budgets import namespace_use, stored_budgets
from moorage.store.bindings.records import read_records
from moorage.store.connection import Store
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.listing import seconds_waited


@dataclass
class Tenant:
    use: Amounts = field(default_factory=dict)
    budget: Amounts = field(default_factory=dict)
    """Of several quotas, the lowest for each resource."""
    weight: float = 1
    share: float = 0
    """The greatest part of any of the fleet's resources that it uses."""


def read_tenants(store: Store, total: Amounts) -> dict[str, Tenant]:
    """The namespaces that use anything or have a budget, the greatest share first."""
    tenants: dict[str, Tenant] = defaultdict(Tenant)
    for name, use in namespace_use(store).items():
        if use := {resource: amount for resource, amount in use.items() if amount}:
            tenants[name] = Tenant(use, share=dominant_share(use, total))
    for name, budgets in stored_budgets(store).items():
        limits = (limit for budget in budgets for limit in budget.limits.items())
        tenants[name].budget = dict(sorted(limits, reverse=True))
        tenants[name].weight = weight_of(budgets)
    for tenant in tenants.values():  # Limits matter only where a budget has them.
        shown = (r for r in tenant.use if r in tenant.budget or not r.startswith("limits."))
        tenant.use = {resource: tenant.use[resource] for resource in shown}
    return dict(sorted(tenants.items(), key=lambda item: (-item[1].share, item[0])))


def tenant_waits(store: Store, most: int) -> dict[str, tuple[int, float]]:
    """Under fair share, the longest queues: the length of each, and the wait of its first."""
    with store.reaching():
        lengths, now = (
            orjson.loads(store.redis.hget(store.key("state"), "tenants") or "{}"),
            store.now(),
        )
    return {
        record.namespace: (lengths[record.key], seconds_waited(record, now))
        for record in read_records(store, list(lengths)[:most])
    }


def fleet_total(store: Store, fleet: FleetCache) -> Amounts:
    """What is allocatable in all clusters, without reading their nodes."""
    with store.reaching(), store.redis.pipeline(transaction=False) as pipeline:
        for name in fleet.read().clusters:
            pipeline.hget(store.key("member", name), "allocatable")
            pipeline.hget(store.key("facts", name), SUMMARY)
        replies = pipeline.execute()
    total: Amounts = {}
    for nodes, summary in zip(replies[::2], replies[1::2], strict=True):
        allocatable = orjson.loads(nodes or "{}")
        add_to(total, allocatable or (Summary.from_fact(summary).allocatable if summary else {}))
    return total
