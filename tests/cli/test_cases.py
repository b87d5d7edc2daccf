"""The recorded cases, through the commands as a user would run them."""

import json
import os
import re
import shutil
from collections import Counter

import pytest

from tests.support.cases import CASES
from tests.support.cli import moorage
from tests.support.manifests import policy, write
from tests.support.recorded import (
    FLEETS,
    as_karmada_answers,
    comparable_bindings,
    recorded_answers,
    recorded_clusters,
)

SCENARIOS = sorted(path.name for path in (CASES / "scenarios").iterdir())
ALL_FLEETS = os.environ.get("ALL_FLEETS")
"""Set it to send every recorded fleet through workers, and not only the last."""


def recorded(*folder):
    return json.loads(CASES.joinpath(*folder, "expected.json").read_text())


def reason(binding):
    return next(c["reason"] for c in binding["status"]["conditions"] if c["type"] == "Scheduled")


def targets(binding):
    return {t["name"]: t.get("replicas", 0) for t in binding["spec"].get("clusters", ())}


def scenario_input(name):
    folder = CASES / "scenarios" / name
    members = ["--members", folder / "members"] if (folder / "members").is_dir() else []
    return ["-f", folder / "input.yaml", *members]


def check_scenario(name, ran):
    bindings, expected = ran.json["items"], recorded("scenarios", name)
    replicas = Counter()
    for binding in bindings:
        replicas.update(targets(binding))
    assert {"reasons": Counter(map(reason, bindings)), "replicas": replicas} == expected
    assert ran.status == int(set(expected["reasons"]) != {"Success"})


def check_fleet(fleet, bindings):
    decided = {
        b["metadata"]["name"]: (
            reason(b),
            targets(b),
            b["status"].get("schedulerObservingAffinityName"),
        )
        for b in bindings
    }
    answers = recorded_answers(fleet)
    for name, case in ((name, answers[name]) for name in as_karmada_answers(fleet)):
        assert decided[name] == (case["reason"], case["clusters"], case["affinityName"]), name


@pytest.mark.parametrize("fleet", FLEETS, ids=lambda fleet: fleet.name)
def test_plan_each_decides_as_karmada_did(fleet):
    files = [f"-f{fleet}/{name}.json" for name in ("clusters", "bindings")]
    ran = moorage("plan", "--each", *files, "-o", "json")
    assert ran.stderr == ""
    check_fleet(fleet, ran.json["items"])


@pytest.mark.parametrize("fleet", FLEETS if ALL_FLEETS else FLEETS[-1:], ids=lambda f: f.name)
def test_workers_decide_as_karmada_did(stack, fleet):
    stack.decide(*recorded_clusters(fleet))
    decided = []
    for binding in comparable_bindings(fleet):
        (result,) = stack.decide(binding)
        decided.append(result.binding.to_dict())
        stack.client.delete(result.binding.key)
    check_fleet(fleet, decided)


@pytest.mark.parametrize("folder", ["capacity", "sets"])
def test_estimate_gives_the_recorded_counts(folder):
    files = ["--members", CASES / folder / "members", "-f", CASES / folder / "workloads.json"]
    items = moorage("estimate", *files, "-o", "json").json["items"]
    own = {i["name"]: c for i in items for c in i["clusters"] if c["name"] == i["name"]}
    counts = {name: cluster["count"] for name, cluster in own.items()}
    assert counts == {name: case["count"] for name, case in recorded(folder).items()}
    assert all(set(c["limitedBy"]) == {"kind", "name", "message"} for c in own.values())


# How Kubernetes words each kind of limit.
WORDING = {
    "Resource": "Insufficient {name}",
    "ResourceQuota": "quota: {name}",
    "PriorityClass": "no PriorityClass with name {name}",
    "LimitRange": "usage per Container|less than or equal to",
    "NodeSelector": "node affinity/selector",
    "HostPort": "free ports",
    "PodAffinity": "pod affinity rules",
    "PodAntiAffinity": "anti-affinity rules",
    "TopologySpread": "topology spread",
}
CAPACITY = json.loads((CASES / "capacity" / "workloads.json").read_text())["items"]


@pytest.mark.parametrize("workload", CAPACITY, ids=lambda workload: workload["metadata"]["name"])
def test_explain_names_the_limit_that_stopped_kubernetes(tmp_path, workload):
    name = workload["metadata"]["name"]
    case = recorded("capacity")[name]
    too_many = workload | {"spec": workload["spec"] | {"replicas": case["count"] + 1}}
    manifest = write(tmp_path / "in" / "in.yaml", too_many, policy(namespace=None))

    shutil.copy(CASES / "capacity" / "members" / f"{name}.json", tmp_path)
    ran = moorage("plan", "-f", manifest, "--members", tmp_path, "--explain", "-o", "json")
    (explanation,) = ran.json["items"]
    (row,) = explanation["clusters"]
    assert (explanation["reason"], row["room"]) == ("Unschedulable", case["count"])
    remedies = (f"Make room for 1 more replica in {name}: ", "Have each pod request less: no node")
    # More room is no remedy where not even one pod is let in.
    remedies += (f"Mend what keeps its pods out of {name}: ",)
    said = [each for each in explanation["remedies"] if not each.startswith("Uncordon")]
    assert said[0].startswith(remedies if not case["count"] else remedies[0])

    limit = row["limitedBy"]
    stopped = case["stoppedBy"].replace("Too many pods", "Insufficient pods")
    # Quotas that run out together are all named, and Kubernetes reports any one of them.
    names = [limit["name"], *re.findall(r"; quota (\S+) has", limit["message"])]
    assert any(re.search(WORDING[limit["kind"]].format(name=name), stopped) for name in names)


@pytest.mark.parametrize("name", SCENARIOS)
def test_plan_gives_the_scenarios_answer(name):
    check_scenario(name, moorage("plan", *scenario_input(name), "-o", "json"))


@pytest.mark.parametrize("name", SCENARIOS)
def test_workers_give_the_scenarios_answer(stack, name):
    check_scenario(name, moorage("apply", *scenario_input(name), "--wait", "-ojson", env=stack.env))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("burst-respects-fragments", "needs 2 cpu; the most free on a node is 1"),
        ("burst-shares-one-quota", "quota team"),
        ("burst-spends-room-once", "needs 1 cpu"),
        ("no-cluster-fits", "Widen placement.clusterAffinity"),
        ("partial-scale-up", "Make room for 5 more replicas"),
        ("urgent-goes-first", "Make room for 3 more replicas in a"),
        ("workloads-kept-apart", "workload groups"),
    ],
)
def test_explain_names_the_cause_of_each_failure_in_a_scenario(name, cause):
    explanations = moorage("plan", *scenario_input(name), "--explain", "-o", "json").json["items"]
    failed = [one for one in explanations if one["reason"] != "Success"]
    assert failed
    assert all(cause in one["remedies"][0] for one in failed)
