import json
import re

import pytest
import yaml

from tests.support.cli import moorage
from tests.support.manifests import (
    DYNAMIC,
    binding,
    cluster,
    deployment,
    members,
    node,
    policy,
    write,
)

STATIC = {"replicaScheduling": {"replicaSchedulingType": "Divided"}}


def rows(ran):
    return [line.split() for line in ran.stdout.splitlines()[1:]]


def test_manifests_with_a_policy_are_planned(given):
    ran = moorage("plan", *given(deployment(replicas=6), policy(), a=8, b=4))
    assert (ran.status, ran.stderr) == (0, "")
    assert ran.stdout == (
        "BINDING              OUTCOME  CLUSTERS\nshop/web-deployment  Success  a=4 b=2\n"
    )


def test_bindings_share_the_room_unless_each_is_planned_alone(given):
    arguments = given(binding("one", replicas=3), binding("two", replicas=3), a=4)
    together, alone = moorage("plan", *arguments), moorage("plan", "--each", *arguments)
    assert (together.status, [row[1] for row in rows(together)]) == (
        1,
        ["Success", "Unschedulable"],
    )
    assert (alone.status, [row[2] for row in rows(alone)]) == (0, ["a=3", "a=3"])


def test_a_workload_beside_its_binding_supplies_the_template(given):
    ports = [{"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]
    assert moorage("plan", *given(binding(replicas=2), a=4)).status == 0
    ran = moorage("plan", *given(binding(replicas=2), deployment(containers=ports), policy(), a=4))
    assert [row[:2] for row in rows(ran)] == [["shop/web", "Unschedulable"]]


def test_what_is_not_placed_is_reported_and_does_not_fail_the_plan(given):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "front"}}
    database = {
        "apiVersion": "postgresql.cnpg.io/v1",
        "kind": "Cluster",
        "metadata": {"name": "db"},
    }
    daemons = deployment("logs") | {"kind": "DaemonSet"}
    documents = [deployment(), service, database, daemons, {"kind": "Kustomization"}]
    documents += [policy(select={"kind": "DaemonSet"}), binding("x", schedulerName="other")]
    ran = moorage("plan", *given(*documents, a=4))
    assert ran.status == 0
    assert [row[:3] for row in rows(ran)] == [
        ["shop/logs-daemonset", "Success", "a"],
        ["shop/x", "Skipped", "-"],
    ]
    assert "Deployment shop/web: no policy selects it" in ran.stderr
    assert "Service front, Cluster db" in ran.stderr
    assert "DaemonSet shop/logs: this kind has no replicas" in ran.stderr


def test_a_policy_passes_on_its_annotations(given):
    strict = policy(placement=STATIC, annotations={"moorage/strict": "true"})
    assert rows(moorage("plan", *given(deployment(replicas=6), strict, a=1, b=9)))[0][2:] == [
        "a=1",
        "b=5",
    ]


def test_a_policys_priority_class_decides_who_goes_first(given):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 9}
    reference = {"priorityClassSource": "KubePriorityClass", "priorityClassName": "urgent"}
    documents = [deployment("a"), deployment("z"), policy()]
    documents.append(policy("z", select={"name": "z"}, schedulePriority=reference))
    ran = moorage("plan", *given(*documents, urgent | {"metadata": {"name": "urgent"}}, a=1))
    assert rows(ran)[0] == ["shop/z-deployment", "Success", "a=1"]
    assert "PriorityClass urgent is not in the input" in moorage("plan", *given(*documents)).stderr


def test_an_unknown_placement_field_gets_the_nearest_name(given):
    toleration = {"operator": "Exists", "tolerationSeconds": 5}
    placement = {"clusterAffinity": {"clusterName": ["a"]}, "clusterTolerations": [toleration]}
    ran = moorage("plan", *given(binding(placement=placement), a=4))
    (warning,) = ran.stderr.splitlines()
    assert ran.status == 0
    assert "ResourceBinding shop/web: spec.placement.clusterAffinity.clusterName: " in warning
    assert warning.endswith("clusterNames")


@pytest.mark.parametrize(
    ("documents", "complaint"),
    [
        ([binding(cpu="1 core")], "shop/web: spec.replicaRequirements.resourceRequest.cpu: "),
        ([binding(cpu="1e999999999")], "is not a quantity"),
        ([deployment(replicas=-1)], "Deployment shop/web: spec.replicas: "),
        ([cluster("a", region=False)], "Cluster a: spec.region: .*quotes"),
        (
            [policy(placement={"replicaScheduling": {"replicaSchedulingType": "Devided"}})],
            "PropagationPolicy shop/all: spec.placement.replicaScheduling.replicaSchedulingType",
        ),
        ([binding(), binding(replicas=2)], "shop/web: also at .*in.yaml: line 1, with other"),
        ([binding(annotations={"moorage/strickt": "true"})], "did you mean moorage/strict"),
        ([deployment(), policy(annotations={"moorage/strict": "yes"})], "PropagationPolicy all"),
        ([binding() | {"apiVersion": "work.karmada.io/v1alpha1"}], "apiVersion: should be"),
        ([binding() | {"kind": "resourcebinding"}], "kind: should be ResourceBinding"),
        ([binding("web-deployment"), deployment(), policy()], "also comes from"),
    ],
)
def test_bad_input_exits_with_2_and_names_file_object_and_field(given, documents, complaint):
    ran = moorage("plan", *given(*documents))
    assert (ran.status, ran.stdout) == (2, "")
    assert re.fullmatch(rf"error: \S+in.yaml: line \d+: .*{complaint}.*\n", ran.stderr)


def test_the_same_object_twice_is_read_once(given):
    arguments = given(binding(), binding(), a=1)
    assert len(rows(moorage("plan", *arguments, *arguments[:2]))) == 1


def test_watch_events_on_standard_input_leave_the_last_state(tmp_path):
    def event(change, name, replicas, generation):
        obj = binding(name, replicas=replicas)
        obj["metadata"]["generation"] = generation
        return json.dumps({"type": change, "object": obj}, indent=2)

    events = [("ADDED", "web", 1, 1), ("ADDED", "old", 1, 1), ("MODIFIED", "web", 3, 3)]
    events += [("MODIFIED", "web", 2, 2), ("DELETED", "old", 1, 1)]
    stdin = "\n".join(event(*fields) for fields in events)
    ran = moorage("plan", "-f", "-", "--members", members(tmp_path, a=4), stdin=stdin)
    assert rows(ran) == [["shop/web", "Success", "a=3"]]


def test_a_plain_watch_leaves_the_last_state_too(tmp_path):
    states = [binding(replicas=1), binding(replicas=2.0)]
    for version, state in enumerate(states):
        state["metadata"]["resourceVersion"] = str(version)
    stdin = "".join(json.dumps(state, indent=4) for state in states)
    ran = moorage("plan", "-f", "-", "--members", members(tmp_path, a=4), stdin=stdin)
    assert rows(ran) == [["shop/web", "Success", "a=2"]]


def test_empty_input_is_an_error_unless_another_file_has_objects(given):
    assert moorage("plan", "-f", "-", stdin="# nothing\n").status == 2
    assert moorage("plan", "-f", "-", *given(binding(), a=1), stdin="").status == 0


def test_a_folder_is_read_without_its_other_files(tmp_path):
    write(tmp_path / "WEB.YML", binding())
    write(tmp_path / ".hidden.yaml", binding(replicas=2))
    (tmp_path / "README.md").write_text("# not YAML: [")
    ran = moorage("plan", "-f", tmp_path, "--members", members(tmp_path / "members", a=4))
    assert rows(ran) == [["shop/web", "Success", "a=1"]]


def test_missing_and_ambiguous_paths_are_refused(given, tmp_path):
    arguments = given(binding(), a=4)
    assert moorage("plan", "-f", tmp_path / "nowhere.yaml").status == 2
    assert moorage("plan", *arguments[:2], "--members", tmp_path / "nowhere").status == 2
    (tmp_path / "members" / "a.json").write_text(json.dumps(node()))
    ran = moorage("plan", *arguments)
    assert ran.status == 2
    assert "is for the member a too" in ran.stderr


def test_a_members_file_follows_its_watch_events_and_refuses_contradictions(given, tmp_path):
    arguments, path = given(deployment(), a=1), tmp_path / "members" / "a.yaml"
    other_kind = {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "n0"}}
    changes = [("MODIFIED", node(cpu=7)), ("DELETED", node("n1"))]
    write(path, node(), node("n1"), other_kind, *({"type": t, "object": o} for t, o in changes))
    assert rows(moorage("estimate", *arguments))[0][:3] == ["shop/web", "a", "7"]
    write(path, node(), node(cpu=7))
    assert "Node n0: also at" in moorage("estimate", *arguments).stderr
    write(path, node(), node("n1") | {"kind": "node"})
    assert "kind: should be Node" in moorage("estimate", *arguments).stderr


def test_its_own_output_reads_back_unchanged(tmp_path):
    labels = {"a": "1e3", "b": "y", "c": "0o17", "d": "2026-01-02"}
    arguments = ["plan", "-f", "-", "--members", members(tmp_path, a=4)]
    written = json.dumps(binding(replicas=3, labels=labels, propagateDeps=True))
    first = moorage(*arguments, "-o", "yaml", stdin=written).stdout
    assert all(f"'{value}'" in first for value in labels.values())
    again = moorage(*arguments, "-o", "json", stdin=first)
    assert again.json == yaml.safe_load(first)
    assert again.json["items"][0]["spec"]["propagateDeps"] is True


def test_without_shows_what_moves_and_what_no_longer_fits(given):
    def on(*names):
        terms = [{"affinityName": name, "clusterNames": [name]} for name in names]
        return DYNAMIC | {"clusterAffinities": terms}

    documents = [
        binding("a-moves", replicas=2, placement=on("a", "b")),
        binding("b-too-big", replicas=2, placement=on("a", "b")),
        binding("c-stays", replicas=2, placement=on("b")),
    ]
    arguments = given(*documents, a=4, b=5)
    ran = moorage("plan", *arguments, "--without", "a")
    assert ran.status == 1
    assert [row[:4] for row in rows(ran)] == [
        ["shop/a-moves", "Success", "a=2", "b=2"],
        ["shop/b-too-big", "NoClusterFit", "a=2", "-"],
    ]
    assert "1 would move, 1 would not be placed, 1 would not change" in ran.stderr
    assert moorage("plan", *arguments, "--without", "a", "--each").status == 0
    assert moorage("plan", *arguments, "--without", "c").status == 2


def test_replicas_that_move_are_added_to_those_that_stay(given):
    arguments = given(binding("one", replicas=4), binding("two", replicas=4), a=7, b=7)
    ran = moorage("plan", *arguments, "--without", "a", "-o", "wide")
    assert [row[:5] for row in rows(ran)] == [
        ["shop/one", "Success", "a=2", "b=2", "b=4"],
        ["shop/two", "Unschedulable", "a=2", "b=2", "b=2"],
    ]


def test_a_misspelt_field_of_a_policy_is_pointed_out(given):
    misspelt = policy(select={"nmae": "api"}, propagateDeps=True)
    misspelt["spec"]["placment"] = misspelt["spec"].pop("placement")
    first, second = moorage("plan", *given(deployment(), misspelt, a=4)).stderr.splitlines()
    assert first.endswith("spec.placment: unknown field, ignored; the nearest known is placement")
    assert "spec.resourceSelectors[0].nmae: unknown field" in second


@pytest.mark.parametrize(
    ("beside", "advice"),
    [
        ([], "add a PropagationPolicy"),
        ([policy()], "its namespace is default, but the policy all is in shop"),
        ([node()], "give --members DIR"),
    ],
)
def test_input_that_places_nothing_says_what_is_missing(given, beside, advice):
    assert advice in moorage("plan", *given(deployment(namespace=None), *beside, a=4)).stderr


def test_losing_a_cluster_counts_what_was_not_placed_before(given):
    ran = moorage("plan", *given(binding(replicas=9), a=4, b=4), "--without", "a")
    assert ran.status == 1
    assert "1 would not change (1 not placed either way)." in ran.stderr


def test_a_stateful_set_with_claims_is_told_when_its_volumes_go_unchecked(given):
    database = deployment("db") | {"kind": "StatefulSet"}
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    assert "its volumes go unchecked" in moorage("estimate", *given(database, a=4)).stderr


def test_a_policys_annotation_reaches_a_binding_whose_workload_is_absent(tmp_path):
    equal = {"replicaScheduling": {"replicaSchedulingType": "Divided"}}
    strict = policy(annotations={"moorage/strict": "true"})
    manifest = write(tmp_path / "in.yaml", strict, binding(replicas=10, placement=equal))
    ran = moorage("plan", "-f", manifest, "--members", members(tmp_path / "m", a=2, b=20), "-ojson")
    (item,) = ran.json["items"]
    assert [target["replicas"] for target in item["spec"]["clusters"]] == [2, 8]
