"""The producers that the manual shows, against `moorage up`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.cases import ROOT
from tests.support.cli import moorage_process
from tests.support.manual import blocks, commands
from tests.support.servers import program


@pytest.fixture(scope="module")
def run():
    """Runs a command as the user of a running `moorage up`."""
    # A short home, since the path of a socket is limited.
    with tempfile.TemporaryDirectory() as home:
        env = {k: v for k, v in os.environ.items() if not k.startswith("MOORAGE_")}
        env |= {"HOME": home, "PATH": f"{Path(program('redis-cli')).parent}:{env['PATH']}"}
        command = [sys.executable, "-m", "moorage", "up"]
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as up:
            try:
                assert any("Moorage is running" in line for line in up.stderr)
                yield lambda *words: subprocess.check_output(words, env=env, cwd=home, text=True)
            finally:
                up.terminate()
                up.communicate()


def test_the_python_producer_gets_success(run):
    (code,) = blocks("docs/producing.md", "python")
    assert run(sys.executable, "-c", code) == "Success {'east': 3}\n"


def test_the_redis_cli_producer_gets_success(run):
    (script,) = (block for block in blocks("docs/producing.md", "sh") if "redis-cli" in block)
    printed = run("sh", "-ec", script)
    assert '"reason":"Success"' in printed
    assert "shop/settings" in printed


def test_the_manuals_plans_and_estimates_of_its_examples_run():
    pages = ["README.md", *(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
    lines = (line for page in pages for block in blocks(page, "sh") for line in commands(block))
    shown = [line for line in lines if re.match(r"moorage .*\b(examples|sample)/", line)]
    assert len(shown) >= 3
    for line in shown:
        assert moorage_process(*line.split()[1:], cwd=ROOT).status == 0, line


def test_links_between_pages_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [(p.name, target) for p, target in links if not (p.parent / target).exists()] == []


def test_links_to_sections_find_their_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    links = [
        (page.parent / target if target else page, anchor)
        for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text())
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []
