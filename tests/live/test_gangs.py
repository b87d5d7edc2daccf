"""Gangs on members with a real Job controller and kube-scheduler."""

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.fleets import reason
from tests.support.jobs import GPU, RACK, job
from tests.support.live import catches_up, grant_watcher, start_watcher, watcher_kubeconfig
from tests.support.servers import eventually


@pytest.fixture
def plane():
    with ControlPlane(scheduler=True, controllers=["job"]) as plane:
        grant_watcher(plane)
        plane.add_namespace("ml")
        for number, rack in enumerate("xyy"):
            plane.add_node(f"n{number}", cpu="64", labels={RACK: rack}, **{GPU: "8"})
        yield plane


def nodes_of(plane):
    live = (pod for pod in plane.list("Pod") if pod["status"]["phase"] != "Failed")
    return sorted(pod["spec"].get("nodeName", "") for pod in live)


def test_a_gang_runs_in_one_rack_and_keeps_the_node_of_a_rank_that_crashes(plane, new_stack):
    stack = new_stack()
    stack.start_workers(concurrency=1)
    start_watcher(stack, a=watcher_kubeconfig(plane))
    catches_up(stack, "a", plane)
    in_a_rack = {"kueue.x-k8s.io/podset-required-topology": RACK}
    gang, client = job("gang", pods=2, on_pods=in_a_rack), stack.client
    too_wide = job("too-wide", pods=3, on_pods=in_a_rack)
    placed = [
        client.wait(client.submit(each)) for each in (too_wide, gang, job("one"), job("next"))
    ]
    assert list(map(reason, placed)) == ["Unschedulable", "Success", "Success", "Unschedulable"]

    gang["spec"]["template"]["spec"]["nodeSelector"] = client.domains("ml/gang-job")["a"]
    plane.create(gang)
    eventually(lambda: nodes_of(plane) == ["n1", "n2"] and not client.held_nodes("ml/gang-job"))
    crashed = plane.list("Pod")[0]
    plane.patch("Pod", crashed["metadata"]["name"], {"status": {"phase": "Failed"}}, "ml", "status")
    eventually(lambda: client.held_nodes("ml/gang-job") == {"a": {crashed["spec"]["nodeName"]: 1}})
    eventually(lambda: nodes_of(plane) == ["n1", "n2"] and not client.held_nodes("ml/gang-job"))
    assert not client.get("ml/next-job").targets
