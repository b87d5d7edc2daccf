"""Moves of Moorage's own accord, and jobs that have ended."""

from moorage.store.operating.controls import Cordon, set_cordon
from tests.support.cli import moorage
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
from tests.support.stack import MOORAGE
from tests.support.webhook import INTERCEPTED


def report(karmada, name="web", **ready):
    def one(cluster, pods):
        status = {"replicas": pods, "updatedReplicas": pods, "readyReplicas": pods}
        return {"clusterName": cluster, "health": "Healthy", "status": status}

    karmada.report(name, aggregatedStatus=[one(*item) for item in ready.items()])


def tasks(karmada):
    found = karmada.binding()["spec"].get("gracefulEvictionTasks", ())
    return [(task["fromCluster"], task["replicas"], task["suppressDeletion"]) for task in found]


def test_a_drain_keeps_the_old_replicas_and_their_config_until_the_new_are_ready(karmada, bridged):
    join(karmada, bridged, cluster("a"), cluster("b"))
    config = binding("config", replicas=0, placement={})
    del config["spec"]["replicaRequirements"]
    config["spec"]["resource"] |= {"apiVersion": "v1", "kind": "ConfigMap"}
    served = [{"groupVersion": "v1", "resources": [{"kind": "ConfigMap"}]}]
    served += cluster()["status"]["apiEnablements"]
    for name in "ab":
        karmada.patch("Cluster", name, {"status": {"apiEnablements": served}}, None, "status")
    karmada.add(binding(replicas=4), config)
    karmada.settled(clusters={"a": 2, "b": 2})
    karmada.settled("config", clusters={"a": 0, "b": 0})
    report(karmada, a=2, b=2)

    drain = bridged.spawn(*MOORAGE, "drain", "a")
    karmada.settled(clusters={"b": 4})
    report(karmada, a=2, b=3)
    barrier(karmada)
    assert tasks(karmada) == [("a", 2, True)]
    assert "a" in targets(karmada.binding("config"))

    report(karmada, a=2, b=4)
    eventually(lambda: tasks(karmada) == [("a", 2, False)])
    karmada.edit(gracefulEvictionTasks=None)  # as Karmada's controller then does
    karmada.settled("config", clusters={"b": 0})
    assert drain.wait(60) == 0
    assert moorage("uncordon", "a", env=bridged.env).status == 0


def test_a_drain_that_is_stopped_before_it_is_written_is_still_graceful(karmada, bridged, webhook):
    join(karmada, bridged, cluster("a"), cluster("b"))
    karmada.add(binding(labels=CLAIMED | INTERCEPTED, replicas=4))
    karmada.settled(clusters={"a": 2, "b": 2})
    webhook.judge = lambda request: {"code": 500}
    set_cordon(bridged.store, "a", Cordon.DRAINING)
    eventually(lambda: bridged.client.get("shop/web").targets == {"b": 4})
    set_cordon(bridged.store, "a", Cordon.NONE)
    barrier(karmada)
    webhook.judge = lambda request: None
    karmada.settled(clusters={"b": 4})
    assert tasks(karmada) == [("a", 2, True)]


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


def test_a_failback_keeps_the_old_replicas_too(karmada, bridged):
    made = binding(replicas=2, annotations={"moorage/failback": "0"})
    terms = [{"affinityName": name, "clusterNames": [name]} for name in "ab"]
    made["spec"]["placement"]["clusterAffinities"] = terms
    join(karmada, bridged, cluster("b"))
    karmada.add(made)
    karmada.settled(clusters={"b": 2})
    karmada.add(cluster("a"))
    karmada.settled(clusters={"a": 2})
    assert tasks(karmada) == [("b", 2, True)]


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
