"""Each namespace's budgets and what its bindings use, as `budgets.lua` keeps them."""

from collections.abc import Mapping
from functools import lru_cache

import orjson

from moorage.api.base import Json
from moorage.api.budget import Budget
from moorage.api.quantity import Amounts
from moorage.store.connection import Store

# Lua sums in floating point, where one absurd request would wipe out the others' amounts.
_MOST_OF_ONE_BINDING = 2**50


def budget_instruction(key: str, budget: Budget | None) -> Json:
    """Stores the budget of this `namespace/name`, or with `None` deletes it."""
    action: Json = {"action": "budget", "name": key, "namespace": key.partition("/")[0]}
    if budget:
        text = orjson.dumps(budget.to_dict(), option=orjson.OPT_SORT_KEYS).decode()
        limits = {resource: str(limit) for resource, limit in budget.limits.items()}
        action["budget"] = {"object": text, "limits": limits}
    return action


def storable(use: Amounts) -> Amounts:
    if max(use.values(), default=0) <= _MOST_OF_ONE_BINDING:
        return use
    return {resource: min(amount, _MOST_OF_ONE_BINDING) for resource, amount in use.items()}


@lru_cache(maxsize=4096)
def budgets_in(stored: bytes) -> list[Budget]:
    """One namespace's, by name."""
    entries = sorted(orjson.loads(stored).items())
    return [Budget.parse(orjson.loads(entry["object"])) for _, entry in entries]


def use_in(stored: bytes) -> Amounts:
    return {resource: int(amount) for resource, amount in orjson.loads(stored).items()}


def stored_budgets(store: Store) -> dict[str, list[Budget]]:
    """By namespace."""
    return {name: budgets_in(text) for name, text in _scan(store, "budgets").items()}


def namespace_use(store: Store) -> dict[str, Amounts]:
    """What each namespace's placed, unfinished bindings request, over all their targets."""
    return {name: use_in(text) for name, text in _scan(store, "use").items()}


def _scan(store: Store, key: str) -> Mapping[str, bytes]:
    with store.reaching():
        return {n.decode(): text for n, text in store.redis.hscan_iter(store.key(key), count=2000)}
