"""Preemption, and jobs that have ended."""

from tests.support.karmada import (
    CLAIMED,
    barrier,
    binding,
    cluster,
    condition,
    deployment,
    join,
    targets,
)
from tests.support.servers import eventually
from tests.support.webhook import INTERCEPTED


def report(karmada, name="web", **ready):
    def one(cluster, pods):
        status = {"replicas": pods, "updatedReplicas": pods, "readyReplicas": pods}
        return {"clusterName": cluster, "health": "Healthy", "status": status}

    karmada.report(name, aggregatedStatus=[one(*item) for item in ready.items()])


def test_a_finished_job_is_not_placed_again_and_lets_its_cluster_go(karmada, bridged):
    job = deployment("web", restartPolicy="Never") | {"apiVersion": "batch/v1", "kind": "Job"}
    job["spec"] = {"template": job["spec"]["template"]}
    made = binding()
    made["spec"]["resource"] |= {"apiVersion": "batch/v1", "kind": "Job"}
    a, b = cluster("a", cpu=8), cluster("b", cpu=4)
    for each in (a, b):
        served = {"groupVersion": "batch/v1", "resources": [{"kind": "Job"}]}
        each["status"]["apiEnablements"].append(served)
    join(karmada, bridged, a, b)
    karmada.add(job, made)
    karmada.settled(clusters={"a": 1})

    ends = [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]
    status = {"conditions": ends, "succeeded": 1}
    status |= dict.fromkeys(("startTime", "completionTime"), "2020-01-01T00:00:00Z")
    karmada.patch("Job", "web", {"status": status}, "shop", "status")
    eventually(lambda: bridged.client.get("shop/web").is_finished)
    karmada.delete("Cluster", "a")
    eventually(lambda: not targets(karmada.binding()))
    barrier(karmada)
    assert not targets(karmada.binding())


def test_a_victim_is_written_before_the_binding_that_takes_its_room(karmada, bridged, webhook):
    join(karmada, bridged, cluster("a", cpu=4))
    preemptible = {"moorage/preemptible": "true"}
    karmada.add(binding("batch", CLAIMED | INTERCEPTED, replicas=4, annotations=preemptible))
    karmada.settled("batch")
    webhook.judge = lambda request: {"code": 500}
    karmada.add(binding("urgent", replicas=4, schedulePriority={"priority": 10}))
    eventually(lambda: (stored := bridged.client.get("shop/urgent")) and stored.targets)
    report(karmada, "batch", a=3)
    barrier(karmada)
    assert not targets(karmada.binding("urgent"))

    webhook.judge = lambda request: None
    karmada.settled("urgent", clusters={"a": 4})
    victim = karmada.settled("batch", reason="Unschedulable", clusters={})
    assert "Preempted by shop/urgent" in condition(victim)["message"]
