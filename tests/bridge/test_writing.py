"""What a running bridge writes, under the rights that `deploy/` gives it."""

import json

import pytest

from moorage.store.members.fleet import listed_clusters
from tests.support import manifests
from tests.support.fleets import results
from tests.support.karmada import (
    APPLIED,
    CLAIMED,
    barrier,
    binding,
    cluster,
    condition,
    deployment,
    divided,
    is_observed,
    join,
    reason_of,
    recorded_fleet,
    targets,
)
from tests.support.live import held_pods
from tests.support.servers import eventually

pytestmark = pytest.mark.usefixtures("bridged")

BY_POLICY = {
    "propagationpolicy.karmada.io/name": "all",
    "propagationpolicy.karmada.io/namespace": "shop",
}


@pytest.mark.parametrize("fleet", [f"fleet-00{number}" for number in range(1, 9)])
def test_recorded_bindings_are_written_back_with_karmadas_answers(karmada, bridged, fleet):
    clusters, bindings, expected = recorded_fleet(fleet, ("static", "duplicated", "non-workload"))
    join(karmada, bridged, *clusters)
    karmada.add(*bindings)

    def written():
        found = karmada.list("ResourceBinding") + karmada.list("ClusterResourceBinding")
        return all(map(condition, found)) and found

    found = {b["metadata"]["name"]: (reason_of(b), targets(b)) for b in eventually(written)}
    assert len(found) == len(bindings) > 10
    assert found == {n: (expected[n]["reason"], expected[n]["clusters"]) for n in found}


def test_a_decision_writes_karmadas_fields_and_no_others(karmada, bridged):
    join(karmada, bridged, cluster("a"), cluster("b"))
    terms = [
        {"affinityName": "first", "clusterNames": ["nowhere"]},
        {"affinityName": "second", "clusterNames": ["b"], "exclude": ["a"]},
    ]
    made = binding(replicas=3, placement=divided() | {"clusterAffinities": terms}, future="kept")
    made["spec"]["suspension"] = {"scheduling": True}
    applied = {"type": "FullyApplied", "status": "False", "reason": "Waiting", "message": ""}
    karmada.add(made | {"status": {"conditions": [applied]}})
    before = karmada.edit(suspension=None)

    after = karmada.settled()

    assert after["spec"] == before["spec"] | {"clusters": [{"name": "b", "replicas": 3}]}
    assert after["metadata"]["labels"] == CLAIMED
    assert after["metadata"]["annotations"] == {
        APPLIED: '{"clusterAffinities":[{"affinityName":"first","clusterNames":["nowhere"]},'
        '{"affinityName":"second","clusterNames":["b"],"exclude":["a"]}],"replicaScheduling":'
        '{"replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted"}}'
    }
    success = {
        "type": "Scheduled",
        "status": "True",
        "reason": "Success",
        "message": "Binding has been scheduled successfully.",
        "lastTransitionTime": condition(after)["lastTransitionTime"],
    }
    assert after["status"] == {
        "conditions": [applied, success],
        "schedulerObservedGeneration": before["metadata"]["generation"] + 1,
        "schedulerObservingAffinityName": "second",
        "lastScheduledTime": after["status"]["lastScheduledTime"],
    }


def test_success_and_failure_are_recorded_on_the_binding_and_the_workload(karmada, bridged):
    join(karmada, bridged, cluster("a", cpu=4))
    karmada.add(binding(replicas=2))
    karmada.settled()
    karmada.edit(replicas=9)
    message = condition(karmada.settled(reason="Unschedulable", clusters={"a": 2}))["message"]

    eventually(lambda: len(karmada.events()) >= 4)
    placed = "Binding has been scheduled successfully. Result: {a:2}"
    assert sorted(
        (e["involvedObject"]["kind"], e["type"], e["reason"], e["message"], e["source"])
        for e in karmada.events()
    ) == [
        (kind, *said, {"component": "default-scheduler"})
        for kind in ("Deployment", "ResourceBinding")
        for said in (
            ("Normal", "ScheduleBindingSucceed", placed),
            ("Warning", "ScheduleBindingFailed", message),
        )
    ]


def test_a_cluster_resource_binding_is_written_too(karmada, bridged):
    join(karmada, bridged, cluster("a"))
    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "wide"}
    labels = {"clusterpropagationpolicy.karmada.io/permanent-id": "p"}
    karmada.add(
        binding()
        | {"kind": "ClusterResourceBinding", "metadata": {"name": "wide", "labels": labels}}
        | {"spec": {"resource": resource, "placement": {}}}
    )
    eventually(lambda: is_observed(karmada.get("ClusterResourceBinding", "wide")))
    assert karmada.get("ClusterResourceBinding", "wide")["spec"]["clusters"] == [{"name": "a"}]
    eventually(lambda: len(karmada.events("wide")) == 2)


def test_only_what_karmadas_scheduler_would_take_is_taken(karmada, bridged):
    join(karmada, bridged, cluster())
    karmada.add(
        binding("unclaimed", labels=None),
        binding("anothers", schedulerName="moorage"),
        binding("suspended", suspension={"scheduling": True}),
        binding("managed", labels={"binding.karmada.io/managed-by": "x"}),
    )
    karmada.settled("managed")
    barrier(karmada)
    for name in ("unclaimed", "anothers", "suspended"):
        assert "status" not in karmada.binding(name)
        assert not targets(karmada.binding(name))


def test_its_own_writes_and_members_reports_cause_no_new_decision(karmada, bridged):
    join(karmada, bridged, cluster())
    karmada.add(binding("quiet", placement={}))
    karmada.settled("quiet")
    report = {"clusterName": "a", "applied": True, "status": {"token": "hunter2"}}
    reported = karmada.report("quiet", aggregatedStatus=[report])
    barrier(karmada)
    assert [result.type for result in results(bridged, "shop/quiet")] == ["DECIDED"]
    assert karmada.binding("quiet") == reported


def test_scaling_up_and_down_keeps_replicas_where_they_are(karmada, bridged):
    join(karmada, bridged, cluster("a", cpu=8))
    karmada.add(binding(replicas=4))
    karmada.settled(clusters={"a": 4})
    join(karmada, bridged, cluster("b", cpu=400))
    karmada.edit(replicas=8)
    karmada.settled(clusters={"a": 4, "b": 4})
    karmada.edit(replicas=2)
    karmada.settled(clusters={"a": 1, "b": 1})
    karmada.edit(replicas=0)
    assert "clusters" not in karmada.settled(clusters={})["spec"]


def test_an_edit_that_needs_no_decision_is_only_observed(karmada, bridged):
    join(karmada, bridged, cluster())
    karmada.add(binding())
    before = karmada.settled()["status"]
    generation = karmada.edit(propagateDeps=True)["metadata"]["generation"]
    assert karmada.settled()["status"] == before | {"schedulerObservedGeneration": generation}


@pytest.mark.parametrize("placement", [divided(), {"spreadConstraints": [{"maxGroups": 1}]}])
def test_a_binding_evicted_from_its_only_target_goes_elsewhere(karmada, bridged, placement):
    join(karmada, bridged, cluster("a"))
    karmada.add(binding(replicas=2, placement=placement))
    karmada.settled(clusters={"a": 2})
    join(karmada, bridged, cluster("b"))
    karmada.edit(clusters=None, gracefulEvictionTasks=[{"fromCluster": "a", "replicas": 2}])
    karmada.settled(clusters={"b": 2})
    assert held_pods(bridged, "a") == 0


def test_replicas_leave_a_removed_cluster_and_return_with_a_new_one(karmada, bridged):
    join(karmada, bridged, cluster("a"), cluster("b"))
    karmada.add(binding(replicas=4))
    karmada.settled(clusters={"a": 2, "b": 2})
    karmada.delete("Cluster", "a")
    karmada.settled(clusters={"b": 4})
    karmada.delete("Cluster", "b")
    karmada.settled(reason="NoClusterFit", clusters={})
    karmada.add(cluster("c"))
    karmada.settled(clusters={"c": 4})


def test_a_cluster_with_no_status_yet_serves_nothing(karmada, bridged):
    karmada.add(manifests.cluster("new"))
    eventually(lambda: listed_clusters(bridged.store))
    karmada.add(binding(placement={}))
    assert "0/1 clusters" in condition(karmada.settled(reason="NoClusterFit"))["message"]


def test_a_hold_on_a_summary_lasts_until_the_summary_has_its_pods(karmada, bridged):
    join(karmada, bridged, cluster(cpu=4))
    karmada.add(binding("first", replicas=3))
    karmada.settled("first")
    running = {"replicas": 3, "updatedReplicas": 3, "readyReplicas": 3}
    report = {"clusterName": "a", "health": "Healthy", "status": running}
    karmada.report("first", aggregatedStatus=[report])
    barrier(karmada)
    karmada.add(binding("second", replicas=3))
    karmada.settled("second", reason="Unschedulable")

    summary = {"resourceSummary": {"allocated": {"cpu": "3", "pods": "3"}}}
    karmada.patch("Cluster", "a", {"status": summary}, subresource="status")
    karmada.add(binding("third", replicas=1))
    karmada.settled("third", clusters={"a": 1})
    assert reason_of(karmada.binding("second")) == "Unschedulable"


def test_the_workloads_template_counts_and_its_env_is_not_stored(karmada, bridged):
    join(karmada, bridged, cluster(cpu=4))
    workload = deployment(cpu=3)
    workload["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "PASSWORD", "value": "hunter2"}
    ]
    karmada.add(workload)
    karmada.add(binding(replicas=2, cpu=1))
    karmada.settled(reason="Unschedulable")
    stored = bridged.store.redis.hvals(bridged.store.key("objects"))
    assert b"hunter2" not in b"".join(stored)

    karmada.patch("Deployment", "web", {"spec": deployment(cpu=2)["spec"]}, "shop")
    karmada.settled(clusters={"a": 2})


def test_annotations_come_from_the_policy_unless_the_workload_has_them(karmada, bridged):
    join(karmada, bridged, cluster(cpu=4))
    karmada.add(
        manifests.policy(annotations={"moorage/partial": "true"}),
        deployment("whole", annotations={"moorage/partial": "false"}),
    )
    karmada.add(binding("whole", replicas=6, annotations=BY_POLICY))
    karmada.settled("whole", reason="Unschedulable", clusters={})
    karmada.add(binding("part", replicas=6, annotations=BY_POLICY))
    written = karmada.settled("part", reason="Unschedulable", clusters={"a": 4})
    assert written["metadata"]["annotations"].keys() == {*BY_POLICY, APPLIED}


def test_a_missing_or_forbidden_workload_is_said_once(karmada, bridged):
    member = cluster(cpu=40)
    member["status"]["apiEnablements"][0]["resources"].append({"kind": "DaemonSet"})
    join(karmada, bridged, member)
    forbidden = [binding(f"set-{n}") for n in range(2)]
    for each in forbidden:
        each["spec"]["resource"]["kind"] = "DaemonSet"
    karmada.add(binding("orphan"), *forbidden)
    for name in ("orphan", "set-0", "set-1"):
        karmada.settled(name)
        karmada.edit(name, replicas=2)
        karmada.settled(name, clusters={"a": 2})
    assert bridged.logs().count("going on without Deployment shop/orphan") == 1
    assert bridged.logs().count("going on without DaemonSet") == 1


def test_a_binding_that_cannot_be_read_says_so_and_blocks_no_other(karmada, bridged):
    join(karmada, bridged, cluster())
    karmada.add(binding("bad", cpu="lots"), binding())
    karmada.settled()
    assert "resourceRequest" in condition(karmada.settled("bad", "SchedulerError"))["message"]
    karmada.edit("bad", replicaRequirements={"resourceRequest": {"cpu": "1"}})
    karmada.settled("bad")


def test_a_cluster_whose_summary_cannot_be_read_keeps_its_replicas(karmada, bridged):
    join(karmada, bridged, cluster())
    karmada.add(binding(replicas=2))
    karmada.settled()
    broken = {"status": {"resourceSummary": {"allocatable": {"cpu": "lots"}}}}
    karmada.patch("Cluster", "a", broken, subresource="status")
    eventually(lambda: not bridged.member("a").usage())
    karmada.edit(replicas=3)
    karmada.settled(reason="Unschedulable", clusters={"a": 2})


@pytest.mark.parametrize("meddling", ["deletes it", "stores a later generation"])
def test_the_api_server_wins_over_another_producer(karmada, bridged, meddling):
    join(karmada, bridged, cluster())
    karmada.add(binding())
    written = karmada.settled()
    if meddling == "deletes it":
        bridged.client.wait(bridged.client.delete("shop/web"))
    else:
        other = json.loads(json.dumps(written))
        other["metadata"]["generation"], other["spec"]["replicas"] = 50, 5
        bridged.decide(other)
    eventually(lambda: (found := bridged.client.get("shop/web")) and found.spec.replicas == 1)
    assert karmada.binding() == written
