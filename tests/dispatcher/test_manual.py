"""docs/jobs.md, as it is written."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.control_plane import ControlPlane
from tests.support.hub import condition, soon
from tests.support.manual import blocks, checkout, commands, shell

CONTROLLERS = ["job", "serviceaccount-token"]


def test_a_job_has_run_within_five_commands():
    script, job = (blocks("docs/jobs.md", each, "Run a job")[0] for each in ("sh", "yaml"))
    assert len(commands(script)) <= 5
    with (
        tempfile.TemporaryDirectory() as home,  # A short one, since a socket's path is limited.
        ThreadPoolExecutor() as pool,
        ControlPlane(controllers=CONTROLLERS) as hub,
        ControlPlane(scheduler=True, controllers=CONTROLLERS) as east,
    ):
        east.add_node("n0", **{"nvidia.com/gpu": "8"})
        Path(checkout(home, hub=hub, east=east), "train.yaml").write_text(job)
        running = pool.submit(shell, f"trap 'kill $!; wait' EXIT\n{script}", home)
        soon(
            lambda: running.done() or any(p["spec"].get("nodeName") for p in east.list("Pod")), 120
        )
        for name in (pod["metadata"]["name"] for pod in east.list("Pod")):
            east.patch("Pod", name, {"status": {"phase": "Succeeded"}}, "default", "status")
        assert "job.batch/train condition met" in running.result(60)
        assert condition(hub.get("Job", "train", "default"))["message"] == "It was sent to east."
        assert hub.list("Pod") == []
