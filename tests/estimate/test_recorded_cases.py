"""Counts against those of a real control plane, and against optimal packings."""

import json
from functools import cache

import pytest

from moorage.api.binding import ReplicaRequirements
from moorage.api.workload import Workload
from moorage.estimate.pods.shape import Demand, Shape
from tests.support.cases import CASES
from tests.support.rooms import Live, parse_objects

CAUSES = {
    "NodeSelector": ["node affinity/selector"],
    "Taint": ["untolerated taint"],
    "Cordon": ["were unschedulable"],
    "HostPort": ["free ports"],
    "PodAffinity": ["pod affinity rules"],
    "PodAntiAffinity": ["anti-affinity rules"],
    "TopologySpread": ["topology spread"],
    "LimitRange": ["usage per Container", "must be less than or equal to"],
    "PriorityClass": ["no PriorityClass"],
}


@cache
def read(*path):
    return json.loads(CASES.joinpath(*path).read_text())


def load(folder, name):
    items = read(folder, "workloads.json")["items"]
    workload = next(item for item in items if item["metadata"]["name"] == name)
    return Live(*parse_objects(read(folder, "members", f"{name}.json")["items"])), workload


def causes(limit):
    if limit.kind == "Resource":
        return ["Too many pods" if limit.name == "pods" else f"Insufficient {limit.name}"]
    if limit.kind == "ResourceQuota":
        return [f"quota: {limit.name}"]
    return CAUSES[limit.kind]


@pytest.mark.parametrize("name", read("capacity", "expected.json"))
def test_the_count_and_its_limit_are_those_of_kubernetes(name):
    member, item = load("capacity", name)
    workload = Workload.parse(item)
    shape = Shape.from_template(workload.metadata.namespace, workload.template)
    demand, expected = Demand.replica(shape), read("capacity", "expected.json")[name]

    assert member.count(demand) == expected["count"]
    assert any(c in expected["stoppedBy"] for c in causes(member.estimate(demand).limited_by))
    assert not member.place("web", demand, expected["count"] + 1)
    assert member.place("web", demand, expected["count"])
    assert member.count(demand) == 0


@pytest.mark.parametrize("name", read("claims", "expected.json"))
def test_volumes_and_devices_are_counted_and_held_as_kubernetes_binds_them(name):
    member, item = load("claims", name)
    workload = Workload.parse(item)
    demand = Demand.replica(Shape.from_template(workload.metadata.namespace, workload.template))
    expected = read("claims", "expected.json")[name]["count"]

    assert member.count(demand) == expected
    assert not member.place("web", demand, expected + 1)
    assert member.place("web", demand, expected)
    assert member.count(demand) == 0


def test_sets_lie_between_first_fit_and_the_optimum_and_nearly_always_reach_it():
    optimal = 0
    for name, expected in read("sets", "expected.json").items():
        member, binding = load("sets", name)
        parts = [
            (Shape.from_requirements("ml", ReplicaRequirements.parse(c["replicaRequirements"])), n)
            for c in binding["spec"]["components"]
            for n in [c["replicas"]]
        ]
        demand = Demand(tuple(parts), is_set=True)
        count = member.count(demand)
        assert expected["karmada"] <= count <= expected["count"], name
        assert member.place("job", demand, 1) == (count > 0), name
        optimal += count == expected["count"]
    assert optimal >= 38
