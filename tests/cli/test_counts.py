"""Today's kinds and devices, and what is said of input that cannot be counted."""

import json

import pytest

from tests.support.cases import CASES
from tests.support.cli import moorage
from tests.support.fleets import budget, reason
from tests.support.manifests import DYNAMIC, binding, deployment, node, policy, write


def estimate(folder, *files, **options):
    inputs = [word for name in files for word in ("-f", folder / name)]
    return moorage("estimate", "--members", folder / "members", *inputs, "-o", "json", **options)


def counts(ran):
    items = ran.json["items"]
    return {item["name"]: {c["name"]: c["count"] for c in item["clusters"]} for item in items}


@pytest.mark.parametrize("folder", sorted((CASES / "counts").iterdir()), ids=lambda f: f.name)
def test_the_count_is_that_of_the_case(folder):
    expected = json.loads((folder / "expected.json").read_text())["counts"]
    assert counts(estimate(folder, "workload.yaml")) == expected


def test_a_label_that_helm_repeats_is_read():
    assert "serve" in counts(estimate(CASES / "files" / "helm-label-twice", "input.yaml"))


def test_a_path_of_a_kinds_file_that_matches_nothing_is_named(tmp_path):
    folder = CASES / "files" / "kinds-path-matches-nothing"
    ran = estimate(folder, "sim.yaml", env={"MOORAGE_KINDS": str(folder / "kinds.yaml")})
    assert "Simulation ml/s: spec.pool: " in ran.stderr
    mended = tmp_path / "kinds.yaml"
    mended.write_text((folder / "kinds.yaml").read_text().replace("spec.pool", "spec.pools"))
    ran = estimate(folder, "sim.yaml", env={"MOORAGE_KINDS": str(mended)})
    assert (counts(ran), ran.stderr) == ({"s": {"a": 2}}, "")


def test_bad_yaml_in_a_kinds_file_reads_like_any_other(tmp_path):
    (kinds := tmp_path / "kinds.yaml").write_text("- group: a\n  kind: [\n")
    ran = moorage("estimate", "-f", kinds, env={"MOORAGE_KINDS": str(kinds)})
    for each in ran, moorage("estimate", "-f", kinds, env={"MOORAGE_KINDS": ""}):
        assert each.stderr.startswith(f"error: {kinds}: line 3: not valid YAML: ")
        assert each.stderr.count("\n") == 1


def test_a_path_of_an_override_that_matches_nothing_is_named(tmp_path):
    folder = CASES / "files" / "override-path-with-a-bare-slash"
    [cluster] = estimate(folder, "job.yaml", "override.yaml").json["items"][0]["clusters"]
    assert "limits/nvidia.com/gpu" in cluster["notes"][0]
    slip = tmp_path / "slip.yaml"
    slip.write_text((folder / "override.yaml").read_text().replace("/resources/", "/resource/"))
    assert "is it resources?" in estimate(folder, "job.yaml", slip).stderr


def test_a_budgets_key_that_no_member_has_is_named(given, run):
    files = given(budget(cpu=5, **{"nvidia.com/gpus": 8}), binding(), a=4)
    for ran in moorage("plan", *files), run("apply", *files, "--wait"):
        assert "shop/all: no member has nvidia.com/gpus" in ran.stderr
        assert "has cpu" not in ran.stderr
    assert "no member has nvidia.com/gpus" in run("status").stdout


def custom(kind="Simulation", group="example.com", **spec):
    metadata = {"name": "web", "namespace": "shop"}
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec}


def selecting(obj, placement=DYNAMIC):
    return policy(select={key: obj[key] for key in ("apiVersion", "kind")}, placement=placement)


PODS = {"worker": deployment()["spec"]["template"]}


@pytest.mark.parametrize(
    ("obj", "advice"),
    [
        (custom(**PODS), "MOORAGE_KINDS"),
        (custom(resources={"limits": {"nvidia.com/gpu": 8}}), "MOORAGE_KINDS"),
        (custom("Workflow", "argoproj.io", workflowTemplateRef={}), "give its binding one"),
    ],
)
def test_pods_of_no_known_size_are_refused_where_room_counts(obj, advice, given, run):
    for command in moorage, run:
        verb = ["plan"] if command is moorage else ["apply", "--wait"]
        [item] = command(*verb, *given(obj, selecting(obj), a=4), "-o", "json").json["items"]
        [condition] = item["status"]["conditions"]
        assert (condition["reason"], advice in condition["message"]) == ("SchedulerError", True)
    ran = moorage("plan", *given(obj, selecting(obj, {}), a=4), "-o", "json")
    assert (ran.status, advice in ran.stderr, advice in ran.stdout) == (0, True, True)


@pytest.mark.parametrize(
    "obj",
    [
        custom("DaemonSet", "apps", template=PODS["worker"]),
        custom("WorkflowTemplate", "argoproj.io", **PODS),
        custom("ServingRuntime", "serving.kserve.io", **PODS),
        custom("Disk", resources={"requests": {"storage": "1Gi"}}),
    ],
    ids=lambda obj: obj["kind"],
)
def test_what_runs_nothing_or_is_kubernetes_own_is_spared(obj, given):
    assert moorage("plan", *given(obj, selecting(obj), a=4)).status == 0


def test_a_binding_that_carries_its_own_size_is_spared(stack, join):
    join()
    sized = binding(resource={"apiVersion": "example.com/v1", "kind": "Simulation", "name": "web"})
    assert reason(stack.decide((sized, custom(**PODS)))[0]) == "Success"


def runtime(gpus, **policy):
    container = {"name": "node", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    job = {
        "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }
    template = {"spec": {"replicatedJobs": [{"name": "node", "template": job}]}}
    made = custom("ClusterTrainingRuntime", "trainer.kubeflow.org", template=template)
    return made | {"metadata": {"name": "torch"}, "spec": made["spec"] | {"mlPolicy": policy}}


def test_a_trainjob_takes_the_rest_from_its_runtime_in_the_member_or_the_files(tmp_path, run):
    job = custom("TrainJob", "trainer.kubeflow.org", runtimeRef={"name": "torch"})
    gpus = node(**{"nvidia.com/gpu": 24})
    write(tmp_path / "members" / "own.yaml", gpus, runtime(4, numNodes=3))
    write(tmp_path / "members" / "bare.yaml", gpus)
    write(tmp_path / "job.yaml", job, selecting(job))
    write(tmp_path / "runtime.yaml", runtime(1, numNodes=2))
    assert counts(estimate(tmp_path, "job.yaml")) == {"web": {"own": 2, "bare": 0}}
    assert counts(estimate(tmp_path, "job.yaml", "runtime.yaml"))["web"] == {"own": 2, "bare": 12}
    files = "-f", tmp_path / "job.yaml", "--members", tmp_path / "members"
    [item] = run("apply", *files, "--wait", "-o", "json").json["items"]
    assert item["spec"]["clusters"] == [{"name": "own"}]


def test_status_names_a_member_that_is_newer_than_the_model(stack, run):
    for name, version in ("new", "v1.99.2-eks"), ("old", "v1.34.0"):
        made = node()
        made["status"]["nodeInfo"] = {"kubeletVersion": version}
        stack.load_member(name, [made])
    said = run("status").stdout
    assert ("new runs Kubernetes 1.99" in said, "old runs" in said) == (True, False)
