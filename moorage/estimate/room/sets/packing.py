"""Packing whole sets of pods onto nodes.

Both packers take the same arguments:

- `free`: resources x nodes. An overcommitted resource is negative.
- `sizes`: parts x resources. A zero is a resource that the part does not request.
- `counts`: the pods of each part in one set.
- `eligible`: parts x nodes.
- `most`: no more sets than this are packed.

Both return the pods placed, as parts x nodes, for a whole number of sets.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from moorage.estimate.room.sets.solver import BoolArray, IntArray, Patterns, floor_of

# More than any count of replicas, and few enough that sums over all nodes stay exact.
_MOST_PODS_ON_A_NODE = 2**36
# First fit takes time by the set and patterns by the node, so first fit leads up to here.
_FEW_SETS = 256


@dataclass(frozen=True, slots=True)
class _Problem:
    free: IntArray
    sizes: IntArray
    counts: IntArray
    alone: IntArray
    """Parts x nodes: the pods that each node would take of that part alone."""
    bound: int
    """No packing has more sets."""

    def sets(self, placed: IntArray) -> int:
        return int((placed.sum(axis=1) // self.counts).min())


def first_fit_sets(
    free: IntArray, sizes: IntArray, counts: IntArray, eligible: BoolArray, most: int
) -> IntArray:
    """Karmada's rule: one set at a time, parts in order, each pod on the first node that fits."""
    return _pack(_first_fit, free, sizes, counts, eligible, most)


def best_sets(
    free: IntArray, sizes: IntArray, counts: IntArray, eligible: BoolArray, most: int
) -> IntArray:
    """The most sets that bounded work finds: at least first fit's, and the optimum if small."""
    return _pack(_best, free, sizes, counts, eligible, most)


def _pack(
    packer: Callable[[_Problem], IntArray],
    free: IntArray,
    sizes: IntArray,
    counts: IntArray,
    eligible: BoolArray,
    most: int,
) -> IntArray:
    placed = np.zeros(eligible.shape, np.int64)
    counts = np.asarray(counts, np.int64)
    parts, resources = counts > 0, sizes.any(axis=0)
    if not parts.any():
        return placed
    free, sizes, counts = free[resources].clip(0), sizes[parts][:, resources], counts[parts]
    alone = eligible[parts] * np.int64(_MOST_PODS_ON_A_NODE)
    for part, resource in zip(*sizes.nonzero(), strict=True):
        np.minimum(alone[part], free[resource] // sizes[part, resource], out=alone[part])

    bound = min(int(most), int((alone.sum(axis=1) // counts).min()))
    supply = free.astype(float) @ alone.any(axis=0)
    for available, taken in zip(supply, counts.astype(float) @ sizes, strict=True):
        if taken:
            bound = min(bound, floor_of(available / taken))
    if bound > 0:
        alone = np.minimum(alone, bound * counts[:, None])
        problem = _Problem(free, sizes, counts, alone, bound)
        placed[parts] = _whole_sets(problem, packer(problem))
    return placed


def _whole_sets(problem: _Problem, placed: IntArray) -> IntArray:
    """Drop the pods that complete no set, from the last node back."""
    wanted = min(problem.sets(placed), problem.bound) * problem.counts
    kept: IntArray = np.minimum(placed.cumsum(axis=1), wanted[:, None])
    return np.diff(kept, axis=1, prepend=0)


def _best(problem: _Problem) -> IntArray:
    fitted = _first_fit(problem) if problem.bound <= _FEW_SETS else None
    if fitted is not None and problem.sets(fitted) == problem.bound:
        return fitted
    placed, bound = np.zeros_like(problem.alone), problem.bound
    if patterns := Patterns.of(problem.free, problem.sizes, problem.alone):
        placed, bound = patterns.pack(problem.counts, bound)
    if fitted is None:
        if problem.sets(placed) >= bound:
            return placed
        fitted = _first_fit(problem)
    return max(fitted, placed, key=problem.sets)


def _first_fit(problem: _Problem) -> IntArray:
    """May leave part of a last set behind."""
    packer = _FirstFit(problem)
    sets = 0
    while sets < problem.bound:
        before = packer.current.copy()
        if not all(packer.place(part) for part in range(len(before))):
            break
        sets += 1
        if packer.current == before:
            sets += packer.repeat(problem.bound - sets)
    return packer.placed


class _FirstFit:
    """Room only shrinks, so a node that once refuses a part is never tried for it again."""

    def __init__(self, problem: _Problem) -> None:
        self._free = problem.free
        self._left: dict[int, list[int]] = {}
        self._counts: list[int] = problem.counts.tolist()
        self._sizes = [
            [(resource, size) for resource, size in enumerate(row) if size]
            for row in problem.sizes.tolist()
        ]
        self._untried = [iter(row.nonzero()[0].tolist()) for row in problem.alone]
        self.current: list[int] = [next(nodes) for nodes in self._untried]
        self.placed = np.zeros_like(problem.alone)

    def place(self, part: int) -> bool:
        """Place one set's pods of the part, and say whether all of them fit."""
        wanted = self._counts[part]
        while True:
            node = self.current[part]
            if node not in self._left:
                self._left[node] = self._free[:, node].tolist()
            left, pods = self._left[node], wanted
            for resource, size in self._sizes[part]:
                if left[resource] < pods * size:
                    pods = left[resource] // size
            if pods:
                self._take(part, pods)
            if pods == wanted:
                return True
            wanted -= pods
            self.current[part] = next(self._untried[part], -1)
            if self.current[part] < 0:
                return False

    def repeat(self, most: int) -> int:
        """Place at once all the sets that fit with every part staying on its node."""
        taken: Counter[tuple[int, int]] = Counter()
        for node, count, sizes in zip(self.current, self._counts, self._sizes, strict=True):
            for resource, size in sizes:
                taken[node, resource] += count * size
        sets = min([most, *(self._left[node][r] // amount for (node, r), amount in taken.items())])
        for part, count in enumerate(self._counts):
            self._take(part, sets * count)
        return sets

    def _take(self, part: int, pods: int) -> None:
        node = self.current[part]
        self.placed[part, node] += pods
        left = self._left[node]
        for resource, size in self._sizes[part]:
            left[resource] -= pods * size
