"""Jobs that are submitted with no policy, from the client and the command line."""

import subprocess
import sys

import pytest
import yaml

from moorage import InvalidInput, ResultType
from tests.support.cases import CASES
from tests.support.cli import moorage
from tests.support.fleets import add_member, becomes, reason
from tests.support.manifests import deployment, node, write


def job(name="train", pods=1, cpu=1, **pod):
    manifest = deployment(name, "ml", cpu=cpu, **pod) | {"apiVersion": "batch/v1", "kind": "Job"}
    manifest["spec"]["parallelism"] = pods
    return manifest


def priority_class(name, value):
    named = {"kind": "PriorityClass", "metadata": {"name": name}}
    return named | {"apiVersion": "scheduling.k8s.io/v1", "value": value}


def submit(stack, *arguments, **options):
    return stack.client.wait(stack.client.submit(*arguments, **options))


def test_a_job_goes_whole_to_the_tightest_cluster_that_fits(stack):
    for name, cpu in (("a", 2), ("b", 4), ("c", 8)):
        add_member(stack, name, cpu)
    assert submit(stack, job(pods=3)).binding.targets == {"b": 3}
    assert reason(submit(stack, job("large", pods=9))) == "Unschedulable"  # 11 are free in all
    pinned = submit(stack, job("pinned"), {"clusterAffinity": {"clusterNames": ["c"]}})
    assert pinned.binding.targets == {"c": 1}


def test_every_operators_kind_is_placed_and_holds_its_pods(stack):
    stack.load_member("small", [node(cpu=1)])
    stack.load_member("large", [node(cpu=999, memory="9Ti", **{"nvidia.com/gpu": 999})])
    workloads = list(yaml.safe_load_all((CASES / "kinds/workloads.yaml").read_text()))
    results = stack.client.wait_all([stack.client.submit(each) for each in workloads])
    assert [list(result.binding.targets) for result in results] == [["large"]] * len(workloads)
    assert stack.member("large").holds["ml/job-set-jobset"].pods == 9


def test_finishing_frees_room_for_the_next_and_the_name_can_run_again(stack):
    add_member(stack, cpu=4)
    submit(stack, job(pods=4))
    assert reason(submit(stack, job("next", pods=4))) == "Unschedulable"
    ended = stack.client.wait(stack.client.finish("ml/train-job"))
    assert (ended.type, ended.binding.targets) == (ResultType.SKIPPED, {"a": 4})
    becomes(stack, "ml/next-job", "Success")

    exported = job(pods=4) | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    again = submit(stack, exported).binding
    assert (reason(again), again.targets, again.is_finished) == ("Unschedulable", {}, False)


def test_a_changed_job_is_decided_again_and_an_unchanged_one_is_not(stack):
    add_member(stack, "a", 2)
    add_member(stack, "b", 8)
    assert submit(stack, job()).binding.targets == {"a": 1}
    assert submit(stack, job()).type == ResultType.UNCHANGED
    assert submit(stack, job(cpu=4)).binding.targets == {"b": 1}
    assert submit(stack, job(cpu=4, pods=2)).binding.targets == {"b": 2}
    assert not stack.member("a").holds


def test_priority_is_the_argument_or_the_lowest_that_members_give_its_class(stack):
    add_member(stack, "a", extra=[priority_class("high", 900)])
    add_member(stack, "b", extra=[priority_class("high", 500)])
    assert submit(stack, job(priorityClassName="high")).binding.priority == 500
    assert submit(stack, job("b", priorityClassName="high"), priority=0).binding.priority == 0


@pytest.mark.parametrize(
    ("workload", "options", "error"),
    [
        (job() | {"kind": "CronJob"}, {}, "CronJob ml/train: .* it has no pods"),
        (job(), {"priority": 2**31}, "priority"),
        (job(), {"placement": {"clusterAffinity": "a"}}, "spec.placement.clusterAffinity"),
        ("train.yaml", {}, "should be an object"),
    ],
)
def test_what_cannot_be_submitted_is_refused_at_once(stack, workload, options, error):
    with pytest.raises(InvalidInput, match=error):
        stack.client.submit(workload, **options)


def test_submitting_imports_nothing_heavy(stack):
    code = (
        f"import sys, moorage; moorage.Client().submit({job()!r})\n"
        "print({'celery', 'numpy', 'kubernetes'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=stack.env) == b"set()\n"


def test_the_commands_submit_files_and_finish_names(stack, tmp_path):
    add_member(stack, extra=[priority_class("high", 5)])
    unnamed = job(priorityClassName="high") | {"metadata": {"generateName": "run-"}}
    path = write(tmp_path / "job.yaml", unnamed, priority_class("high", 70))
    runs = [moorage("submit", "-f", path, "--wait", "-o", "json", env=stack.env) for _ in range(2)]
    first, second = (ran.json["items"][0] for ran in runs)
    assert first["metadata"]["name"] != second["metadata"]["name"]
    assert first["spec"]["schedulePriority"] == {"priority": 70}

    assert moorage("finish", first["metadata"]["name"], env=stack.env).status == 0
    assert stack.client.get(f"default/{first['metadata']['name']}").is_finished


@pytest.mark.parametrize(
    ("kind", "controller", "labels"),
    [
        ("RayJob", ("RayCluster", "x-7wq2k"), {}),
        ("JobSet", ("Job", "x-workers-0"), {"jobset.sigs.k8s.io/jobset-name": "x"}),
    ],
)
def test_pods_behind_an_intermediate_owner_take_over_the_hold(stack, kind, controller, labels):
    template = job()["spec"]["template"]
    specs = {
        "RayJob": {
            "submissionMode": "HTTPMode",
            "rayClusterSpec": {"headGroupSpec": {"template": template}},
        },
        "JobSet": {"replicatedJobs": [{"name": "workers", "template": {"spec": job()["spec"]}}]},
    }
    group = {"RayJob": "ray.io/v1", "JobSet": "jobset.x-k8s.io/v1alpha2"}[kind]
    add_member(stack, cpu=2)
    submit(stack, job("x") | {"apiVersion": group, "kind": kind, "spec": specs[kind]})
    assert stack.member("a").holds

    owners = [{"kind": controller[0], "name": controller[1], "controller": True}]
    metadata = {"name": "p", "namespace": "ml", "labels": labels, "ownerReferences": owners}
    pod = {"kind": "Pod", "metadata": metadata, "spec": template["spec"] | {"nodeName": "n0"}}
    add_member(stack, cpu=2, extra=[pod])
    assert reason(submit(stack, job("beside"))) == "Success"
