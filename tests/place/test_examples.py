"""The examples on the placement page, run through the real command."""

import re
import textwrap

import pytest

from tests.support.cases import ROOT
from tests.support.cli import moorage

FOLDER = ROOT / "examples" / "placement"
EXAMPLES = re.findall(
    r"```yaml\n([^`]*)```\s+```console\n\$ moorage ([^\n]*)\n([^`]*)```",
    (ROOT / "docs" / "placement.md").read_text(),
)
FILES = [command.split()[-1] for _, command, _ in EXAMPLES]


def test_the_page_shows_every_example():
    assert sorted([*FILES, "world.yaml"]) == sorted(path.name for path in FOLDER.iterdir())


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
