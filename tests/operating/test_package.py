"""Moorage as users install it: from a wheel, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path

import pytest

from moorage.cli import tour
from tests.support.cases import ROOT
from tests.support.fleets import add_member
from tests.support.manifests import binding
from tests.support.servers import program

FOLDERS = {
    "moorage": "moorage",
    **{name: f"moorage/{name}" for name in ("config", "tasks", "workers")},
}
PRODUCER = """
import json, sys
import config, tasks, moorage

with moorage.Client() as client:
    result = client.wait(client.publish(json.loads(sys.argv[1])), 90)
print(config.OWNER, tasks.OWNER, result.binding.scheduled.reason, moorage.__file__)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def without_links_or_caches(folder, names):
    return [n for n in names if n == "__pycache__" or Path(folder, n).is_symlink()]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from what the Dockerfile copies."""
    source = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=without_links_or_caches)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    return next((source / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The bin folder of a new environment, which borrows only the dependencies from this one."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    pip = sys.executable, "-m", "pip", "--python", home / "bin" / "python"
    run(*pip, "install", "--no-deps", "--no-index", wheel)
    # A folder named in a .pth file has its own .pth files ignored, and so the editable install.
    packages = next(home.glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home / "bin"


def test_the_wheel_has_every_source_file_under_one_name(wheel):
    sources = {
        f"{package}/{Path(folder, name).relative_to(ROOT / top)}"
        for top, package in FOLDERS.items()
        for folder, _, names in os.walk(ROOT / top)
        for name in names
        if name.endswith((".py", ".lua", ".yaml", ".typed"))
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    assert {"moorage/tasks/estimating.py", "moorage/store/base.lua"} <= sources


def test_the_demo_runs_in_any_folder_and_leaves_nothing_behind(installed, tmp_path):
    (tmp_path / "redis.py").write_text("raise SystemExit('the current folder was imported')")
    with tempfile.TemporaryDirectory() as temp:
        path = str(Path(program("redis-server")).parent)
        env = {"PATH": path, "TMPDIR": temp, "HOME": temp, "MOORAGE_DISABLED_PLUGINS": "nonsense"}
        done = run(installed / "moorage", "demo", cwd=tmp_path, env=env)
        assert list(Path(temp).iterdir()) == []
    lines = [line.split() for line in done.stdout.splitlines()]
    tuning = [line[1:] for line in lines if line[:1] == ["ml/tune-job"]]
    assert tuning == [["Unschedulable"], ["Success", "oregon=4"]]
    assert ["shop/billing-deployment", "NoClusterFit"] in lines
    assert done.stderr == ""


def test_the_demo_fails_on_a_decision_that_it_did_not_expect(tmp_path):
    sample = shutil.copytree(tour.SAMPLE, tmp_path / "sample")
    member = sample / "members" / "frankfurt.yaml"
    member.write_text(member.read_text().replace('requests.cpu: "8"', 'requests.cpu: "80"'))
    code = f"from moorage.cli import main, tour; tour.SAMPLE = tour.Path({str(sample)!r}); main()"
    done = subprocess.run([sys.executable, "-c", code, "demo"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "expected shop/web-deployment" in done.stderr


def test_without_redis_the_demo_says_what_to_install(installed):
    done = subprocess.run([installed / "moorage", "demo"], env={"PATH": ""}, capture_output=True)
    assert done.returncode == 3
    assert b"Install Redis 7" in done.stderr


def test_a_producer_may_have_its_own_tasks_and_config(installed, stack, tmp_path):
    add_member(stack)
    for name in ("tasks", "config"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'mine'")
    (tmp_path / "producer.py").write_text(PRODUCER)
    command = installed / "python", "producer.py", json.dumps(binding())
    *words, origin = run(*command, cwd=tmp_path, env=stack.env).stdout.split()
    assert words == ["mine", "mine", "Success"]
    assert Path(origin).is_relative_to(installed.parent)
