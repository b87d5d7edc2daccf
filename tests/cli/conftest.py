import os

import pytest

from tests.support.cli import moorage
from tests.support.manifests import members, write


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("MOORAGE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MOORAGE_STATE_DIR", str(tmp_path))


@pytest.fixture
def given(tmp_path):
    """The arguments for these manifests, and for members of one node with that many CPUs."""

    def given(*documents, **cpus):
        folder = ["--members", members(tmp_path / "members", **cpus)] if cpus else []
        return ["-f", write(tmp_path / "in.yaml", *documents), *folder]

    return given


@pytest.fixture
def run(stack):
    """Runs a command against the installation that has a worker."""
    return lambda *args, **options: moorage(*args, env=stack.env, **options)
