"""docs/jobs.md, as it is written."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.hub import Clusters, condition, soon
from tests.support.manual import blocks, commands, shell


def test_a_job_has_run_within_five_commands():
    (script,), (job,) = (blocks("docs/jobs.md", each, "Run a job") for each in ("sh", "yaml"))
    assert len(commands(script)) <= 5
    # A short home, since the path of a socket is limited.
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor() as pool:
        with Clusters(east=1) as clusters:
            Path(home, "train.yaml").write_text(job)
            for name, plane in {"hub": clusters.hub, **clusters.members}.items():
                shutil.copy(plane.admin_kubeconfig, Path(home, f"{name}.kubeconfig"))
            running = pool.submit(shell, f"trap 'kill $!' EXIT\n{script}", home)
            soon(lambda: running.done() or clusters.pods("train"), 120)
            if not running.done():
                clusters.end("train")
            assert "job.batch/train condition met" in running.result(60)
            ran = clusters.hub.get("Job", "train", "default")
        assert condition(ran)["message"] == "It was sent to east."
