import pytest

from moorage.api.binding import Binding
from moorage.api.finishing import is_finished
from tests.support.manifests import binding

DONE = {"conditions": [{"type": "Complete", "status": "True"}]}


@pytest.mark.parametrize(
    ("reports", "finished"),
    [
        ({"a": DONE, "b": DONE}, True),
        ({"a": DONE, "b": {}}, False),
        ({"a": DONE}, False),
        ({}, False),
    ],
)
def test_a_job_has_finished_once_every_target_says_so(reports, finished):
    resource = {"apiVersion": "batch/v1", "kind": "Job", "name": "train"}
    job = binding(resource=resource, clusters=[{"name": "a"}, {"name": "b"}])
    listed = [{"clusterName": name, "status": status} for name, status in reports.items()]
    job["status"] = {"aggregatedStatus": listed}
    assert is_finished(Binding.parse(job), None) == finished
