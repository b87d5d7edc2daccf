"""`plan --live` and `estimate --live`."""

from functools import partial

import pytest

from tests.support.cli import moorage
from tests.support.fleets import add_member, summarised
from tests.support.manifests import DYNAMIC, binding, deployment
from tests.support.stack import kill


def targets(ran):
    items = ran.json["items"]
    return {
        item["metadata"]["name"]: {c["name"]: c["replicas"] for c in item["spec"]["clusters"]}
        for item in items
    }


def dump(stack):
    """All but Celery's keys and the lease, which expire."""
    keys, store = stack.keys(), stack.store
    lasting = (key for key in keys if not key.startswith(("celery", "leader")))
    return {key: store.redis.dump(store.key(key)) for key in lasting}


def test_it_counts_the_stored_holds_and_writes_nothing(new_stack, given):
    stack = new_stack()
    [worker] = stack.start_workers(concurrency=1)
    add_member(stack, "a", cpu=10)
    stack.decide(binding("first", replicas=6))
    kill(worker)  # It would go on writing after its result.
    run = partial(moorage, env=stack.env)
    before = dump(stack)
    counted = run("estimate", "--live", *given(deployment(cpu=2)), "-o", "json").json["items"]
    assert [(c["name"], c["count"]) for c in counted[0]["clusters"]] == [("a", 2)]
    fits = run("plan", "--live", *given(binding(replicas=4)), "-o", "json")
    assert (fits.status, targets(fits)) == (0, {"web": {"a": 4}})
    too_large = run("plan", "--live", *given(binding(replicas=5)), "--explain")
    assert (too_large.status, "Unschedulable" in too_large.stdout) == (1, True)
    assert dump(stack) == before


@pytest.mark.parametrize("replicas", [2, 6, 9])
def test_a_changed_binding_is_planned_as_the_workers_then_decide_it(
    stack, run, given, join, replicas
):
    add_member(stack, "a", cpu=7)
    stack.decide(binding(replicas=6))
    join("b", cpu=2)
    planned = run("plan", "--live", *given(binding(replicas=replicas)), "-o", "json")
    assert planned.status == 0
    assert targets(planned)["web"] == stack.decide(binding(replicas=replicas))[0].binding.targets


def test_with_no_file_it_says_whether_everything_would_survive_a_loss(stack, run):
    add_member(stack, "a", cpu=8)
    stack.decide(binding("first", replicas=3), binding("second", replicas=3))
    add_member(stack, "b", cpu=4)
    stack.decide(binding("third", cpu="0"), binding("waits", replicas=99))
    ran = run("plan", "--live", "--without=a")
    assert ran.status == 1
    assert "1 would not be placed" in ran.stderr
    assert run("plan", "--live", "--without=b").status == 0
    add_member(stack, "b", cpu=6)
    survived = run("plan", "--live", "--without=a", "-o", "json")
    assert (survived.status, targets(survived)["second"]) == (0, {"b": 3})
    assert stack.client.get("shop/second").targets == {"a": 3}


def test_room_that_is_kept_for_a_waiting_binding_is_not_free(stack, run, given):
    add_member(stack, cpu=4)
    stack.decide(binding("running"))
    stack.decide(binding("large", cpu=4, annotations={"moorage/keep-room": "true"}))
    ran = run("plan", "--live", *given(binding()), "-o", "json")
    assert (ran.status, targets(ran)) == (1, {"web": {}})
    assert stack.decide(binding())[0].binding.targets == {}


def test_an_edit_of_a_cluster_is_tried_on_every_stored_binding(stack, run, given):
    placement = {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}
    stack.decide(summarised("a", labels={"env": "prod"}), binding(placement=placement))
    ran = run("plan", "--live", *given(summarised("a", labels={"env": "prd"})))
    assert (ran.status, "NoClusterFit" in ran.stdout) == (1, True)


def test_options_that_do_not_go_together_are_refused(given):
    files = given(binding(placement=DYNAMIC), a=1)
    for command in "plan", "estimate":
        assert "no --members" in moorage(command, "--live", *files).stderr
        assert "only under --live" in moorage(command, "--redis=redis://127.0.0.1", *files).stderr
    assert moorage("plan").status == 2
