"""How a member is written down: a flat map from keys to small JSON documents.

A fact with a top-level `free` is an *account*, which holds can debit. `free` is not net of holds.
"""

from collections.abc import Mapping

import orjson

from moorage.api.quantity import Amounts

# Each of these is followed by a name.
NODE = "node/"
"""A node's labels, taints and allocatable resources."""
LOAD = "load/"
"""The account of a node, and how many pods of each group it runs."""
GROUP = "group/"
"""What the pods of one group have in common."""
REPELLING = "repelling/"
"""A group with required anti-affinity, which can turn away a pod that has no rules itself."""
OWNER = "owner/"
"""A workload's live pods, by size."""
SUCCEEDED = "succeeded/"
"""A workload's pods that have run to their end, by size."""
QUOTA = "quota/"
"""The account of a ResourceQuota, and the quota itself."""
NAMESPACE = "namespace/"
LIMIT_RANGE = "limitrange/"
PRIORITY_CLASS = "priorityclass/"
RUNTIME_CLASS = "runtimeclass/"
CONTAINERS = "containers/"
"""The containers of a workload's running pods, which show what is injected into them."""
NAMESPACE_GATE = "gate/"
"""What a namespace itself does to new pods: it may be terminating, or select their nodes."""
POOL = "pool/"
"""The account of a node that a pool could add. It has holds, but no fact."""

POOLS = "pools"
LEFT_OUT = "left-out"
"""The pools that have lately failed to add a node."""
OVERDUE = "overdue"
"""The nodes of pools that lack an extended resource, and are too old to be waited for."""
NEWER_RELEASE = "release"
"""The member's Kubernetes, if that is newer than the one that Moorage models."""
PACKING = "packing"
"""Present when the member's scheduler fills its fullest nodes first."""
COMPLETE = "complete"
"""Present when every kind was listed, so that a kind with no objects is known to have none."""

Debits = dict[str, Amounts]
"""What is taken from each account."""


def encode(value: object) -> bytes:
    """Equal values give equal bytes."""
    # orjson leaves a kilobyte of slack behind each result, and there are millions of facts.
    return bytes(memoryview(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)))


def without_empty(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def add_to(total: Amounts, amounts: Mapping[str, int], times: int = 1) -> None:
    """Add in place, dropping whatever comes to zero."""
    for key, value in amounts.items():
        if result := total.get(key, 0) + value * times:
            total[key] = result
        else:
            total.pop(key, None)


def merge(total: Debits, debits: Mapping[str, Amounts], times: int = 1) -> None:
    for account, amounts in debits.items():
        if account in total:
            add_to(total[account], amounts, times)
        else:
            total[account] = {key: n * times for key, n in amounts.items() if n and times}


def requested(size: Amounts) -> Amounts:
    """A size without the resources that rules add to it, whose names have a colon."""
    return {resource: value for resource, value in size.items() if ":" not in resource}


def scarcest(free: Mapping[str, int], size: Mapping[str, int]) -> tuple[int, str]:
    """How many of `size` fit in `free`, and the resource that stops the next."""
    count, resource = min([(free.get(r, 0) // value, r) for r, value in size.items()])
    return max(count, 0), resource


def exceeds(left: Mapping[str, int], right: Mapping[str, int]) -> bool:
    return any(value > right.get(key, 0) for key, value in left.items())


def less(total: Mapping[str, int], taken: Mapping[str, int]) -> Amounts:
    """What is left of each amount in `total`, within the range of a 64-bit integer."""
    left = dict(total)
    for key, value in taken.items():
        if key in left:
            left[key] = rest if (rest := left[key] - value) >= 0 else max(rest, -(2**63))
    return left
