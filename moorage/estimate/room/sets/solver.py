"""Packing sets by choosing a pattern for each node: how many pods of each part it takes.

A small choice is made exactly, by dynamic programming over the nodes. A large one is first
relaxed to a linear programme, which settles most nodes, and again on the rest until they are few.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

# Work is bounded by counting array cells and rounds, so the answer never depends on a clock.
_TABLE_CELLS = 1_000_000
_MOST_PATTERNS = 4096
_EXACT_CELLS = 8_000_000
_FINISHING_CELLS = 200_000
_ROUNDS_PER_PART = 8
_MOST_PIVOTS = 200
_TOLERANCE = 1e-9
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def floor_of(bound: float) -> int:
    """Round a bound down, but never below its true value on account of floating point."""
    return int(bound * (1 + _TOLERANCE))


@dataclass(frozen=True, slots=True)
class Patterns:
    """A pattern fixes the pods of every part but one, the filler, which takes what is left."""

    filler: int
    fixed: IntArray
    """Patterns x parts, with zeros for the filler."""
    fill: FloatArray
    """Nodes x patterns: the filler's pods, or minus infinity where the pattern does not fit."""
    exhaustive: bool
    """False if patterns were left out to bound the work."""

    @staticmethod
    def of(free: IntArray, sizes: IntArray, alone: IntArray) -> "Patterns | None":
        """`alone` is what each node takes of each part alone. `None` if parts are too many."""
        filler = int(alone.max(axis=1).argmax())
        tops = alone.max(axis=1)
        tops[filler] = 0
        steps = _steps(tops.tolist(), min(_TABLE_CELLS // free.shape[1], _MOST_PATTERNS))
        if steps is None:
            return None
        fixed, used = _enumerate(free.max(axis=1), sizes, tops, steps)
        fill = np.repeat(alone[filler, :, None], len(fixed), axis=1)
        for resource, size in enumerate(sizes[filler]):
            left = free[resource, :, None] - used[:, resource]
            if size:
                np.minimum(fill, np.floor_divide(left, size, out=left), out=fill)
            else:
                fill[left < 0] = -1
        fits = fill >= 0
        for part in tops.nonzero()[0]:
            fits &= fixed[:, part] <= alone[part, :, None]
        return Patterns(filler, fixed, np.where(fits, fill, -np.inf), steps == tops.tolist())

    def pack(self, counts: IntArray, bound: int) -> tuple[IntArray, int]:
        """Pods by part and node, and a bound on any packing that is no looser than `bound`."""
        choice = np.zeros(len(self.fill), np.int64)
        settled = np.zeros_like(counts)
        nodes, rest, cells = np.arange(len(choice)), self, _EXACT_CELLS
        while len(nodes) > 1 and rest._exact_cells(bound * counts - settled) > cells:
            choices, blend, relaxed = rest._relax(counts, settled)
            if self.exhaustive and rest is self:
                bound = min(bound, floor_of(relaxed))
            mixed, stay = rest._round(choices, blend)
            choice[nodes] = mixed
            settled = settled + rest._pods(mixed)[~stay].sum(axis=0)
            nodes, rest, cells = nodes[stay], replace(rest, fill=rest.fill[stay]), _FINISHING_CELLS
        choice[nodes] = rest._solve(counts, settled, bound)
        return self._pods(choice).T, bound

    def _pods(self, choice: IntArray) -> IntArray:
        """Nodes x parts, for one pattern on each node."""
        pods: IntArray = self.fixed.take(choice, axis=0)
        pods[:, self.filler] = self.fill[np.arange(len(choice)), choice]
        return pods

    def _relax(self, counts: IntArray, settled: IntArray) -> tuple[IntArray, FloatArray, float]:
        """Column generation: price the parts, let each node take its dearest pattern, and repeat.

        Returns the choices in the best blend, their shares, and a bound on the sets of any choice.
        """
        prices = np.full(len(counts), 1 / len(counts))
        choices, yields, bound = [], [], math.inf
        scores = np.empty_like(self.fill)
        for _ in range(_ROUNDS_PER_PART * len(counts)):
            per_pod = prices.clip(_TOLERANCE) / counts
            np.add(self.fill, self.fixed @ per_pod / per_pod[self.filler], out=scores)
            choices.append(scores.argmax(axis=1))
            total = settled + self._pods(choices[-1]).sum(axis=0)
            yields.append(total / counts)
            bound = min(bound, float(total @ per_pod / (counts @ per_pod)))
            blend, prices = _solve_game(np.array(yields))
            if bound - (blend @ np.array(yields)).min() < 0.01:
                break
        used = blend > _TOLERANCE
        return np.array(choices)[used], blend[used], bound

    def _round(self, choices: IntArray, blend: FloatArray) -> tuple[IntArray, BoolArray]:
        """One choice near the blend, and the nodes to leave open to make up the difference.

        Nodes are lined up, each as wide as the choices differ on it, and the line is cut into the
        blend's shares. Those nearest a cut stay open, since they can go either way.
        """
        nodes = np.arange(len(self.fill))
        # Multiples of the golden ratio shuffle the nodes evenly, and the same way each time.
        order = np.argsort(nodes * _GOLDEN_RATIO % 1)
        widths = np.ptp([self._pods(choice) for choice in choices], axis=0).sum(axis=1)
        places = np.empty(len(nodes))
        places[order] = widths[order].cumsum() - widths[order] / 2
        cuts = blend.cumsum()[:-1] * widths.sum()
        distance = np.abs(places - cuts[:, None]).min(axis=0, initial=np.inf)
        nearest = np.argsort(np.where(widths, distance, np.inf)[order], kind="stable")
        stay = np.zeros(len(nodes), bool)
        stay[order[nearest[: len(nodes) // (8 if len(nodes) > 64 else 2)]]] = True
        return choices[np.searchsorted(cuts, places), nodes], stay

    def _states(self, wanted: IntArray) -> IntArray:
        """For each part, how many of its pod counts the exact search tells apart."""
        reach: IntArray = self.fixed.max(axis=0) * len(self.fill)
        states: IntArray = np.minimum(wanted.clip(0), reach) + 1
        return states

    def _exact_cells(self, wanted: IntArray) -> int:
        return self.fill.size * math.prod(self._states(wanted).tolist())

    def _solve(self, counts: IntArray, settled: IntArray, bound: int) -> IntArray:
        """The best choice. `best[n][s]` is the most filler on `n` nodes beside the pods `s`."""
        if len(self.fill) == 1:
            return np.array([self._sets(self.fixed, self.fill[0], counts, settled).argmax()])
        extent = self._states(bound * counts - settled)
        states = np.indices(extent.tolist()).reshape(len(extent), -1)
        before = np.zeros((len(self.fixed), states.shape[1]), np.int64)
        for part, size in enumerate(extent):
            before = before * size + (states[part] - self.fixed[:, part, None]).clip(0)
        best = [np.where(states.any(axis=0), -np.inf, 0)]
        for fill in self.fill:
            fits = fill >= 0
            best.append((best[-1][before[fits]] + fill[fits, None]).max(axis=0))

        state = self._sets(states.T, best.pop(), counts, settled).argmax()
        choice = np.zeros(len(self.fill), np.int64)
        for node in reversed(range(len(choice))):
            choice[node] = (best[node][before[:, state]] + self.fill[node]).argmax()
            state = before[choice[node], state]
        return choice

    def _sets(
        self, fixed: IntArray, fill: FloatArray, counts: IntArray, settled: IntArray
    ) -> FloatArray:
        pods = fixed.astype(float)
        pods[:, self.filler] = fill
        sets: FloatArray = ((pods + settled) / counts).min(axis=1)
        return sets


def _steps(tops: list[int], most_patterns: int) -> list[int] | None:
    """How many counts above zero to try of each part, thinning the widest until few enough."""
    steps = [min(top, most_patterns) for top in tops]
    while math.prod(step + 1 for step in steps) > most_patterns:
        widest = steps.index(max(steps))
        if steps[widest] <= 1:
            return None
        steps[widest] = steps[widest] * 3 // 4
    return steps


def _enumerate(
    largest: IntArray, sizes: IntArray, tops: IntArray, steps: list[int]
) -> tuple[IntArray, IntArray]:
    """The patterns that the largest amounts could hold, and the resources that each one uses."""
    fixed, left = np.zeros((1, 0), np.int64), largest[None, :]
    for size, top, step in zip(sizes, tops, steps, strict=True):
        levels = np.arange(step + 1) * top // max(step, 1)
        after = left[:, None, :] - levels[:, None] * size
        pattern, level = (after >= 0).all(axis=2).nonzero()
        fixed, left = np.column_stack([fixed[pattern], levels[level]]), after[pattern, level]
    return fixed, largest - left


def _solve_game(yields: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The blend of rows whose least column is greatest, and the column prices that prove it.

    This is a zero-sum game, solved by the simplex method: at this size in half of HiGHS' time.
    """
    rows, columns = yields.shape
    table = np.zeros((rows + 1, columns + rows + 1))
    table[:rows, :columns] = 1 + yields / max(yields.max(), 1)
    table[:rows, columns:-1] = np.eye(rows)
    table[:rows, -1] = 1
    table[-1, :columns] = -1
    basis = np.arange(columns, columns + rows)
    for _ in range(_MOST_PIVOTS):
        entering = table[-1, :-1].argmin()
        if table[-1, entering] > -(_TOLERANCE**1.5):
            break
        column = table[:, entering].copy()
        # Rows that are nearly alike leave rounding errors, and a pivot on one wrecks the table.
        rising = (column[:-1] > _TOLERANCE).nonzero()[0]
        if not len(rising):
            break
        leaving = rising[(table[rising, -1] / column[rising]).argmin()]
        pivot_row = table[leaving] / column[leaving]
        table -= column[:, None] * pivot_row
        table[leaving], basis[leaving] = pivot_row, entering
    solution = np.zeros(columns + rows)
    solution[basis] = table[:-1, -1]
    blend, prices = table[-1, columns:-1].clip(0), solution[:columns].clip(0)
    return blend / blend.sum(), prices / prices.sum()
