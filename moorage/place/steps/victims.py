"""Choosing victims: the fewest replicas in all, and then the youngest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

_MOST_TRIED = 300


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """What can be taken from a binding at one stroke: all of it, or its part in one cluster."""

    key: str
    priority: int
    clusters: tuple[str, ...]
    whole: bool
    replicas: int
    divisible: bool
    youth: int
    """0 for the oldest of the bindings that may be taken."""
    size: float
    """How much one of its replicas frees, by any measure."""


Losses = dict[Piece, int]
"""The replicas that each piece loses."""


def choose_victims(
    pieces: Sequence[Piece],
    suffice: Callable[[Sequence[Piece]], bool],
    trimmed: Callable[[Sequence[Piece]], Losses | None],
) -> Losses | None:
    """`trimmed` gives the least that pieces which suffice must lose, or `None` if they may not.

    It finds a set from which nothing can be spared, and then tries the smaller sets for a better
    one. Among a few pieces those are all sets; among many, the first few hundred.
    """
    promising, enough = sorted(pieces, key=lambda p: (_least(p), -p.size, -p.youth)), 1
    while not suffice(promising[:enough]):
        if enough >= len(promising):
            return None
        enough *= 4
    best = trimmed(_needed([], promising[:enough], suffice))
    for some in islice(_sets(promising), _MOST_TRIED):
        if best and len(some) > sum(best.values()):
            break
        hope = _merit({piece: _least(piece) for piece in some})
        if (not best or hope < _merit(best)) and suffice(some):
            losses = trimmed(some)
            if losses and (not best or _merit(losses) < _merit(best)):
                best = losses
    return best


def _least(piece: Piece) -> int:
    return 1 if piece.divisible else piece.replicas


def _merit(losses: Losses) -> tuple[int, list[int]]:
    """Less is better. Of equal sets, the one whose oldest is younger wins."""
    return sum(losses.values()), [-youth for youth in sorted(piece.youth for piece in losses)]


def _sets(pieces: Sequence[Piece]) -> Iterator[Sequence[Piece]]:
    for count in range(1, len(pieces) + 1):
        yield from combinations(pieces, count)


def _needed(
    taken: list[Piece], others: list[Piece], suffice: Callable[[Sequence[Piece]], bool]
) -> list[Piece]:
    """The earliest of `others` that suffice beside `taken`, found by halving (QuickXplain)."""
    if taken and suffice(taken):
        return []
    if len(others) <= 1:
        return others
    early, late = others[: len(others) // 2], others[len(others) // 2 :]
    from_late = _needed(taken + early, late, suffice)
    return _needed(taken + from_late, early, suffice) + from_late
