"""Finding the running and held pods that a rule is about."""

from collections.abc import Callable, Mapping

import numpy as np

from moorage.api.pod import PodAffinityTerm
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.pods.traits import Traits


def matches(room: FreeRoom, term: PodAffinityTerm, other: Traits) -> bool:
    if term.label_selector is None or not term.label_selector.matches(other.labels):
        return False
    return other.namespace in term.namespaces or (
        term.namespace_selector is not None
        and term.namespace_selector.matches(room.facts.namespace_labels(other.namespace))
    )


def pods_by_node(room: FreeRoom, marks: list[str], wanted: Callable[[Traits], object]) -> IntArray:
    """How many of the running and held pods on each node are wanted. They bear one of `marks`."""
    pods = np.zeros(len(room.nodes), np.int64)
    for traits, spots in room.peers(marks):
        if wanted(traits):
            add_spots(room, pods, spots)
    return pods


def near(room: FreeRoom, key: str, hosts: BoolArray) -> BoolArray:
    """The nodes that share a value of the label with one of the hosts."""
    if not hosts.any():
        return hosts
    column = room.nodes.label(key)
    occupied = np.zeros(len(column.values), bool)
    occupied[column.codes[hosts]] = True
    return occupied[column.codes] & column.present


def add_spots(room: FreeRoom, pods: IntArray, spots: Mapping[str, int]) -> None:
    for account, count in spots.items():
        if (column := room.nodes.columns.get(account)) is not None:
            pods[column] += count
