import os

import pytest

from moorage.store.members.fleet import FleetCache
from tests.support.cli import moorage
from tests.support.fleets import add_member
from tests.support.manifests import members, write
from tests.support.servers import eventually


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


@pytest.fixture
def join(stack):
    """Adds a member, and waits for a worker to list it: a command does not, as an event would."""

    def join(name="a", **size):
        add_member(stack, name, **size)
        eventually(lambda: name in FleetCache(stack.store).read().clusters)

    return join
