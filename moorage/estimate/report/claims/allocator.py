"""Gives a node's devices to claims as kube-scheduler does: the first that do, backtracking."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

MOST_DEVICES = 32
"""In one claim."""
_MOST_TRIES = 20_000


class Offer(NamedTuple):
    """A device, cut down so that equal nodes share their answers."""

    selections: frozenset[str]
    """Those that it is in."""
    attributes: frozenset[tuple[str, str]]
    """Those that some claim compares."""
    whole_pool: bool
    """Whether all slices of its pool are known, as a request for all devices needs."""


class Way(NamedTuple):
    """One way to meet a request."""

    selection: str
    wanted: int | None
    """`None` is all of the node's."""
    matching: frozenset[tuple[int, str]]
    """The constraints that it is under, by number and attribute."""


Requests = tuple[tuple[Way, ...], ...]
Offers = tuple[Offer, ...]


@lru_cache(maxsize=4096)
def claims_met(requests: Requests, offers: Offers, used: frozenset[int]) -> int:
    """How many such claims are met in turn."""
    met = 0
    while chosen := allocate(requests, offers, used):
        met, used = met + 1, used | chosen
    return met


def allocate(requests: Requests, offers: Offers, used: frozenset[int]) -> frozenset[int]:
    """The devices of one claim, by position. None if it cannot be met, or not within bounds."""
    tries = iter(range(_MOST_TRIES))

    def search(rest: Requests, chosen: frozenset[int], fixed: dict[int, str]) -> frozenset[int]:
        if not rest:
            return chosen
        for way in rest[0]:
            for more, values in _choices(way, offers, used | chosen, fixed):
                if next(tries, None) is None:
                    return frozenset()
                if len(chosen) + len(more) > MOST_DEVICES:
                    break
                if found := search(rest[1:], chosen.union(more), fixed | values):
                    return found
        return frozenset()

    return search(requests, frozenset(), {})


def _choices(
    way: Way, offers: Offers, used: frozenset[int], fixed: dict[int, str]
) -> Iterator[tuple[tuple[int, ...], dict[int, str]]]:
    """Each choice of devices in the scheduler's order, with the values that it fixes."""
    selected = [index for index, offer in enumerate(offers) if way.selection in offer.selections]
    if way.wanted is None and not all(offer.whole_pool for offer in offers):
        return
    wanted = len(selected) if way.wanted is None else way.wanted
    agreeing: dict[int, dict[int, str]] = {}
    for index in selected:
        has = dict(offers[index].attributes)
        values = {number: has[name] for number, name in way.matching if name in has}
        keeps_to = all(fixed.get(number, value) == value for number, value in values.items())
        if index not in used and len(values) == len(way.matching) and keeps_to:
            agreeing[index] = values
    for first, values in agreeing.items() if wanted else ():
        later = [index for index in agreeing if index > first and agreeing[index] == values]
        for others in combinations(later, wanted - 1):
            yield (first, *others), values
