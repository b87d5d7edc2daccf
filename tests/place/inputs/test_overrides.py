"""The expected order is that of Karmada's pkg/util/overridemanager."""

import pytest

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.policies.override import OverridePolicy
from moorage.api.workload import Workload
from moorage.estimate.pods.size import pod_requests
from moorage.place.inputs.demand import demand_of
from moorage.place.inputs.overrides import Overrides
from tests.support.manifests import binding, deployment
from tests.support.overrides import CPU, POD, override, patch

CLUSTERS = {name: Cluster.named(name) for name in "ab"}
WEB = deployment(labels={"tier": "front"})
BY_LABEL = {"labelSelector": {"matchLabels": {"tier": "front"}}}


def overridden(*policies, workload=WEB, **asked):
    overrides = Overrides(map(OverridePolicy.parse, policies), CLUSTERS)
    parsed = workload and Workload.parse(workload)
    return overrides.demands(Binding.parse(binding(**asked)), parsed, CLUSTERS)


def cpus(*policies, **given):
    demands = overridden(*policies, **given).demands
    return {name: pod_requests(d.parts[0][0].spec)["cpu"] / 1000 for name, d in demands.items()}


def test_only_the_targeted_clusters_get_another_pod():
    assert cpus(override(patch(CPU, "4"), to=["a"])) == {"a": 4}
    assert cpus(override(patch(CPU, "4"), namespace="other")) == {}
    assert cpus(override(patch(CPU, "4"), select={"name": "other"})) == {}


@pytest.mark.parametrize(
    ("loser", "winner"),
    [
        ({"name": "z", "namespace": None, "select": {"name": "web"}}, {"name": "a"}),
        ({"name": "z", "select": BY_LABEL}, {"name": "a", "select": {"name": "web"}}),
        ({"name": "z"}, {"name": "a", "select": BY_LABEL}),
        ({"name": "a"}, {"name": "b"}),
    ],
)
def test_the_namespaced_then_the_more_precise_then_the_later_name_wins(loser, winner):
    policies = [override(patch(CPU, "2"), **loser), override(patch(CPU, "3"), **winner)]
    assert cpus(*policies) == cpus(*reversed(policies)) == {"a": 3, "b": 3}


def test_a_cluster_wide_label_decides_which_namespaced_policies_apply():
    relabel = [{"operator": "replace", "value": {"tier": "back"}}]
    first = override(namespace=None, to=["a"], labelsOverrider=relabel)
    assert cpus(first, override(patch(CPU, "4"), select=BY_LABEL)) == {"b": 4}


def test_containers_are_added_and_removed_by_position():
    sidecar = {"name": "proxy", "resources": {"limits": {"cpu": "2"}}}
    add = patch(f"{POD}/containers/0", sidecar, "add")
    assert cpus(override(add, to=["a"])) == {"a": 3}
    assert cpus(override(add, patch(f"{POD}/containers/-1", None, "remove"), to=["a"])) == {"a": 2}


def test_labels_and_scheduling_rules_change_too():
    policy = override(
        patch("/spec/template/metadata/labels", {"app": "web"}, "add"),
        patch(f"{POD}/nodeSelector", {}, "add"),
        patch(f"{POD}/nodeSelector/kubernetes.io~1arch", "arm64", "add"),
    )
    ((shape, _),) = overridden(policy).demands["a"].parts
    assert shape.labels == {"app": "web"}
    assert shape.spec.node_selector == {"kubernetes.io/arch": "arm64"}


def test_a_bare_pod_is_patched_where_it_has_its_fields():
    kind = {"apiVersion": "v1", "kind": "Pod"}
    pod = kind | {"metadata": WEB["metadata"], "spec": WEB["spec"]["template"]["spec"]}
    policy = override(
        patch("/spec/containers/0/resources/requests/cpu", 4),
        select=kind,
        labelsOverrider=[{"operator": "add", "value": {"site": "a"}}],
    )
    ((shape, _),) = overridden(policy, workload=pod).demands["a"].parts
    assert (shape.labels["site"], pod_requests(shape.spec)) == ("a", {"cpu": 4000})


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (patch(f"{POD}/nodeSelector/pool", "x", "add"), f"there is no {POD}/nodeSelector/pool"),
        (patch(f"{POD}/containers/1/name", "x"), "there is no"),
        (patch(f"{POD}/containers/2", {}, "add"), "there is no"),
        (patch(CPU, "lots"), "'lots' is not a quantity"),
    ],
)
def test_a_rule_that_cannot_be_applied_changes_nothing_and_leaves_a_note(bad, why):
    result = overridden(override(patch(CPU, "4"), bad, to=["a"]))
    ((cluster, (note,)),) = result.notes.items()
    assert (cluster, result.demands) == ("a", {})
    assert note.startswith("OverridePolicy o cannot be applied")
    assert why in note


def test_what_is_not_counted_leaves_a_note():
    (note,) = overridden(override(patch(CPU, "4")), workload=None).notes["a"]
    assert "the pod template is unknown" in note
    (note,) = overridden(override(patch("/spec/replicas", 9))).notes["a"]
    assert "number of replicas" in note


@pytest.mark.parametrize(
    "pod",
    [
        {},
        {"initContainers": [{"resources": {"requests": {"cpu": "1500m"}}}]},
        {"initContainers": [{"restartPolicy": "Always", "resources": {"limits": {"cpu": "500m"}}}]},
        {"resources": {"requests": {"cpu": "1"}}},
        {"overhead": {"cpu": "250m"}},
    ],
)
def test_each_request_is_the_larger_of_the_bindings_and_the_templates(pod):
    workload = deployment(**pod)
    workload["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"memory": 8}
    asked = binding(replicaRequirements={"resourceRequest": {"cpu": 2, "memory": 4, "a.io/gpu": 1}})
    ((shape, _),) = demand_of(Binding.parse(asked), Workload.parse(workload)).parts
    assert pod_requests(shape.spec) == {"cpu": 2000, "memory": 8, "a.io/gpu": 1}


def test_overrides_apply_after_the_bindings_larger_request():
    assert cpus(override(patch(CPU, "500m"), to=["a"]), cpu=2) == {"a": 0.5}
