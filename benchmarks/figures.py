"""A measured figure: the median and range of its runs."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    runs: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.runs)

    def __str__(self) -> str:
        spread = f" ({_number(min(self.runs))} to {_number(max(self.runs))})"
        return f"{self.name}: {_number(self.median)} {self.unit}{spread * (len(self.runs) > 1)}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
