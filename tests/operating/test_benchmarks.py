"""Each measure still runs, and gives the rows that docs/benchmarks.md has for it."""

import re

import pytest

from benchmarks.__main__ import MEASURES
from benchmarks.figures import Options
from tests.support.cases import ROOT

PAGE = (ROOT / "docs" / "benchmarks.md").read_text()
LONG = {"bridge", "dispatch", "stranded"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name in LONG)) for name in MEASURES]
)
def test_a_measure_runs_and_is_on_the_page(name, tmp_path):
    jobs = (f"{60 * n},{600 + 97 * n % 500},{(1, 8, 16)[n % 3]}" for n in range(50))
    (trace := tmp_path / "trace.csv").write_text(
        "\n".join(["submission_time,duration,num_gpu", *jobs])
    )
    figures = list(MEASURES[name](Options(runs=1, quick=True, trace=trace)))
    rows = re.search(rf"^\| `{name}` \|.*(\n\| \|.*)*", PAGE, re.MULTILINE)[0]
    assert figures
    assert [each.name for each in figures if f"| {each.name} |" not in rows] == []
