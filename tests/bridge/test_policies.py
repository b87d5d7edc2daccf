"""What changes a decision from outside the binding: overrides and `--plugins`."""

from tests.support import manifests
from tests.support.karmada import (
    barrier,
    binding,
    cluster,
    condition,
    deployment,
    placed_by_karmada,
)
from tests.support.overrides import CPU, POD, override, patch
from tests.support.stack import kill


def test_the_pod_is_counted_as_the_member_gets_it(karmada, stack):
    secret = patch(f"{POD}/containers/0/env", [{"name": "KEY", "value": "hunter2"}], "add")
    karmada.add(cluster("a", cpu=4), deployment(), override(patch(CPU, "3"), secret))
    karmada.add(binding(replicas=2))
    bridge = karmada.start_bridge(stack)
    karmada.settled(reason="Unschedulable")
    events = stack.store.redis.xrange(stack.store.key("events"))
    assert b"hunter2" not in b"".join(b"".join(fields.values()) for _, fields in events)

    karmada.add(override(patch(CPU, "5"), name="wide", namespace=None))
    karmada.delete("OverridePolicy", "o", "shop")
    barrier(karmada)
    karmada.settled(reason="Unschedulable")

    kill(bridge)
    stack.store.redis.delete(stack.store.key("leader", "bridge:default-scheduler"))
    karmada.delete("ClusterOverridePolicy", "wide")
    karmada.start_bridge(stack)
    karmada.settled(clusters={"a": 2})


def test_a_filter_can_be_turned_off_and_an_attached_binding_is_left_alone(karmada, stack):
    attached = binding("attached", requiredBy=[{"name": "web", "clusters": [{"name": "a"}]}])
    del attached["spec"]["placement"]
    karmada.add(cluster("a", taints=[{"key": "k", "effect": "NoSchedule"}]), attached, binding())
    karmada.start_bridge(stack, "--plugins=*,-TaintToleration")
    karmada.settled(clusters={"a": 1})
    barrier(karmada)
    assert not condition(karmada.binding("attached"))
    assert "clusters" not in karmada.binding("attached")["spec"]


def test_replicas_that_karmada_descheduler_takes_away_are_placed_again(karmada, stack):
    stack.load_member("a", [manifests.node(cpu=0)])
    karmada.add(cluster("a", cpu=100), cluster("b"))
    karmada.add(placed_by_karmada(binding(replicas=4), {"a": 4}))
    karmada.start_bridge(stack)
    barrier(karmada)
    karmada.edit(clusters=[{"name": "a", "replicas": 1}])
    karmada.settled(clusters={"a": 1, "b": 3})


def test_a_federated_quota_is_a_budget_only_when_asked(karmada, stack):
    def quota(cpu):
        metadata = manifests.metadata("team", "shop", annotations={"moorage/weight": "heavy"})
        kind = {"apiVersion": "policy.karmada.io/v1alpha1", "kind": "FederatedResourceQuota"}
        return kind | {"metadata": metadata, "spec": {"overall": {"cpu": cpu}}}

    karmada.add(cluster("a"), quota("2"), binding(replicas=3))
    bridge = karmada.start_bridge(stack, "--enforce-budgets")
    karmada.settled(reason="QuotaExceeded")
    assert "FederatedResourceQuota shop/team: annotation moorage/weight" in stack.logs()
    karmada.patch("FederatedResourceQuota", "team", quota("3"), "shop")
    karmada.settled(clusters={"a": 3})
    karmada.edit(replicas=4)
    karmada.settled(reason="QuotaExceeded", clusters={"a": 3})

    bridge.terminate()
    karmada.start_bridge(stack)
    karmada.settled(clusters={"a": 4})


def test_a_kind_that_karmada_gives_no_size_is_counted_from_its_workload(karmada, stack):
    kind = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"}
    job = {"parallelism": 3, "completions": 3, "template": deployment(cpu=2)["spec"]["template"]}
    spec = {"replicatedJobs": [{"name": "train", "replicas": 1, "template": {"spec": job}}]}
    karmada.add(kind | {"metadata": manifests.metadata("web", "shop"), "spec": spec})
    made = binding(placement={}, annotations={"moorage/strict": "true"})
    made["spec"] = {"resource": made["spec"]["resource"] | kind, "placement": {}}
    small, large = cluster("small", cpu=5), cluster("large", cpu=6)
    for each in (small, large):
        served = {"groupVersion": kind["apiVersion"], "resources": [{"kind": "JobSet"}]}
        each["status"]["apiEnablements"].append(served)
    karmada.add(small, large, made)
    karmada.start_bridge(stack)
    karmada.settled(clusters={"large": 0})
