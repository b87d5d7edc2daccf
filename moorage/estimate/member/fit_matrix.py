"""How often each of many sizes fits in what is free, in one step."""

from collections.abc import Mapping, Sequence

import numpy as np

from moorage.api.quantity import MAX_AMOUNT
from moorage.estimate.member.nodes import IntArray


class FitMatrix:
    """A size of `None`, or one that needs a resource outside `resources`, never fits."""

    def __init__(self, resources: Sequence[str], sizes: Sequence[Mapping[str, int] | None]) -> None:
        known = set(resources)
        possible = [size if size is not None and size.keys() <= known else None for size in sizes]
        rows = [[(size or {}).get(resource, 0) for size in possible] for resource in resources]
        matrix = np.array(rows, np.int64).reshape(len(resources), len(sizes))
        self._divisors = np.maximum(matrix, 1)
        self._unrequested = np.where(matrix == 0, MAX_AMOUNT, 0)
        self._most = np.array([0 if size is None else MAX_AMOUNT for size in possible], np.int64)

    def fits(self, free: Sequence[Sequence[int]]) -> IntArray:
        """How often each size fits in each list of amounts, given in the resources' order."""
        fits = np.maximum(np.array(free, np.int64), 0)[:, :, None] // self._divisors
        fits |= self._unrequested
        least: IntArray = np.minimum.reduce(fits, axis=1, initial=MAX_AMOUNT)
        least &= self._most
        return least
