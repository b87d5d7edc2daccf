"""A measured figure, and how much to measure."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    runs: int = 3
    quick: bool = False
    """Only to see that each measure still runs. Its figures mean nothing."""
    karmada_scheduler: Path | None = None
    crds: Path | None = None
    trace: Path | None = None
    plot: Path | None = None

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    runs: Sequence[float]

    def __str__(self) -> str:
        """As two cells of a Markdown table: its name, and its median and range."""
        median, least, most = (_number(of(self.runs)) for of in (statistics.median, min, max))
        spread = f" ({least} to {most})" if least != most else ""
        return f"{self.name} | {median}{' ' * (self.unit != '%')}{self.unit}".rstrip() + spread


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
