"""The cases that give each binding's reason and clusters, by `plan` and through workers."""

import json

import pytest

from tests.support.cases import CASES
from tests.support.cli import moorage
from tests.support.servers import eventually

FOLDERS = [
    folder
    for kind in ("karmada", "pods", "sharing", "headroom", "defaults", "sizes", "queue", "topology")
    for folder in sorted((CASES / "outcomes" / kind).iterdir())
]
each_case = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def case(folder):
    """The command's arguments, its environment and the expected outcomes."""
    members = ["--members", folder / "members"] if (folder / "members").is_dir() else []
    expected = json.loads((folder / "expected.json").read_text())
    arguments = ["-f", folder / "input.yaml", *members]
    return arguments, expected.get("environment", {}), expected["bindings"]


def outcomes(ran, expected):
    """A case need not name a binding that has no outcome."""
    found = {}
    for binding in ran.json["items"]:
        conditions = binding.get("status", {}).get("conditions", ())
        found["{namespace}/{name}".format(**binding["metadata"])] = {
            "reason": next((c["reason"] for c in conditions if c["type"] == "Scheduled"), None),
            "clusters": {
                t["name"]: t.get("replicas", 0) for t in binding["spec"].get("clusters", ())
            },
        }
    return {key: outcome for key, outcome in found.items() if outcome["reason"] or key in expected}


@each_case
def test_plan_gives_the_expected_outcomes(folder):
    arguments, environment, expected = case(folder)
    assert (
        outcomes(moorage("plan", *arguments, "-o", "json", env=environment), expected) == expected
    )


@each_case
def test_workers_give_the_expected_outcomes(folder, stack, new_stack):
    arguments, environment, expected = case(folder)
    if environment:
        stack = new_stack(**{k.removeprefix("MOORAGE_").lower(): v for k, v in environment.items()})
        stack.start_workers(concurrency=1)
    moorage("apply", *arguments, "--wait", env=stack.env)
    eventually(lambda: outcomes(moorage("get", "-o", "json", env=stack.env), expected) == expected)


def test_plan_says_where_a_node_selector_went_unchecked():
    arguments, _, _ = case(CASES / "outcomes" / "karmada" / "selector-under-default-grades")
    said = moorage("plan", *arguments).stderr
    assert said.startswith("shop/web-deployment: only a count of nodes by resource grade is known")
    assert "kubernetes.io/os=linux" in said
