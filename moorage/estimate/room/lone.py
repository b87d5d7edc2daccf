"""A demand as it is admitted and charged in a member that runs none of its pods.

That is the same in all members that are *alike* for its namespace, so it is worked out once.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from cachetools import FIFOCache

from moorage.estimate.facts import Debits
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.admitted import Unit, admit_pod
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.counting import RoomCounter
from moorage.estimate.room.patterns import pattern_key
from moorage.estimate.rules.table import once

_MOST_KEPT = 4096


class Lone(NamedTuple):
    unit: Unit
    each: Debits
    """What each unit is charged."""
    once: Debits
    pattern: Hashable | None
    """Its `pattern_key`. Without one, rules may add to all of the above in each member."""


@lru_cache(maxsize=4096)
def _alike(*_: Hashable) -> object:
    return object()


_found = FIFOCache[Hashable, Lone | None](_MOST_KEPT)


def likeness(room: FreeRoom, namespace: str) -> object:
    """The same object in members that admit and charge the namespace's pods alike."""
    known = room.facts.likenesses
    if namespace not in known:
        terms = (quota.terms for quota in room.facts.quotas.get(namespace, {}).values())
        known[namespace] = _alike(room.facts.policies(namespace), *terms)
    return known[namespace]


def lone(counter: RoomCounter, room: FreeRoom, demand: Demand) -> Lone | None:
    """`None` if its pods are refused. It is shared: never change it."""
    if demand.is_set:
        return _worked_out(counter, room, demand)
    shape = demand.parts[0][0]
    key = likeness(room, shape.namespace), shape.key, counter.holds_quotas
    try:
        return _found[key]
    except KeyError:
        return _found.setdefault(key, _worked_out(counter, room, demand))


def _worked_out(counter: RoomCounter, room: FreeRoom, demand: Demand) -> Lone | None:
    unit = []
    for shape, pods in (part for part in demand.parts if part[1]):
        pod = admit_pod(room.facts.policies(shape.namespace), shape.key)
        if isinstance(pod, Limit):
            return None
        unit.append((pod, pods))
    each = counter.charges(room.facts, [part for part in unit if pattern_key(part[0])])
    if isinstance(each, Limit):
        return None
    if demand.is_set:
        return Lone(unit, each, {}, None)
    pod = unit[0][0]
    return Lone(unit, each, once(room.facts, pod) if counter.holds_quotas else {}, pattern_key(pod))
