"""Each namespace's budgets and what its bindings use."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import orjson

from moorage.api.policies.budget import Budget
from moorage.api.quantity import Amounts
from moorage.store.connection import Store


def budgets_json(budgets: Iterable[Budget] | None) -> bytes | None:
    """One namespace's, as they are stored."""
    texts = {b.key: orjson.dumps(b.to_dict(), option=orjson.OPT_SORT_KEYS) for b in budgets or ()}
    return (
        orjson.dumps({k: {"object": text.decode()} for k, text in texts.items()}) if texts else None
    )


@lru_cache(maxsize=4096)
def _budgets(stored: bytes) -> list[Budget]:
    """One namespace's, by name."""
    entries = sorted(orjson.loads(stored).items())
    return [Budget.parse(orjson.loads(entry["object"])) for _, entry in entries]


def _use(stored: bytes) -> Amounts:
    return {resource: int(amount) for resource, amount in orjson.loads(stored).items()}


def stored_budgets(store: Store) -> dict[str, list[Budget]]:
    """By namespace."""
    return {name: _budgets(text) for name, text in _scan(store, "budgets").items()}


def namespace_use(store: Store) -> dict[str, Amounts]:
    """What each namespace's placed, unfinished bindings request, over all their targets."""
    return {name: _use(text) for name, text in _scan(store, "use").items()}


def _scan(store: Store, key: str) -> Mapping[str, bytes]:
    with store.reaching():
        return {n.decode(): text for n, text in store.redis.hscan_iter(store.key(key), count=2000)}
