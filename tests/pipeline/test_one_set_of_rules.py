"""Commands, producers and workers that were set up differently still agree."""

import json
import subprocess
import sys

from moorage.store import streams
from moorage.store.operating.controls import pause, resume
from tests.support.cli import moorage
from tests.support.fleets import add_member, becomes, reason
from tests.support.manifests import binding, write
from tests.support.servers import eventually

KINDS = """
- group: example.com
  kind: Trainer
  pods: {replicas: spec.workers, template: spec.worker}
"""
PRODUCER = """
import json, sys
from moorage import Client
Client().publish(*json.loads(sys.argv[1]))
"""


def test_commands_decide_by_the_schedulers_settings_and_not_the_shells(new_stack, tmp_path):
    stack = new_stack(strict=True)
    stack.start_workers(concurrency=1)
    add_member(stack, cpu=4)
    copies = binding(replicas=9, placement={})
    assert reason(*stack.decide(copies)) == "Unschedulable"

    shell = {name: value for name, value in stack.env.items() if name != "MOORAGE_STRICT"}
    planned = moorage("plan", "--live", "-f", write(tmp_path / "web.yaml", copies), env=shell)
    assert "Unschedulable" in planned.stdout
    assert "with moorage/strict" in moorage("explain", "shop/web", env=shell).stdout


def test_a_worker_that_differs_says_so_and_changes_nothing(new_stack):
    stack = new_stack()
    (leader,) = stack.start_workers(concurrency=1)
    add_member(stack, cpu=4)
    stack.decide(binding("running", cpu=4), binding("waits"))
    (other,) = stack.start_workers(concurrency=1, env={"MOORAGE_FAIR_SHARE": "true"})
    eventually(lambda: "differs from the scheduler in MOORAGE_FAIR_SHARE" in stack.logs())

    workers = moorage("status", "-o", "json", env=stack.env).json["workers"]
    assert {w["name"].partition("@")[0]: (w["leads"], w["differs"]) for w in workers} == {
        f"worker-{leader.pid}": (True, []),
        f"worker-{other.pid}": (False, ["MOORAGE_FAIR_SHARE"]),
    }
    assert "differs from the scheduler" in moorage("status", env=stack.env).stdout
    assert stack.decisions() == 2


def test_a_worker_without_the_producers_kinds_counts_its_pods_all_the_same(stack, tmp_path):
    add_member(stack, cpu=4)
    (kinds := tmp_path / "kinds.yaml").write_text(KINDS)
    pod = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 3}}}]}}
    named = {"apiVersion": "example.com/v1", "kind": "Trainer"}
    trainer = named | {"metadata": {"name": "web"}, "spec": {"workers": 2, "worker": pod}}
    subject = binding(replicas=2, cpu=0)
    subject["spec"]["resource"] |= named
    command = sys.executable, "-c", PRODUCER, json.dumps([subject, trainer])
    subprocess.run(command, env=stack.env | {"MOORAGE_KINDS": str(kinds)}, check=True)
    eventually(lambda: reason(stack.client.get("shop/web")))
    assert reason(stack.client.get("shop/web")) == "Unschedulable"


def test_equals_are_listed_in_the_order_in_which_they_are_served(stack):
    add_member(stack, cpu=1)
    stack.decide(binding("running"))
    equals = [binding("web", namespace) for namespace in ("team-a", "team")]
    for each in equals:
        each["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    stack.decide(*equals)
    listed = moorage("queue", "-o", "json", env=stack.env).json["items"]
    assert [item["namespace"] for item in listed] == ["team", "team-a"]
    stack.client.delete("shop/running")
    becomes(stack, "team/web", "Success")


def test_after_a_pause_a_jobs_end_comes_before_the_start_that_it_allows(stack):
    add_member(stack, cpu=1)
    stack.decide(binding("running"))
    stack.decide(binding("next", schedulePriority={"priority": 5}))
    pause(stack.store)
    receipt = stack.client.finish("shop/running")
    eventually(lambda: stack.client.get("shop/running").is_finished)
    resume(stack.store)
    becomes(stack, "shop/next", "Success")
    stack.client.wait(receipt, 90)
    results = streams.read_results(stack.store, receipt.results_after, 0)
    assert [result.key for result in results] == ["shop/running", "shop/next"]
