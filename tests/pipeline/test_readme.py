"""The producers that the README and the manual show, against `moorage up`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.cases import ROOT
from tests.support.servers import program


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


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
    (code,) = blocks("README.md", "python")
    assert run(sys.executable, "-c", code) == "Success {'east': 3}\n"


def test_the_redis_cli_producer_gets_success(run):
    (script,) = (block for block in blocks("README.md", "sh") if "redis-cli" in block)
    printed = run("sh", "-ec", script)
    assert '"reason":"Success"' in printed
    assert "shop/settings" in printed


def test_the_follower_of_the_manual_sees_its_delete(run):
    (code,) = blocks("docs/producing.md", "python")
    assert run(sys.executable, "-c", code) == "DELETED\nshop/old\n"


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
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
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text())
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []
