"""Whatever moves a workload, its old replicas stay in `spec.clusters` until the new are ready."""

import pytest

from moorage.store.bindings.budgets import namespace_use
from moorage.store.operating.controls import Cordon, set_cordon
from moorage.store.status import read_status
from tests.support.cli import moorage
from tests.support.karmada import (
    barrier,
    binding,
    cluster,
    deployment,
    is_observed,
    join,
    reason_of,
    targets,
)
from tests.support.servers import eventually
from tests.support.stack import MOORAGE
from tests.support.webhook import INTERCEPTED

KINDS = {"v1": "ConfigMap", "apps/v1": "StatefulSet", "argoproj.io/v1alpha1": "Rollout"}
KINDS |= {"leaderworkerset.x-k8s.io/v1": "LeaderWorkerSet", "batch/v1": "Job"}


def serving(name, cpu=8):
    made = cluster(name, cpu)
    for version, kind in KINDS.items():
        made["status"]["apiEnablements"].append(
            {"groupVersion": version, "resources": [{"kind": kind}]}
        )
    return made


def report(karmada, name="web", **statuses):
    """Karmada calls each of them Healthy, whatever its status says."""

    def one(cluster, status):
        if isinstance(status, int):
            status = {"replicas": status, "readyReplicas": status}
        return {"clusterName": cluster, "health": "Healthy", "status": status}

    karmada.report(name, aggregatedStatus=[one(*item) for item in statuses.items()])


def runs(karmada, name="web", **clusters):
    """These are its `spec.clusters`, and stay so."""
    eventually(lambda: targets(karmada.binding(name)) == clusters)
    barrier(karmada)
    found = karmada.binding(name)
    assert targets(found) == clusters
    assert "gracefulEvictionTasks" not in found["spec"]
    return found


def only(*names):
    return {"clusterAffinity": {"clusterNames": list(names)} if names else None}


def of_kind(version, name="web", **fields):
    made = binding(name, **fields)
    made["spec"]["resource"] |= {"apiVersion": version, "kind": KINDS[version]}
    if not made["spec"]["replicas"]:
        del made["spec"]["replicaRequirements"]
    return made


@pytest.fixture
def web(karmada, bridged):
    """Four replicas that are ready in a, and b has since joined."""
    join(karmada, bridged, serving("a"))
    karmada.add(binding(replicas=4))
    karmada.settled(clusters={"a": 4})
    report(karmada, a=4)
    join(karmada, bridged, serving("b"))
    yield bridged
    for name in "ab":
        set_cordon(bridged.store, name, Cordon.NONE)


def test_a_drain_waits_for_the_new_replicas_and_takes_what_runs_no_pods_last(karmada, web):
    karmada.add(of_kind("v1", "config", replicas=0, placement={}))
    drain = web.spawn(*MOORAGE, "drain", "a")
    assert not is_observed(runs(karmada, a=4, b=4))
    report(karmada, a=4, b=3)
    runs(karmada, a=4, b=4)
    runs(karmada, "config", a=0, b=0)
    assert "shop/web for" in moorage("status", env=web.env).stdout
    said = " ".join(moorage("explain", "shop/web", env=web.env).stdout.split())
    assert "in a run until those in b are ready" in said
    assert namespace_use(web.store)["shop"]["pods"] == 4

    report(karmada, a=4, b=4)
    karmada.settled(clusters={"b": 4})
    karmada.settled("config", clusters={"b": 0})
    assert drain.wait(60) == 0
    assert read_status(web.store).moves.count == 0


def test_uncordon_calls_a_drain_off_and_frees_its_room(karmada, web):
    set_cordon(web.store, "a", Cordon.DRAINING)
    runs(karmada, a=4, b=4)
    assert moorage("uncordon", "a", env=web.env).status == 0
    karmada.settled(clusters={"a": 4})
    assert not web.member("b").holds


def test_an_edit_moves_it_the_same_way_and_undoing_the_edit_calls_that_off(karmada, web):
    karmada.edit(placement=only("b"))
    runs(karmada, a=4, b=4)
    karmada.edit(placement=only())
    karmada.settled(clusters={"a": 4})


def test_a_scale_down_reaches_the_old_replicas_too(karmada, web):
    karmada.edit(placement=only("b"))
    runs(karmada, a=4, b=4)
    karmada.edit(replicas=2)
    runs(karmada, a=2, b=2)


def allocate(karmada, stack, cpu):
    summary = {"resourceSummary": {"allocated": {"cpu": str(cpu)}}}
    karmada.patch("Cluster", "a", {"status": summary}, None, "status")
    eventually(lambda: not stack.member("a").holds)


def test_a_rebalance_takes_nothing_until_its_new_replicas_are_ready(karmada, web):
    allocate(karmada, web, 4)
    karmada.edit(rescheduleTriggeredAt="2099-01-01T00:00:00Z")
    found = eventually(lambda: targets(karmada.binding()).get("b"))
    runs(karmada, a=4, b=found)
    report(karmada, a=4, b=found)
    karmada.settled(clusters={"a": 4 - found, "b": found})


def test_a_larger_request_moves_replicas_the_same_way(karmada, web):
    allocate(karmada, web, 8)
    karmada.edit(replicaRequirements={"resourceRequest": {"cpu": "2"}})
    runs(karmada, a=4, b=2)
    report(karmada, a=4, b=2)
    karmada.settled(clusters={"a": 2, "b": 2})


def test_a_larger_request_is_not_forgotten_when_an_edit_overtakes_its_move(karmada, web, webhook):
    allocate(karmada, web, 8)
    karmada.patch("ResourceBinding", "web", {"metadata": {"labels": INTERCEPTED}}, "shop")
    webhook.judge = lambda request: "moorage" in request["userInfo"]["username"] and {"code": 500}
    karmada.edit(replicaRequirements={"resourceRequest": {"cpu": "2"}})
    eventually(lambda: web.client.get("shop/web").targets == {"a": 2, "b": 2})
    karmada.edit(conflictResolution="Overwrite")
    barrier(karmada)
    webhook.judge = lambda request: None
    runs(karmada, a=4, b=2)


def die(karmada, name):
    conditions = {"conditions": [{"type": "Ready", "status": "False"}]}
    karmada.patch("Cluster", name, {"status": conditions}, None, "status")


@pytest.mark.parametrize("end", ["dies", "evicts", "is deleted"])
def test_an_old_cluster_that_is_gone_is_not_waited_for(karmada, web, end):
    set_cordon(web.store, "a", Cordon.DRAINING)
    runs(karmada, a=4, b=4)
    if end == "dies":
        die(karmada, "a")
    elif end == "evicts":
        karmada.edit(clusters=[{"name": "b", "replicas": 4}])
    else:
        karmada.delete("Cluster", "a")
    karmada.settled(clusters={"b": 4})


def test_when_the_new_cluster_dies_the_old_replicas_stay(karmada, web):
    karmada.edit(placement=only("b"))
    runs(karmada, a=4, b=4)
    die(karmada, "b")
    assert reason_of(runs(karmada, a=4)) == "Unschedulable"


def test_a_cluster_that_is_deleted_is_let_go_though_its_replicas_fit_nowhere(karmada, web):
    karmada.patch("Cluster", "b", {"status": serving("b", cpu=1)["status"]}, None, "status")
    karmada.delete("Cluster", "a")
    karmada.settled(reason="Unschedulable", clusters={})


def test_what_runs_no_pods_stays_with_the_workloads_of_its_policy(karmada, web):
    karmada.add(of_kind("v1", "config", replicas=0, placement=only("a")))
    karmada.settled("config", clusters={"a": 0})
    for name in ("config", "web"):
        karmada.edit(name, placement=only("b"))
    runs(karmada, a=4, b=4)
    runs(karmada, "config", a=0, b=0)
    report(karmada, a=4, b=4)
    karmada.settled("config", clusters={"b": 0})


AVAILABLE = {"conditions": [{"type": "Available", "status": "True"}]}


@pytest.mark.parametrize(
    ("version", "starting", "ready"),
    [
        ("argoproj.io/v1alpha1", {"replicas": 3, "readyReplicas": 1}, 3),
        ("leaderworkerset.x-k8s.io/v1", {"replicas": 3, "readyReplicas": 1}, AVAILABLE),
    ],
)
def test_a_kind_that_karmada_cannot_read_is_ready_by_its_own_status(
    karmada, web, version, starting, ready
):
    template = deployment()["spec"]["template"]
    spec = {"replicas": 3, "template": template}
    spec["leaderWorkerTemplate"] = {"workerTemplate": template}
    metadata = {"name": "app", "namespace": "shop"}
    workload = {"apiVersion": version, "kind": KINDS[version], "metadata": metadata, "spec": spec}
    karmada.add(workload, of_kind(version, "app", replicas=0, placement=only("a")))
    karmada.settled("app", clusters={"a": 0})
    report(karmada, "app", a=ready)
    karmada.edit("app", placement=only("b"))
    for status in ({}, starting):
        report(karmada, "app", a=ready, b=status)
        runs(karmada, "app", a=0, b=0)
    report(karmada, "app", a=ready, b=ready)
    karmada.settled("app", clusters={"b": 0})


def test_a_job_never_runs_in_both(karmada, web):
    karmada.add(of_kind("batch/v1", "job", replicas=2))
    karmada.edit("job", placement=only("a"))
    karmada.settled("job", clusters={"a": 2})
    report(karmada, "job", a=2)
    karmada.edit("job", placement=only("b"))
    karmada.settled("job", clusters={"b": 2})


def test_a_failback_moves_it_the_same_way(karmada, bridged):
    made = binding(replicas=2, annotations={"moorage/failback": "0"})
    terms = [{"affinityName": name, "clusterNames": [name]} for name in "ab"]
    made["spec"]["placement"]["clusterAffinities"] = terms
    join(karmada, bridged, cluster("b"))
    karmada.add(made)
    karmada.settled(clusters={"b": 2})
    report(karmada, b=2)
    karmada.add(cluster("a"))
    runs(karmada, a=2, b=2)
    report(karmada, a=2, b=2)
    karmada.settled(clusters={"a": 2})


def test_a_move_outlives_an_emptied_redis(karmada, web):
    karmada.edit(placement=only("b"))
    runs(karmada, a=4, b=4)
    web.reset()
    eventually(lambda: read_status(web.store).moves.count)
    runs(karmada, a=4, b=4)
    karmada.edit(placement=only())
    karmada.settled(clusters={"a": 4})


def test_replicas_that_the_descheduler_takes_do_not_go_straight_back(karmada, web):
    karmada.patch("Cluster", "a", {"status": serving("a", cpu=900)["status"]}, None, "status")
    barrier(karmada)
    karmada.edit(clusters=[{"name": "a", "replicas": 1}])
    karmada.settled(clusters={"a": 1, "b": 3})
