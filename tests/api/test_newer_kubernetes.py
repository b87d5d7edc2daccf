"""What Kubernetes has added since 1.34, and what it may add."""

import pytest

from moorage.api.errors import InvalidInput
from moorage.api.pod import Pod
from moorage.api.selectors import Taint, Toleration
from moorage.estimate.pods.size import resident_requests


def pod(status=None, **spec):
    return Pod.parse({"metadata": {"name": "p"}, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("operator", "taint", "tolerated"),
    [("Gt", "951", True), ("Gt", "950", False), ("Lt", "9", True), ("Lt", "high", False)],
)
def test_a_toleration_compares_the_taints_number_with_its_own(operator, taint, tolerated):
    toleration = Toleration(key="sla", operator=operator, value="950")
    assert toleration.tolerates(Taint(key="sla", value=taint, effect="NoSchedule")) == tolerated


def test_an_entry_that_is_unknown_is_left_out_of_a_members_pod_and_the_rest_is_kept():
    tolerations = [{"key": "a", "operator": "SemverGt"}, {"key": "b"}, {"effect": "NoAdmit"}]
    spec = pod(tolerations=tolerations, nodeName="n0").spec
    assert ([t.key for t in spec.tolerations], spec.node_name) == (["b"], "n0")
    assert len(tolerations) == 3, "the caller's object must stay whole"


def test_a_slip_is_still_refused():
    with pytest.raises(InvalidInput, match=r"tolerations\[0\].operator"):
        pod(tolerations=[{"operator": "exists"}])


@pytest.mark.parametrize(
    ("wanted", "granted", "reason", "takes"),
    [(1, 4, "", 4000), (4, 1, "Deferred", 4000), (4, 1, "Infeasible", 1000)],
)
def test_a_pod_that_is_resized_as_a_whole_takes_the_larger_size(wanted, granted, reason, takes):
    status = {
        "resources": {"requests": {"cpu": granted}},
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert resident_requests(pod(status, resources={"requests": {"cpu": wanted}})) == {"cpu": takes}
