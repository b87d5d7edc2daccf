"""Gives a node's devices to claims as kube-scheduler does: the first that do, backtracking."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

MOST_DEVICES = 32
"""In one claim."""
_MOST_CLAIMS_MET = 256
"""More than a node has pods. Some shared devices never run out."""
_MOST_TRIES = 20_000

Costs = tuple[tuple[int, int], ...]
"""Amounts, each by its position in `Spare.amounts`."""


class Offer(NamedTuple):
    """A device, cut down so that equal nodes share their answers."""

    selections: frozenset[str]
    """Those that it is in."""
    attributes: frozenset[tuple[str, str]] = frozenset()
    """Those that some claim compares."""
    counters: Costs = ()
    """What it takes, while it is in use, from the counters that it shares with other partitions."""
    shares: tuple[tuple[str, Costs], ...] | None = None
    """If several claims can have it at once: what each takes of its capacity, by selection."""

    @property
    def is_whole(self) -> bool:
        """Whether one claim takes all of it, and nothing else with it."""
        return not self.counters and self.shares is None


class Stock(NamedTuple):
    """A node's devices."""

    offers: tuple[Offer, ...] = ()
    partly_barred: frozenset[str] = frozenset()
    """The selections of which a claim for all devices could not have every one."""


class Spare(NamedTuple):
    """What is left of a stock."""

    in_use: frozenset[int] = frozenset()
    amounts: tuple[int, ...] = ()
    """Of each counter, and of each capacity of a shared device."""

    def without(self, index: int, offer: Offer, share: Costs) -> "Spare":
        amounts = list(self.amounts)
        for position, amount in (*share, *(() if index in self.in_use else offer.counters)):
            amounts[position] -= amount
        return Spare(self.in_use | {index}, tuple(amounts))


class Constraint(NamedTuple):
    number: int
    attribute: str
    is_distinct: bool


class Way(NamedTuple):
    """One way to meet a request."""

    selection: str
    wanted: int | None
    """`None` is all of the node's."""
    constraints: tuple[Constraint, ...] = ()
    is_admin: bool = False
    """It may have devices that are in use, and leaves them to others."""


Requests = tuple[tuple[Way, ...], ...]


class _Trial(NamedTuple):
    spare: Spare
    devices: int
    values: frozenset[tuple[int, str]]
    """Those that its devices have, under each constraint."""


@lru_cache(maxsize=4096)
def claims_met(requests: Requests, stock: Stock, spare: Spare) -> int:
    """How many such claims are met in turn."""
    for met in range(_MOST_CLAIMS_MET):
        if (after := allocate(requests, stock, spare)) is None:
            return met
        if after == spare:
            break
        spare = after
    return _MOST_CLAIMS_MET


def allocate(requests: Requests, stock: Stock, spare: Spare) -> Spare | None:
    """What is left after one claim. `None` if it cannot be met, or not within bounds."""
    tries = iter(range(_MOST_TRIES))

    def search(rest: Requests, trial: _Trial) -> Spare | None:
        if not rest:
            return trial.spare
        found = (search(rest[1:], more) for way in rest[0] for more in ways(way, trial))
        return next((each for each in found if each is not None), None)

    def ways(way: Way, trial: _Trial) -> Iterable[_Trial]:
        selected = [i for i, offer in enumerate(stock.offers) if way.selection in offer.selections]
        wanted = len(selected) if way.wanted is None else way.wanted
        is_barred = way.wanted is None and way.selection in stock.partly_barred
        if is_barred or not 0 < wanted <= MOST_DEVICES - trial.devices:
            return ()
        return choices(way, selected, wanted, trial)

    def choices(way: Way, among: list[int], wanted: int, trial: _Trial) -> Iterator[_Trial]:
        if not wanted:
            yield trial
            return
        able = [(i, t) for i in among if (t := _with(way, i, stock.offers[i], trial)) is not None]
        for place, (_, more) in enumerate(able[: max(len(able) - wanted + 1, 0)], start=1):
            if next(tries, None) is None:
                return
            yield from choices(way, [index for index, _ in able[place:]], wanted - 1, more)

    return search(requests, _Trial(spare, 0, frozenset()))


def _with(way: Way, index: int, offer: Offer, trial: _Trial) -> _Trial | None:
    spare, values = trial.spare, trial.values
    if not way.is_admin:
        if offer.shares is None and index in spare.in_use:
            return None
        spare = spare.without(index, offer, dict(offer.shares or ()).get(way.selection, ()))
        if any(
            new < min(old, 0) for new, old in zip(spare.amounts, trial.spare.amounts, strict=True)
        ):
            return None
    for number, attribute, is_distinct in way.constraints:
        value, seen = dict(offer.attributes).get(attribute), {v for n, v in values if n == number}
        if value is None or (value in seen if is_distinct else seen - {value}):
            return None
        values |= {(number, value)}
    return _Trial(spare, trial.devices + 1, values)
