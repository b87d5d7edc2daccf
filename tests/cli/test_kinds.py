"""Operators' workloads, from files to answers."""

import json

import pytest

from tests.support.cases import CASES
from tests.support.cli import moorage
from tests.support.manifests import binding, policy
from tests.support.overrides import override, patch

KINDS = CASES / "kinds"
RAY = {"apiVersion": "ray.io/v1", "kind": "RayCluster"}
ONE_CLUSTER = {"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 1}]}


def ray_cluster(workers=3):
    """A head of one CPU, and workers of two."""

    def template(cpu):
        return {"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}}

    group = {"groupName": "cpu", "replicas": workers, "template": template(2)}
    spec = {"headGroupSpec": {"template": template(1)}, "workerGroupSpecs": [group]}
    return RAY | {"metadata": {"name": "web", "namespace": "shop"}, "spec": spec}


def counts(ran):
    return {i["name"]: {c["name"]: c["count"] for c in i["clusters"]} for i in ran.json["items"]}


def test_each_kind_has_the_size_that_its_operator_gives_it():
    files = "-f", KINDS / "workloads.yaml", "--members", KINDS / "members"
    found = counts(moorage("estimate", *files, "-o", "json"))
    for name, case in json.loads((KINDS / "expected.json").read_text()).items():
        assert case["counts"].items() <= found[name].items(), name


def test_a_derived_binding_lists_its_components_and_goes_where_they_fit(given):
    files = given(ray_cluster(), policy(select=RAY, placement=ONE_CLUSTER), a=6, b=7)
    (placed,) = moorage("plan", *files, "-o", "json").json["items"]
    parts = [{"name": "ray-head", "replicas": 1}, {"name": "cpu", "replicas": 3}]
    assert placed["spec"]["clusters"] == [{"name": "b", "components": parts}]


def test_a_placement_that_ignores_the_components_is_warned_of(given):
    ran = moorage("plan", *given(ray_cluster(), policy(select=RAY, placement={}), a=1))
    assert "whether or not its pods fit" in ran.stderr


@pytest.mark.parametrize(
    ("asked", "room"),
    [
        ({"replicas": 0, "components": [{"name": "a", "replicas": 1}]}, 2),
        ({"replicas": 0}, 2),
        ({"replicas": 4}, 7),  # a divided binding, whose every pod may be a worker
    ],
)
def test_the_workload_sizes_the_pods_of_a_given_binding(given, asked, room):
    resource = RAY | {"namespace": "shop", "name": "web"}
    files = given(
        ray_cluster(), binding(resource=resource, replicaRequirements=None, **asked), a=14
    )
    assert counts(moorage("estimate", *files, "-o", "json")) == {"web": {"a": room}}


def test_an_override_changes_a_components_pods(given):
    fewer = override(patch("/spec/workerGroupSpecs/0/replicas", 1), select=RAY, to=["a"])
    files = given(ray_cluster(), fewer, a=14, b=14)
    assert counts(moorage("estimate", *files, "-o", "json")) == {"web": {"a": 4, "b": 2}}
