"""The examples on the placement page, run through the real command."""

import re
import textwrap

import pytest

from tests.support.cases import ROOT
from tests.support.cli import moorage

FOLDER = ROOT / "examples" / "placement"
PAGE = (ROOT / "docs" / "placement.md").read_text()
EXAMPLES = re.findall(r"```yaml\n([^`]*)```\s+```console\n\$ moorage ([^\n]*)\n([^`]*)```", PAGE)
FILES = [command.split()[-1] for _, command, _ in EXAMPLES]
ROWS = dict(re.findall(r"\| `([\w-]+\.yaml)` \| `([^`]+)` \|", PAGE))


def test_the_page_shows_every_example():
    assert {*FILES, *ROWS, "world.yaml"} == {path.name for path in FOLDER.iterdir()}


@pytest.mark.parametrize(("file", "targets"), ROWS.items())
def test_an_example_gives_the_targets_of_its_row(file, targets):
    ran = moorage("plan", "-f", FOLDER / "world.yaml", "-f", FOLDER / file)
    assert " ".join(re.findall(r"\w+=\d+", ran.stdout.splitlines()[1])) == targets
    assert ran.status == (file == "partial.yaml")


@pytest.mark.parametrize(("shown", "command", "output"), EXAMPLES, ids=FILES)
def test_an_example_prints_what_the_page_says(shown, command, output, monkeypatch):
    monkeypatch.chdir(FOLDER)
    manifest = (FOLDER / command.split()[-1]).read_text()
    for part in shown.split("# ...\n"):
        assert textwrap.indent(part, "  ") in manifest
    ran = moorage(*command.split())
    assert ran.stdout.split() == output.split()
    assert ran.status == (1 if "Unschedulable" in output else 0)


def test_the_example_of_preemption_prints_what_its_page_says(monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "preemption")
    ran = moorage("plan", "-f", "full.yaml")
    assert ran.stderr + ran.stdout in (ROOT / "docs" / "preemption.md").read_text()
