import json
import subprocess

from tests.support.cli import COMMAND
from tests.support.fleets import add_member
from tests.support.manifests import DYNAMIC, binding


def on(cluster, name, **fields):
    placement = DYNAMIC | {"clusterAffinity": {"clusterNames": [cluster]}}
    return binding(name, placement=placement, **fields)


def test_get_selects_by_outcome_and_by_cluster(stack, run):
    add_member(stack, "a")
    add_member(stack, "b")
    stack.decide(
        on("a", "first"),
        on("b", "second"),
        on("b", "third", namespace="ml"),
        on("a", "large", replicas=9),
        on("c", "lost"),
        binding("later", suspension={"scheduling": True}),
    )

    def names(*options):
        return [item["metadata"]["name"] for item in run("get", "-ojson", *options).json["items"]]

    assert names("--cluster=b") == ["third", "second"]
    assert names("--cluster=b", "-n", "shop") == ["second"]
    assert names("--outcome=unschedulable") == ["large"]
    assert names("--outcome=Skipped,NoClusterFit") == ["later", "lost"]
    assert names("--outcome=Success", "--outcome=Skipped", "--cluster=a") == ["first"]
    refused = run("get", "--outcome=Pending")
    assert refused.status == 2
    assert "Unschedulable" in refused.stderr


def test_a_watch_shows_the_result_by_which_a_binding_leaves_the_selection(stack):
    add_member(stack, cpu=4)
    stack.decide(binding(replicas=9))
    command = [*COMMAND, "get", "--watch", "--outcome=Unschedulable", "-o", "json"]
    with subprocess.Popen(command, env=stack.env, stdout=subprocess.PIPE, text=True) as watch:

        def next_targets():
            event = json.loads("".join(iter(watch.stdout.readline, "}\n")) + "}")
            return event["object"]["metadata"]["name"], event["object"]["spec"]["clusters"]

        try:
            assert next_targets() == ("web", [])
            stack.decide(binding("other", cpu="0"))  # Less room would change web's message.
            stack.decide(binding(replicas=2))
            assert next_targets() == ("web", [{"name": "a", "replicas": 2}])
        finally:
            watch.kill()
