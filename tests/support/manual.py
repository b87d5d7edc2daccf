"""The manual's examples, and a shell that runs them as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.cases import ROOT
from tests.support.servers import program


def blocks(page, language, heading=""):
    """A page's code blocks, or those from a heading up to the next."""
    text = (ROOT / page).read_text()
    if heading:
        text = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.M | re.S)[1]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(block):
    return block.replace("\\\n", "").splitlines()


def checkout(folder, **planes):
    """Give `folder` what a reader has: deploy/, and an admin's kubeconfig for each plane."""
    Path(folder, "deploy").symlink_to(ROOT / "deploy")
    for name, plane in planes.items():
        plane.kubeconfig(path=Path(folder, f"{name}.kubeconfig"))
    return folder


def shell(script, folder, env=None):
    """Run it with moorage, kubectl and helm on the PATH, and with `folder` as its home."""
    tools = Path(sys.executable).parent, Path(program("kubectl")).parent, os.environ["PATH"]
    own = {"HOME": str(folder), "PATH": os.pathsep.join(map(str, tools))}
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=(env or os.environ) | own,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout
