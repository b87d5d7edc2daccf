"""The nodes on which room is held for a binding's pods."""

from collections import Counter

import orjson

from moorage.estimate.facts import LOAD
from moorage.store.bindings.records import read_records
from moorage.store.connection import Store


def held_nodes(store: Store, key: str) -> dict[str, dict[str, int]]:
    """Pods by cluster and node. A hold on a summary, or on a node that is yet to come, has none."""
    found = {}
    for member in (name for record in read_records(store, [key]) for name in record.held_in):
        with store.reaching():
            hold = store.redis.hget(store.key(f"facts:{member}"), f"hold/{key}")
        pods: Counter[str] = Counter()
        for _, _, _, spots, *_ in orjson.loads(hold)["parts"] if hold else ():
            pods.update({a.removeprefix(LOAD): n for a, n in spots.items() if a.startswith(LOAD)})
        if pods:
            found[member] = dict(pods)
    return found


def has_hold(store: Store, key: str, member: str) -> bool:
    with store.reaching():
        return bool(store.redis.hexists(store.key(f"facts:{member}"), f"hold/{key}"))
