"""What a member does to a pod on its way in, from files to answers."""

import pytest

from tests.support.cli import moorage
from tests.support.manifests import binding, cluster, deployment, node, write

SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
GPU = "nvidia.com/gpu"
RAY = {"apiVersion": "ray.io/v1", "kind": "RayCluster"}


@pytest.fixture
def answer(tmp_path):
    def answer(documents, *objects):
        write(tmp_path / "members/a.yaml", *objects)
        files = "-f", write(tmp_path / "in.yaml", *documents), "--members", tmp_path / "members"
        return moorage("estimate", *files, "-o", "json").json["items"][0]["clusters"][0]

    return answer


def container(name, cpu=1, **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def running(name, kind, owner, labels=None, **spec):
    owners = [{"kind": kind, "name": owner, "controller": True}]
    metadata = {"name": name, "namespace": "shop", "labels": labels, "ownerReferences": owners}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": "n0"} | spec,
    }


def namespace(selector):
    metadata = {"name": "shop", "annotations": {SELECTOR: selector}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


@pytest.mark.parametrize(
    ("spec", "room"),
    [
        ({"containers": [container("app"), container("proxy")]}, 5),
        (
            {
                "containers": [container("app")],
                "initContainers": [container("proxy", restartPolicy="Always")],
            },
            5,
        ),
        ({"containers": [container("old"), container("proxy")]}, 10),  # another revision's
    ],
)
def test_a_sidecar_is_learnt_from_the_workloads_running_pods(answer, spec, room):
    pod = running("p", "ReplicaSet", "web-abc", {"pod-template-hash": "abc"}, **spec)
    assert answer([deployment()], node(cpu=12), pod)["count"] == room
    assert answer([deployment("other")], node(cpu=12), pod)["count"] == 10


def test_one_components_container_is_not_taken_for_anothers_sidecar(answer):
    head, worker = [container("ray"), container("logs")], [container("ray")]
    spec = {
        "headGroupSpec": {"template": {"spec": {"containers": head}}},
        "workerGroupSpecs": [{"replicas": 1, "template": {"spec": {"containers": worker}}}],
    }
    ray = RAY | {"metadata": {"name": "web", "namespace": "shop"}, "spec": spec}
    pod = running("p", "RayCluster", "web", containers=head)
    assert answer([ray], node(cpu=14), pod)["count"] == 4


@pytest.mark.parametrize(
    ("selector", "own", "room", "limit"),
    [
        ("pool = web", {}, 2, "cpu"),
        ("pool=web", {"pool": "batch"}, 0, "has pool=web, but the pod selects pool=batch"),
        ("web", {}, 0, "every pod is refused"),
    ],
)
def test_a_namespaces_node_selector_joins_the_pods(answer, selector, own, room, limit):
    nodes = node("n0", 2, labels={"pool": "web"}), node("n1", 8, labels={"pool": "batch"})
    found = answer([deployment(nodeSelector=own)], *nodes, namespace(selector))
    assert found["count"] == room
    assert limit in found["limitedBy"]["message"]


def test_a_gpu_pod_tolerates_its_resources_taint_only_where_the_member_says_so(answer):
    tainted = node(**{GPU: 4}) | {"spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]}}
    training = deployment(containers=[{"name": "app", "resources": {"limits": {GPU: 2}}}])
    refused = answer([training], tainted)
    assert refused["count"] == 0
    assert "moorage/extended-resource-toleration" in " ".join(refused["notes"])

    managed = cluster("a")
    managed["metadata"]["annotations"] = {"moorage/extended-resource-toleration": "true"}
    taken = answer([training, managed], tainted)
    assert taken["count"] == 2
    assert taken["notes"] == [f"ExtendedResourceToleration lets it tolerate {GPU}"]
    assert answer([deployment(), managed], tainted)["count"] == 0


def test_a_jobs_pods_keep_apart_by_the_label_that_its_controller_adds(answer):
    term = {
        "labelSelector": {"matchLabels": {"batch.kubernetes.io/job-name": "web"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    job = deployment(affinity=apart) | {"apiVersion": "batch/v1", "kind": "Job"}
    assert answer([job], node("n0"), node("n1"))["count"] == 2


@pytest.mark.parametrize(("default", "room"), [("3", 4), ("1", 6)])
def test_a_bindings_request_does_not_hide_a_larger_default(answer, default, room):
    limits = [{"type": "Container", "defaultRequest": {"cpu": default}}]
    named = {"name": "defaults", "namespace": "shop"}
    ranges = {"apiVersion": "v1", "kind": "LimitRange", "metadata": named}
    work = binding(cpu=2), deployment(containers=[{"name": "app"}])
    assert answer(work, node(cpu=12), ranges | {"spec": {"limits": limits}})["count"] == room
