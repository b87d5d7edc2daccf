"""What a new leader needs to know of what is in Redis already."""

from collections.abc import Iterator, Mapping
from itertools import chain

from moorage.api.base import Json
from moorage.api.binding import BRIDGED_AS
from moorage.api.policies.budget import Budget
from moorage.api.policies.override import OverridePolicy
from moorage.kube.watching import Signal
from moorage.store.bindings.budgets import stored_budgets
from moorage.store.bindings.records import all_keys, read_records
from moorage.store.connection import Store
from moorage.store.members.fleet import FleetCache
from moorage.workers.bridge.objects import is_observed, only
from moorage.workers.bridge.policies import Name, Policies


def vanished(
    store: Store, listed: Mapping[str, Json], scheduler_name: str
) -> Iterator[tuple[str, Json]]:
    """The keys and metadata of those that a bridge of this name stored, and that are gone."""
    for record in read_records(store, [key for key in all_keys(store) if key not in listed]):
        metadata = record.binding.metadata
        if metadata.annotations.get(BRIDGED_AS) == scheduler_name:
            named = only(metadata.to_dict(), "name", "namespace", "uid", "generation")
            yield record.binding.key, named


def vanished_policies(store: Store, listed: Policies) -> set[Name]:
    """The stored ones that are gone, and every budget if budgets are not to be enforced."""
    budgets = chain.from_iterable(stored_budgets(store).values())
    stored: list[Budget | OverridePolicy] = [
        *FleetCache(store).read().overrides.policies,
        *budgets,
    ]
    names = {Name(each.kind, each.namespace, each.metadata.name) for each in stored}
    return {n for n in names - listed.objects.keys() if listed.lists.get(n.kind) is not Signal.LOST}


def last_results(store: Store, listed: Mapping[str, Json]) -> Iterator[tuple[str, Json]]:
    """The stored state of those whose status the last leader may not have got round to."""
    keys = [key for key, live in listed.items() if not is_observed(live)]
    for record in read_records(store, keys):
        yield record.binding.key, {"status": {}} | record.binding.to_dict()


def in_serving_order(listed: Mapping[str, Json]) -> list[str]:
    """A long list is published in batches. Placed bindings lead, as workload groups need them."""

    def rank(key: str) -> tuple[bool, int, str]:
        spec = listed[key]["spec"]
        priority = (spec.get("schedulePriority") or {}).get("priority", 0)
        return not spec["clusters"], -priority, listed[key]["metadata"]["creationTimestamp"]

    return sorted(listed, key=rank)
