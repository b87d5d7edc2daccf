"""Which bindings a watcher reports when their pods cannot start, on default settings."""

import pytest

from moorage.api.base import to_timestamp
from moorage.workers.watcher.stranded import StrandedJobs
from tests.support import claims
from tests.support.jobs import gpu_nodes, job, pod_of
from tests.support.servers import eventually


@pytest.mark.parametrize(
    ("minutes", "volumes", "target"), [(11, [], "b"), (9, [], "a"), (11, [claims.mount("d")], "a")]
)
def test_a_job_moves_after_ten_minutes_unless_it_has_a_volume(new_stack, minutes, volumes, target):
    stack = new_stack()
    stack.start_workers(concurrency=1)
    stack.load_member("a", gpu_nodes("r"))
    stack.client.wait(stack.client.submit(job("gang", volumes=volumes)))
    since = to_timestamp(stack.store.now() - 60 * minutes)
    stuck = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    pending = pod_of("gang", 0, "", phase="Pending")
    pending["status"]["conditions"] = [stuck | {"lastTransitionTime": since}]
    stack.load_member("a", [*gpu_nodes("r"), pod_of("intruder", 0, "n0", gpus=1), pending])
    stack.load_member("b", gpu_nodes("r"))
    StrandedJobs(stack.store).report(stack.member("a"))
    stack.client.wait(stack.client.submit(job("after", 0)))
    eventually(lambda: list(stack.client.get("ml/gang-job").targets) == [target])
