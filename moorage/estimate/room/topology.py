"""Pods that must, or should, share a value of a node label, such as a rack.

Each domain is tried as a demand of its own, whose pods select that domain's nodes. The hold is for
those pods, so whatever moves it later keeps it in the domain.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.pod import Topology
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.pods.shape import Demand, Shape
from moorage.estimate.pods.size import pod_requests

Count = Callable[[FreeRoom, Demand], int]


def topology_of(demand: Demand) -> Topology | None:
    """The first that it has no domain for yet. A required one goes before a preferred."""
    found = None
    for shape, _ in demand.parts:
        if (own := shape.spec.topology) and (found is None or own.required > found.required):
            found = own
    return found


def pinned(demand: Demand, labels: Mapping[str, str]) -> Demand:
    """With its pods that ask for a domain of one of these labels in that domain."""
    parts = tuple((_pinned(shape, tuple(labels.items())), pods) for shape, pods in demand.parts)
    return Demand(parts, demand.is_set)


def labels_of(hold: Hold, demand: Demand) -> dict[str, str]:
    """The domains that a hold for this demand was made in."""
    keys = {shape.spec.topology.key for shape, _ in demand.parts if shape.spec.topology}
    selectors = (Shape.from_key(part.shape).spec.node_selector for part in hold.parts if keys)
    return {key: selector[key] for selector in selectors for key in keys & selector.keys()}


def domains(room: FreeRoom, demand: Demand, key: str) -> Iterator[tuple[int, Demand]]:
    """The demand in each domain, with a bound on its room there. The roomiest comes first."""
    bounds = _bounds(room, demand, key)
    for value in sorted(bounds, key=lambda value: (-bounds[value], value)):
        yield bounds[value], pinned(demand, {key: value})


def roomiest(count: Count, room: FreeRoom, demand: Demand, key: str) -> tuple[int, Demand | None]:
    """`None` if no node has the label."""
    best: tuple[int, Demand | None] = 0, None
    for bound, there in domains(room, demand, key):
        if best[1] and bound <= best[0]:
            break
        if (units := count(room, there)) > best[0] or not best[1]:
            best = units, there
    return best


def tightest(count: Count, room: FreeRoom, demand: Demand, key: str, units: int) -> Demand | None:
    """In the domain with the least room that is enough, so that larger ones stay whole."""
    bounds = _bounds(room, demand, key)
    large_enough = sorted((bound, value) for value, bound in bounds.items() if bound >= units)
    tried = (pinned(demand, {key: value}) for _, value in large_enough)
    return next((there for there in tried if count(room, there) >= units), None)


def in_a_domain(count: Count, room: FreeRoom, demand: Demand, owner: str, units: int) -> Demand:
    """Where its pods run already, else the tightest that fits, else as near to that as may be."""
    while room.source.knows_nodes and (topology := topology_of(demand)):
        key = topology.key
        if topology.required and (value := _where_it_runs(room, owner, key)):
            there: Demand | None = pinned(demand, {key: value})
        else:
            there = tightest(count, room, demand, key, units)
        if there is None and topology.required:
            there = roomiest(count, room, demand, key)[1] or pinned(demand, {key: ""})
        if there is None:
            break
        demand = there
    return demand


@lru_cache(maxsize=8192)
def _pinned(shape: Shape, labels: Iterable[tuple[str, str]]) -> Shape:
    """A selector of its own for that label stays, and no other domain is then offered."""
    for key, value in labels:
        if shape.spec.topology and shape.spec.topology.key == key:
            selector = {key: value} | shape.spec.node_selector
            return shape.with_spec(nodeSelector=selector, moorageTopology=None)
    return shape


def _bounds(room: FreeRoom, demand: Demand, key: str) -> dict[str, int]:
    column = room.nodes.label(key)
    most = np.full(len(column.values), MAX_COUNT)
    for shape, pods in demand.parts:
        if pods and shape.spec.topology and shape.spec.topology.key == key:
            size = {name: amount for name, amount in pod_requests(shape.spec).items() if amount}
            fitting = np.bincount(column.codes, room.fits(size), len(most)).astype(np.int64)
            if (own := shape.spec.node_selector.get(key)) is not None:
                fitting *= [value == own for value in column.values]
            most = np.minimum(most, fitting // pods)
    return {v: n for v, n in zip(column.values, most.tolist(), strict=True) if v is not None}


def _where_it_runs(room: FreeRoom, owner: str, key: str) -> str | None:
    if owner not in room.facts.owners():
        return None
    pods, nodes, column = room.facts.pods, room.nodes.columns, room.nodes.label(key)
    spots = (a for group in pods.owned_by(owner) if room.has(group) for a in pods.spots(group))
    values = {column.values[column.codes[nodes[a]]] for a in spots if a in nodes}
    return values.pop() if len(values) == 1 else None
