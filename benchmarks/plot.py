"""One picture of the rates."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure as Canvas

from benchmarks.empty_tasks import EMPTY_TASKS
from benchmarks.figures import Figure


def plot(figures: Sequence[Figure], path: Path) -> None:
    rows = [f for f in figures if f.unit == "bindings a second"]
    canvas = Canvas(figsize=(9, 1 + 0.3 * len(rows)), layout="constrained")
    axes = canvas.subplots()
    spread = [[f.median - min(f.runs) for f in rows], [max(f.runs) - f.median for f in rows]]
    bars = axes.barh([f.name for f in rows], [f.median for f in rows], xerr=spread, color="#4c78a8")
    axes.bar_label(bars, fmt="{:,.0f}", padding=4)
    for yardstick in (f for f in figures if f.name == EMPTY_TASKS):
        axes.axvline(yardstick.median, color="#e45756", linestyle="--", label=yardstick.name)
        axes.legend(loc="lower right")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("Bindings a second: median and range. Worlds are clusters x nodes.")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "moorage"}):
        canvas.savefig(path, metadata={"Date": None, "Creator": None})
