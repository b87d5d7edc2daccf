"""Each namespace's budgets and what its bindings use, as `budgets.lua` keeps them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import orjson

from moorage.api.base import Json
from moorage.api.policies.budget import Budget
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
def _budgets(stored: bytes) -> list[Budget]:
    """One namespace's, by name."""
    entries = sorted(orjson.loads(stored).items())
    return [Budget.parse(orjson.loads(entry["object"])) for _, entry in entries]


def _use(stored: bytes) -> Amounts:
    return {resource: int(amount) for resource, amount in orjson.loads(stored).items()}


def read_namespaces(
    store: Store, namespaces: Iterable[str]
) -> tuple[dict[str, list[Budget]], dict[str, Amounts]]:
    """The budgets and the use of those of the namespaces that have any."""
    if not (names := list(namespaces)):
        return {}, {}
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.hmget(store.key("budgets"), names).hmget(store.key("use"), names)
        budgets, use = pipeline.execute()
    return (
        {name: _budgets(text) for name, text in zip(names, budgets, strict=True) if text},
        {name: _use(text) for name, text in zip(names, use, strict=True) if text},
    )


def stored_budgets(store: Store) -> dict[str, list[Budget]]:
    """By namespace."""
    return {name: _budgets(text) for name, text in _scan(store, "budgets").items()}


def namespace_use(store: Store) -> dict[str, Amounts]:
    """What each namespace's placed, unfinished bindings request, over all their targets."""
    return {name: _use(text) for name, text in _scan(store, "use").items()}


def _scan(store: Store, key: str) -> Mapping[str, bytes]:
    with store.reaching():
        return {n.decode(): text for n, text in store.redis.hscan_iter(store.key(key), count=2000)}
