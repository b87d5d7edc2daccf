import json

import pytest

from tests.support.cases import ROOT
from tests.support.cli import moorage
from tests.support.manifests import (
    DYNAMIC,
    binding,
    cluster,
    deployment,
    metadata,
    node,
    policy,
    write,
)

TAINT = {"key": "gpu", "value": "only", "effect": "NoSchedule"}
ONLY_A = {"clusterAffinity": {"clusterNames": ["a"]}}


@pytest.fixture
def explain(given):
    """The explanation of the binding that is decided last."""

    def explain(*documents, **cpus):
        return moorage("plan", *given(*documents, **cpus), "--explain", "-ojson").json["items"][-1]

    return explain


def test_each_cluster_has_its_filter_or_its_room_limit_holds_and_share(explain):
    first = binding("first", replicas=3, placement=DYNAMIC | ONLY_A)
    told = explain(first, binding(replicas=5), cluster("b", taints=[TAINT]), a=8, b=8)
    a, b = told["clusters"]
    assert (a["rejectedBy"], a["room"], a["given"], a["limitedBy"]["name"]) == (None, 5, 5, "cpu")
    assert a["heldByOthers"] == {"bindings": 1, "pods": 3, "resources": {"cpu": "3"}}
    assert (b["rejectedBy"]["filter"], b["given"]) == ("Taints", None)
    assert told["remedies"] == told["notes"] == []


def test_a_lack_of_room_gets_every_change_that_would_do(explain):
    told = explain(binding(replicas=7), cluster("c", taints=[TAINT]), a=2, b=3, c=9)
    assert [remedy.partition(":")[0] for remedy in told["remedies"]] == [
        "Make room for 2 more replicas in b",
        "Tolerate gpu=only",
        "Lower its replicas from 7 to 5.",
    ]


def spread(**bounds):
    return DYNAMIC | {"spreadConstraints": [{"spreadByField": "cluster", **bounds}]}


@pytest.mark.parametrize(
    ("documents", "remedy"),
    [
        ([binding(placement=spread(minGroups=3))], "Lower minGroups"),
        ([binding(replicas=6, placement=spread(maxGroups=1))], "Raise maxGroups"),
        ([binding(replicas=6, placement=DYNAMIC | ONLY_A)], "Widen placement.clusterAffinity"),
        (
            [binding(placement=ONLY_A), cluster("a") | {"status": {"apiEnablements": []}}],
            "Install the API apps/v1 Deployment in a",
        ),
        (
            [binding(replicas=6, annotations={"moorage/replica-bounds": '{"*": {"max": 2}}'})],
            "Loosen moorage/replica-bounds",
        ),
        (
            [binding(replicas=6, placement={}, annotations={"moorage/strict": "true"})],
            "Turn moorage/strict off",
        ),
        (
            [binding(replicas=9), *(cluster(name, taints=[TAINT]) for name in "ab")],
            "clusterTolerations, and make room for 1 more replica in a",
        ),
        (
            [
                binding(placement={"clusterAffinity": {"clusterNames": ["c"]}}),
                *(cluster(name, taints=[TAINT]) for name in "ab"),
            ],
            "clusterTolerations, and widen placement.clusterAffinity; it would then run in a, b",
        ),
    ],
)
def test_a_rule_in_the_way_is_named(explain, documents, remedy):
    assert any(remedy in sentence for sentence in explain(*documents, a=4, b=4)["remedies"])


def test_a_change_that_would_not_help_is_not_proposed(explain):
    told = explain(binding(replicas=2, cpu=3, placement=DYNAMIC | ONLY_A), a=4, b=2)
    assert [remedy.partition(":")[0] for remedy in told["remedies"]] == [
        "Make room for 1 more replica in a",
        "Lower its replicas from 2 to 1.",
    ]


def test_a_cluster_that_a_later_term_admits_is_not_shown_as_rejected(explain):
    terms = [{"affinityName": name, "clusterNames": [name]} for name in "ab"]
    told = explain(
        binding(replicas=5, placement=DYNAMIC | {"clusterAffinities": terms}), a=1, b=4, c=1
    )
    assert [bool(row["rejectedBy"]) for row in told["clusters"]] == [False, False, True]
    assert told["remedies"][0].startswith("Make room for 1 more replica in b")


def test_a_success_that_does_not_fit_says_so(explain):
    (note,) = explain(binding(replicas=3, placement={}), a=2, b=3)["notes"]
    assert note.startswith("a got more than fits")


def test_odd_bindings_are_explained_too(given):
    documents = [
        binding("suspended", suspension={"scheduling": True}),
        binding("no-placement", placement=None),
        binding("no-replicas", replicas=0),
        binding("no-pods", replicas=0, replicaRequirements=None),
    ]
    ran = moorage("plan", *given(*documents, a=1), "--explain")
    assert (ran.status, ran.stderr) == (1, "")
    assert "shop/suspended: Skipped\nspec.suspension.scheduling is set." in ran.stdout
    assert "shop/no-placement: SchedulerError\nspec.placement is missing." in ran.stdout
    assert "Add a cluster" in moorage("plan", *given(binding()), "--explain").stdout


def test_the_store_gives_the_same_explanation_as_the_files(given, run):
    arguments = given(binding("first", replicas=3), binding(replicas=3), cluster("b"), a=4)
    run("apply", *arguments, "--wait")
    planned = moorage("plan", *arguments, "--explain", "-o", "json").json["items"]
    stored = [run("explain", f"shop/{one['name']}", "-o", "json").json for one in planned]
    for one, same in zip(planned, stored, strict=True):
        same_fields = one.keys() - {"retryInSeconds", "notes"}
        assert {f: one[f] for f in same_fields} == {f: same[f] for f in same_fields}
    assert stored[1]["notes"] == ["It keeps cpu 1 in a from lower priorities."]
    assert "Nearest change: Make room for 2 more" in run("explain", "-n", "shop", "web").stdout


def test_the_example_in_the_docs_is_real_output(given, tmp_path):
    dedicated = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
    workloads = [
        deployment("accounts", replicas=4),
        deployment("checkout", replicas=12, cpu="1500m"),
    ]
    arguments = given(*workloads, policy(), cluster("gpu", taints=[dedicated]), eu=8, gpu=64)
    quota = {"kind": "ResourceQuota", "metadata": metadata("team", "shop")}
    quota["spec"] = {"hard": {"requests.cpu": 6}}
    write(tmp_path / "members" / "us.yaml", node(cpu=12), quota)
    printed = moorage("plan", *arguments, "--explain").stdout
    assert printed[printed.index("shop/checkout") :] in (ROOT / "docs" / "commands.md").read_text()


def test_a_cluster_that_the_fleet_lacks_is_named(explain):
    misspelt = {"clusterAffinity": {"clusterNames": ["a", "eats"]}}
    told = explain(binding(placement=DYNAMIC | misspelt), a=4, east=4)
    assert told["notes"] == ["Its placement names eats, which the fleet does not have."]


def test_remedies_count_the_nodes_that_a_pool_could_add(explain):
    pools = [
        {"name": "more", "max": 3, "labels": {"pool": "more"}, "allocatable": {"cpu": 4, "pods": 9}}
    ]
    scalable = cluster("a")
    scalable["metadata"]["annotations"] = {"moorage/node-pools": json.dumps(pools)}
    assert (
        "Lower its replicas from 30 to 16."
        in explain(binding(replicas=30), scalable, a=4)["remedies"]
    )
