"""A burst of bindings spends each attach slot and device once, and kube-scheduler agrees."""

import pytest

from moorage.estimate.estimator import Request
from tests.support import claims, live
from tests.support.control_plane import ControlPlane, pod
from tests.support.fleets import reason
from tests.support.manifests import binding
from tests.support.rooms import ESTIMATOR, replica
from tests.support.servers import eventually
from tests.support.stack import Stack

CONTROLLERS = ["statefulset", "persistentvolume-binder", "resource-claim-controller"]
SUPPLY = {f"n{index}": count for index, count in enumerate([2, 4, 6, 8, 8, 12])}
"""Forty in all."""


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(scheduler=True, controllers=CONTROLLERS) as plane:
        live.grant_watcher(plane)
        plane.create(claims.storage_class())
        plane.create(claims.device_class())
        a100 = claims.wanting(1, claims.is_model("a100"))
        plane.create(claims.device_template("a100", a100, namespace="default"))
        for name, count in SUPPLY.items():
            plane.add_node(name, cpu="200")
            plane.create(claims.csi_node(name, count))
            plane.create(claims.resource_slice(name, [claims.gpu("l4")] + [claims.gpu()] * count))
        yield plane


@pytest.fixture(scope="module")
def stack(redis_server, tmp_path_factory, plane):
    with Stack(redis_server.url, tmp_path_factory.mktemp("stack")) as stack:
        live.start_watcher(stack, east=live.watcher_kubeconfig(plane))
        stack.start_workers(3, concurrency=1)
        live.catches_up(stack, "east", plane)
        yield stack


def stateful_set(name, wants):
    labels = {"app": name, "wants": wants}
    template = {"metadata": {"labels": labels}, "spec": pod(name)["spec"]}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    if wants == "volume":
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claims.claim_spec()}]
    else:
        template["spec"]["resourceClaims"] = [claims.own_devices("a100")]
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec}


def submitted(name, wants):
    made = binding(name, "default")
    made["spec"]["resource"]["kind"] = "StatefulSet"
    return made, stateful_set(name, wants)


@pytest.mark.parametrize("wants", [pytest.param("volume", marks=pytest.mark.long), "device"])
def test_of_1000_bindings_exactly_40_are_placed_and_all_of_those_are_bound(stack, plane, wants):
    results = stack.decide(*(submitted(f"{wants}{index}", wants) for index in range(1000)))
    placed = [r.binding.spec.resource.name for r in results if reason(r) == "Success"]
    assert len(placed) == 40
    for name in placed:
        plane.create(stateful_set(name, wants))

    def all_are_bound():
        claims.provision(plane)
        pods = [p for p in plane.list("Pod") if p["metadata"]["labels"]["wants"] == wants]
        return sum("nodeName" in p["spec"] for p in pods) == 40

    eventually(all_are_bound, timeout=90, interval=0.3)
    eventually(lambda: not any(wants in key for key in stack.member("east").holds))
    live.catches_up(stack, "east", plane)

    def succeeded():
        own = (b for b in stack.client.bindings() if b.key.startswith(f"default/{wants}"))
        return sum(bool(b.targets) for b in own)

    assert succeeded() == 40
    plane.delete("StatefulSet", placed[0], "default")
    plane.delete("Pod", f"{placed[0]}-0", "default")
    eventually(lambda: succeeded() == 41, interval=0.5)
    stack.client.wait_all([stack.client.delete(result.binding.key) for result in results], 90)


def test_an_older_role_keeps_working_and_says_what_goes_unchecked(new_stack, plane):
    role = plane.get("ClusterRole", "moorage-watcher")
    older = [rule for rule in role["rules"] if "resource.k8s.io" not in rule["apiGroups"]]
    plane.patch("ClusterRole", "moorage-watcher", {"rules": older})
    stack = new_stack()
    live.start_watcher(stack, east=live.watcher_kubeconfig(plane))
    eventually(lambda: stack.member("east").node_count == len(SUPPLY))
    demand = replica(namespace="default", resourceClaims=[claims.own_devices("a100")])
    estimate = ESTIMATOR.estimate(stack.member("east"), Request(demand))
    assert estimate.count > 40
    assert "its device claims go unchecked" in estimate.notes[0]
