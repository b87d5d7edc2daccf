import json

import pytest

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.errors import InvalidInput
from moorage.api.member import MEMBER_KINDS
from moorage.api.meta import LAST_APPLIED, join_key
from moorage.api.pod import Pod
from moorage.api.workload import Workload
from tests.support.cases import CASES

SECRET = "hunter2"
LEAKY_META = {"name": "web", "annotations": {LAST_APPLIED: SECRET}}
LEAKY_SPEC = {
    "containers": [{"name": "main", "env": [{"name": "KEY", "value": SECRET}], "args": [SECRET]}],
    "initContainers": [{"name": "setup", "envFrom": [{"secretRef": {"name": SECRET}}]}],
    "volumes": [
        {"ephemeral": {"volumeClaimTemplate": {"metadata": {"annotations": {"a": SECRET}}}}}
    ],
}


def binding(metadata=None, kind="ResourceBinding", **spec):
    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return {
        "kind": kind,
        "metadata": metadata or {"namespace": "shop", "name": "web"},
        "spec": {"resource": resource, **spec},
    }


def workload(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": LEAKY_META, "spec": spec}


def recorded(pattern):
    items = [item for path in CASES.glob(pattern) for item in json.loads(path.read_text())["items"]]
    assert items
    return items


@pytest.mark.parametrize(("model", "file"), [(Binding, "bindings"), (Cluster, "clusters")])
def test_recorded_objects_go_out_as_they_came_in(model, file):
    for item in recorded(f"placement/*/{file}.json"):
        assert model.parse(item).to_dict() == item


def test_what_a_real_member_lists_means_the_same_after_a_round_trip():
    for item in recorded("capacity/members/mix-*.json"):
        model = MEMBER_KINDS[item["kind"]]
        assert model.parse(model.parse(item).to_dict()) == model.parse(item)


def test_fields_that_moorage_does_not_use_survive_at_every_depth():
    data = binding(
        {"name": "web", "finalizers": ["karmada.io/binding-controller"]},
        failover={"application": {"purgeMode": "Never"}},
        placement={"clusterTolerations": [{"key": "down", "tolerationSeconds": 300}]},
        replicaRequirements={"resourceRequest": {"cpu": "0.50", "memory": "1024Mi"}},
    )
    assert Binding.parse(data).to_dict() == data


def test_null_reads_as_absent():
    metadata = {"name": "web", "creationTimestamp": None, "labels": {"gone": None, "a": "b"}}
    parsed = Binding.parse(binding(metadata, clusters=None, replicas=None) | {"status": None})
    assert parsed.to_dict() == binding({"name": "web", "labels": {"a": "b"}})
    assert (parsed.targets, parsed.spec.replicas, parsed.scheduled) == ({}, 0, None)


def test_a_quantity_may_be_a_yaml_number():
    parsed = Binding.parse(binding(replicaRequirements={"resourceRequest": {"cpu": 0.5, "a/b": 2}}))
    assert parsed.spec.replica_requirements.resource_request == {"cpu": "0.5", "a/b": "2"}


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"replicas": -1}, "spec.replicas: "),
        ({"replicas": 2**31}, "spec.replicas: "),
        ({"replicas": "3"}, "spec.replicas: "),
        ({"replicas": True}, "spec.replicas: "),
        ({"resource": {"apiVersion": "v1", "kind": "Pod"}}, "spec.resource.name: Field required"),
        ({"placement": []}, "spec.placement: Input should be an object"),
        ({"clusters": [{"name": "a"}, {"name": ""}]}, "spec.clusters[1].name: "),
        ({"rescheduleTriggeredAt": "2026-01-02T15:04:05"}, "has no time zone"),
        ({"rescheduleTriggeredAt": "soon"}, "spec.rescheduleTriggeredAt: "),
        (
            {"replicaRequirements": {"resourceRequest": {"memory": "1GB"}}},
            "spec.replicaRequirements.resourceRequest.memory: '1GB' is not a quantity",
        ),
        (
            {"placement": {"replicaScheduling": {"replicaSchedulingType": "divided"}}},
            "'Divided', not 'divided'",
        ),
    ],
)
def test_an_error_names_the_object_and_the_field(spec, problem):
    with pytest.raises(InvalidInput, match=r"^ResourceBinding shop/web: spec\.") as caught:
        Binding.parse(binding(**spec))
    assert problem in str(caught.value)


@pytest.mark.parametrize("data", [None, [], "web", 3, {}, {"kind": [], "metadata": "web"}])
@pytest.mark.parametrize("model", [Binding, Cluster, Workload, Pod])
def test_what_is_no_object_at_all_is_invalid_input(model, data):
    with pytest.raises(InvalidInput, match=r"^object: "):
        model.parse(data)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (Pod, {"metadata": LEAKY_META, "spec": LEAKY_SPEC}),
        (Workload, workload("v1", "Pod", **LEAKY_SPEC)),
        (Workload, workload("apps/v1", "Deployment", template={"spec": LEAKY_SPEC})),
        (Workload, workload("example.com/v1", "Rollout", template={"spec": LEAKY_SPEC})),
        (Workload, workload("v1", "Secret") | {"data": {"key": SECRET}}),
        (Binding, binding(LEAKY_META)),
        (Cluster, {"metadata": LEAKY_META, "spec": {"proxyURL": SECRET, "proxyHeader": [SECRET]}}),
    ],
)
def test_env_credentials_and_the_last_applied_manifest_are_dropped(model, data):
    parsed = model.parse(data)
    assert SECRET not in f"{parsed!r} {parsed.to_dict()}"
    assert LAST_APPLIED in data["metadata"]["annotations"], "the caller's object must stay whole"


def test_an_error_does_not_quote_the_object():
    with pytest.raises(InvalidInput, match=r"metadata\.name") as caught:
        Pod.parse({"metadata": {"annotations": {"note": SECRET}}, "spec": LEAKY_SPEC})
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "replicas"),
    [
        (workload("apps/v1", "Deployment"), 1),
        (workload("apps/v1", "StatefulSet", replicas=0), 0),
        (workload("batch/v1", "Job", parallelism=5), 5),
        (workload("batch/v1", "Job", parallelism=5, completions=3), 3),
        (workload("v1", "Pod", containers=[]), 1),
        (workload("example.com/v1", "Deployment", replicas="many", template=7), None),
    ],
)
def test_replicas_are_read_only_from_kinds_whose_schema_is_known(data, replicas):
    assert Workload.parse(data).replicas == replicas


def test_only_a_cluster_resource_binding_has_no_namespace_in_its_key():
    assert Binding.parse(binding({"name": "web"})).key == "default/web"
    assert Binding.parse(binding(kind="ClusterResourceBinding")).key == "web"


def test_no_name_can_pass_for_two():
    assert len({join_key("a", "b"), join_key("a/b"), join_key("a%2Fb")}) == 3
