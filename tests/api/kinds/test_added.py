"""Users' own kinds."""

import re

import pytest
import yaml

from moorage.api.errors import InvalidInput
from moorage.api.kinds.table import add_kinds, owners_behind
from moorage.api.workload import Workload
from tests.support.cases import ROOT
from tests.support.cli import moorage
from tests.support.manifests import binding, members, node, write

POD = {"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}}
NAMED = {"apiVersion": "example.com/v1", "kind": "Simulation", "metadata": {"name": "web"}}
POOLS = [{"name": "a", "size": 2, "template": POD}, {"name": "b", "template": POD}]
SIMULATION = NAMED | {"spec": {"coordinator": POD, "copies": 2, "pools": POOLS}}


@pytest.fixture
def table(tmp_path):
    def table(**entry):
        return write(
            tmp_path / "kinds.yaml", [{"group": "example.com", "kind": "Simulation"} | entry]
        )

    yield table
    add_kinds(None)


@pytest.fixture
def from_the_manual(table):
    page = (ROOT / "docs/workloads.md").read_text()
    (entry,) = yaml.safe_load(re.search(r"```yaml\n(- group.*?)```", page, re.DOTALL)[1])
    return table(**entry)


def test_the_manuals_kind_is_counted_owns_its_pods_and_finishes(from_the_manual, tmp_path):
    files = (
        "-f",
        write(tmp_path / "in.yaml", SIMULATION),
        "--members",
        members(tmp_path / "m", a=15),
    )
    ran = moorage("estimate", *files, "-o", "json", env={"MOORAGE_KINDS": str(from_the_manual)})
    assert ran.json["items"][0]["clusters"][0]["count"] == 15 // (1 + 4 + 2)
    assert ("Simulation", "x") in owners_behind("Job", "j", {"example.com/simulation": "x"})
    assert Workload.parse(SIMULATION | {"status": {"phase": "Done"}}).finished


def test_workers_size_a_users_kind(from_the_manual, new_stack, monkeypatch):
    monkeypatch.setenv("MOORAGE_KINDS", str(from_the_manual))
    stack = new_stack(kinds=from_the_manual)
    stack.start_workers(concurrency=1)
    for name, cpu in (("a", 6), ("b", 7)):
        stack.load_member(name, [node(cpu=cpu)])
    resource = {"apiVersion": "example.com/v1", "kind": "Simulation", "name": "web"}
    everywhere = binding(
        resource=resource,
        replicas=0,
        replicaRequirements=None,
        placement={},
        annotations={"moorage/strict": "true"},
    )
    (result,) = stack.decide((everywhere, SIMULATION))
    assert result.binding.targets == {"b": 0}


def test_a_template_may_lie_below_a_field_called_template(table):
    add_kinds(table(pods={"replicas": "spec.size", "template": "spec.template.spec.template"}))
    fleet = Workload.parse(NAMED | {"spec": {"size": 3, "template": {"spec": {"template": POD}}}})
    assert (fleet.replicas, fleet.template.to_dict()["spec"].keys()) == (3, {"containers"})
    with pytest.raises(InvalidInput, match=r"Simulation web: spec\.size: missing"):
        Workload.parse(NAMED | {"spec": {"template": {"spec": {"template": POD}}}})


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ({}, "give either pods or components"),
        ({"pods": {"replicas": 1}}, "pods.template: say where"),
        ({"pods": {"template": "spec.t", "replica": 1}}, "pods.replica: Extra inputs"),
        ({"pods": {"template": ".spec.t"}}, "pods.template.*not a field or a formula"),
        ({"pods": {"template": "spec.t", "replicas": "open('x')"}}, "replicas.*not supported"),
        ({"components": [{"template": "item.t"}]}, r"components\[0\]: item.t is not"),
        ({"components": [{"template": "spec.t"}], "owns": [{"suffix": "("}]}, "owns.*suffix"),
    ],
)
def test_a_bad_entry_is_refused_by_file_and_field(table, entry, error):
    with pytest.raises(InvalidInput, match=rf"kinds\.yaml: \[0\].*{error}"):
        add_kinds(table(**entry))
