from itertools import permutations

import pytest

from moorage.api.policies.propagation import Policy
from moorage.api.workload import Workload
from moorage.place.inputs.derive import Policies, derive_binding, inherit_annotations
from tests.support.manifests import deployment, policy


def claimant(workload, *policies):
    """The name of the policy that wins, which must be the same in any order."""
    winners = [
        Policies(map(Policy.parse, order)).claiming(Workload.parse(workload))
        for order in permutations(policies)
    ]
    (name,) = {winner and winner.metadata.name for winner in winners}
    return name


def derived(workload, claiming=None):
    return derive_binding(Workload.parse(workload), Policy.parse(claiming or policy())).to_dict()


WEB = deployment(labels={"app": "web"})
BY_NAME = {"name": "web"}
BY_LABEL = {"labelSelector": {"matchLabels": {"app": "web"}}}


def test_a_namespaced_policy_beats_any_cluster_wide_one():
    wide = policy("a", select=BY_NAME, namespace=None, priority=9)
    assert claimant(WEB, wide, policy("z", priority=-1)) == "z"
    assert claimant(WEB, wide, policy("z", namespace="other")) == "a"


def test_priority_comes_first_then_precision_then_the_smaller_name():
    kind, label, name = policy("a"), policy("b", select=BY_LABEL), policy("c", select=BY_NAME)
    assert claimant(WEB, kind, label, name, policy("z", priority=1)) == "z"
    assert claimant(WEB, kind, label, name) == "c"
    assert claimant(WEB, kind, label) == "b"
    assert claimant(WEB, kind, policy("aa")) == "a"


def test_a_name_overrules_the_label_selector_beside_it():
    other = {"labelSelector": {"matchLabels": {"app": "other"}}}
    assert claimant(WEB, policy("a", select=BY_NAME | other)) == "a"
    assert claimant(WEB, policy("a", select={"name": "other"} | BY_LABEL)) is None


@pytest.mark.parametrize(
    "select",
    [
        {"apiVersion": "apps/v1beta1"},
        {"kind": "StatefulSet"},
        {"namespace": "other"},
        {"labelSelector": {"matchLabels": {"app": "other"}}},
    ],
)
def test_a_selector_must_match_in_every_field(select):
    assert claimant(WEB, policy(select=select, namespace=None)) is None


def test_objects_without_a_namespace_meet_in_default():
    assert claimant(deployment(namespace=""), policy("a", namespace="")) == "a"
    assert derived(deployment(namespace=""))["metadata"]["namespace"] == "default"


def test_a_binding_carries_the_pods_real_size_and_node_claim():
    toleration = {"key": "gpu", "operator": "Exists"}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "ssd", "operator": "Exists"}]}]}
    workload = deployment(
        replicas=3,
        cpu="500m",
        initContainers=[{"restartPolicy": "Always", "resources": {"limits": {"cpu": 1}}}],
        nodeSelector={"pool": "a"},
        tolerations=[toleration],
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        priorityClassName="high",
    )
    workload["metadata"]["uid"] = "u1"
    binding = derived(workload, policy(schedulerName="moorage"))
    assert binding["metadata"] == {"name": "web-deployment", "namespace": "shop"}
    assert binding["spec"]["resource"]["uid"] == "u1"
    assert (binding["spec"]["replicas"], binding["spec"]["schedulerName"]) == (3, "moorage")
    assert binding["spec"]["replicaRequirements"] == {
        "resourceRequest": {"cpu": "1500m"},
        "nodeClaim": {
            "nodeSelector": {"pool": "a"},
            "tolerations": [toleration],
            "hardNodeAffinity": terms,
        },
        "namespace": "shop",
        "priorityClassName": "high",
    }


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "replicas"),
    [
        ("apps/v1", "StatefulSet", {}, 1),
        ("apps/v1", "ReplicaSet", {"replicas": 0}, 0),
        ("batch/v1", "Job", {"parallelism": 5, "completions": 3}, 3),
        ("apps/v1", "DaemonSet", {}, None),
        ("argoproj.io/v1alpha1", "Rollout", {"replicas": 4}, 4),
        ("example.com/v1", "Rollout", {"replicas": 4}, None),
    ],
)
def test_only_some_kinds_have_replicas(api_version, kind, spec, replicas):
    spec = spec | {"template": WEB["spec"]["template"]}
    binding = derived(WEB | {"apiVersion": api_version, "kind": kind, "spec": spec})
    assert binding["spec"].get("replicas") == replicas
    assert ("replicaRequirements" in binding["spec"]) == (replicas is not None)


def test_a_kind_with_no_namespace_gets_a_cluster_binding_from_a_cluster_wide_policy():
    kind = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    role = kind | {"metadata": {"name": "system:View", "namespace": "shop"}}
    assert claimant(role, policy("a", select=kind), policy("b", select=kind, namespace=None)) == "b"
    binding = derived(role)
    assert binding["kind"] == "ClusterResourceBinding"
    assert binding["metadata"] == {"name": "system.view-clusterrole"}


def test_the_placement_gets_karmadas_defaults():
    written = {"spreadConstraints": [{"maxGroups": 2}], "replicaScheduling": {}}
    assert derived(WEB, policy(placement=written))["spec"]["placement"] == {
        "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 2}],
        "replicaScheduling": {
            "replicaSchedulingType": "Divided",
            "replicaDivisionPreference": "Weighted",
        },
    }
    assert derived(WEB, policy(placement={}))["spec"]["placement"] == {}


def test_workload_groups_come_from_the_labels_that_the_workload_has():
    rules = {"affinity": {"groupByLabelKey": "team"}, "antiAffinity": {"groupByLabelKey": "app"}}
    binding = derived(WEB, policy(placement={"workloadAffinity": rules}))
    assert binding["spec"]["workloadAffinityGroups"] == {"antiAffinityGroup": "app=web"}


def test_a_workload_inherits_only_moorages_annotations_and_its_own_win():
    workload = Workload.parse(deployment(annotations={"moorage/strict": "false"}))
    offered = {"moorage/strict": "true", "moorage/partial": "true", "token": "secret"}
    assert inherit_annotations(workload, offered).to_dict()["metadata"]["annotations"] == {
        "moorage/strict": "false",
        "moorage/partial": "true",
    }
