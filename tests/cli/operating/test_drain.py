import subprocess

import pytest

from moorage.api.binding import BRIDGED_AS
from moorage.store.operating.listing import keys_on
from tests.support.cli import COMMAND, moorage
from tests.support.fleets import add_member, reason, summarised
from tests.support.manifests import DYNAMIC, binding, deployment
from tests.support.servers import eventually
from tests.support.stack import kill

DUPLICATED = {"replicaScheduling": {"replicaSchedulingType": "Duplicated"}}
STATIC = {"replicaScheduling": {"replicaSchedulingType": "Divided"}}
AGGREGATED = {"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}


def config_map():
    made = binding("settings", placement=DUPLICATED)
    resource = made["spec"]["resource"] | {"apiVersion": "v1", "kind": "ConfigMap"}
    return made | {"spec": {"resource": resource, "placement": DUPLICATED}}


def targets(stack, name):
    return stack.client.get(f"shop/{name}").targets


def stored(stack):
    return [binding.to_dict() for binding in stack.client.bindings()]


@pytest.mark.parametrize("placement", [DYNAMIC, STATIC, AGGREGATED, DUPLICATED])
def test_a_cordoned_cluster_keeps_its_replicas_and_gets_no_more(stack, run, placement):
    stack.decide(summarised("a", cpu=100), binding("old", replicas=2, placement=placement))
    assert run("cordon", "a").stderr == "a is cordoned.\n"
    assert run("cordon", "a").stderr == "a is cordoned already.\n"
    old, new = stack.decide(
        summarised("a", cpu=100, labels={"published": "again"}),
        summarised("b", cpu=20),
        binding("old", replicas=5, placement=placement),
        binding("new", replicas=2, placement=placement),
    )
    assert old.binding.targets["a"] == 2
    assert new.binding.targets == {"b": 2}
    assert "a is cordoned" in run("status").stdout

    assert run("uncordon", "a").stderr == "a is uncordoned.\n"
    assert run("uncordon", "a").stderr == "a was not cordoned.\n"
    assert "a" in stack.decide(binding("next", replicas=4, placement=placement))[0].binding.targets


def test_a_binding_that_a_cordon_keeps_out_is_placed_when_it_is_lifted(stack, run):
    add_member(stack, "east")
    stack.decide(binding("first"))
    run("cordon", "east")
    assert reason(stack.decide(binding())[0]) != "Success"
    run("uncordon", "east")
    eventually(lambda: targets(stack, "web") == {"east": 1})
    for command in "cordon", "uncordon", "drain":
        ran = run(command, "eats")
        assert (ran.status, "did you mean east?" in ran.stderr) == (2, True)


def test_a_drain_moves_what_it_can_as_its_dry_run_said_and_the_rest_when_room_comes(stack, run):
    add_member(stack, "a", cpu=20)
    stack.decide(binding("small", replicas=2), binding("large", replicas=9, placement=STATIC))
    add_member(stack, "b", cpu=6)
    stack.decide(binding("copied", placement=DUPLICATED), config_map())
    before = stored(stack)

    tried = run("drain", "a", "--dry-run", "-o", "json")
    assert stored(stack) == before
    assert "cordoned" not in run("status").stdout
    assert tried.status == 1
    assert {item["name"]: item["after"] for item in tried.json["items"]} == {
        "small": [{"name": "b", "replicas": 2}],
        "copied": [{"name": "b", "replicas": 1}],
        "large": [{"name": "a", "replicas": 9}],
        "settings": [{"name": "a", "replicas": 0}, {"name": "b", "replicas": 0}],
    }
    drained = run("drain", "a", "-o", "json")
    assert drained.status == 1
    for item in (*drained.json["items"], *tried.json["items"]):
        assert item["stays"] == bool(item["message"]) == (item["name"] in ("large", "settings"))
    assert [i["after"] for i in drained.json["items"]] == [i["after"] for i in tried.json["items"]]

    again = run("drain", "a")
    assert (again.status, again.stderr) == (1, "From a: 0 moved, 2 stayed.\n")
    assert "until it has somewhere to go" in again.stdout
    assert reason(stack.client.get("shop/large")) == "Success"
    assert "a is draining, with 2 of its bindings left" in run("status").stdout
    assert run("history", "shop/small", "-o", "json").json["items"][-1]["cause"] == "drain of a"

    add_member(stack, "b", cpu=20)
    eventually(lambda: targets(stack, "settings") == {"b": 0})
    assert targets(stack, "large") == {"b": 9}
    assert "a is drained" in run("status").stdout
    run("uncordon", "a")
    eventually(lambda: targets(stack, "copied") == {"a": 1, "b": 1})


def test_a_drain_that_empties_a_cluster_succeeds(stack, run):
    add_member(stack, "a")
    add_member(stack, "b")
    stack.decide(binding(replicas=4), config_map())
    for options in ["--dry-run"], []:
        ran = run("drain", "a", *options)
        assert ran.status == 0
        assert [line.split()[-1] for line in ran.stdout.splitlines()[1:]] == ["b", "b=4"]


def test_a_drain_says_that_scheduling_is_paused_and_a_cordon_stops_it(stack, run):
    add_member(stack, "a")
    stack.decide(binding())
    add_member(stack, "b")
    run("pause")
    ran = run("drain", "a")
    assert (ran.status, "paused" in ran.stderr) == (3, True)
    assert "drain is stopped" in run("cordon", "a").stderr
    run("resume")
    assert stack.decide(binding())[0].binding.targets == {"a": 1}


def test_a_drain_waits_for_the_moves_that_the_limit_delays(new_stack):
    stack = new_stack(moves_per_minute=1)
    add_member(stack, "a")
    stack.start_workers(concurrency=1)
    stack.decide(binding("first"), binding("second"))
    add_member(stack, "b")
    stack.decide(binding("waits", replicas=99))
    moorage("drain", "a", "--timeout=0", env=stack.env)
    eventually(lambda: any(stack.record(f"shop/{name}").stays for name in ("first", "second")))
    ran = moorage("drain", "a", "--timeout=1", env=stack.env)
    assert (ran.status, "for 1 of the bindings on a" in ran.stderr) == (3, True)


def test_a_drain_in_a_burst_outlives_its_command_and_a_worker(new_stack):
    stack = new_stack(wave_size=20, lease_seconds=2, deadline_seconds=2)
    first, _ = stack.start_workers(2, concurrency=1)
    add_member(stack, "a", cpu=100, nodes=10)
    add_member(stack, "b", cpu=100, nodes=6)
    stack.decide(*(binding(f"old{n}") for n in range(300)))
    at_first = len(keys_on(stack.store, "a"))
    with subprocess.Popen([*COMMAND, "drain", "a"], env=stack.env) as command:
        eventually(lambda: len(keys_on(stack.store, "a")) < at_first, interval=0.005)
        receipts = stack.client.publish_all(binding(f"new{n}") for n in range(300))
        kill(first)
        command.kill()

    # A wave that lost its estimate with the worker leaves its bindings to a retry.
    stack.client.wait_all(receipts, 90)
    eventually(lambda: not keys_on(stack.store, "a") and len(keys_on(stack.store, "b")) == 600)
    assert moorage("drain", "a", env=stack.env).status == 0
    assert [b.targets for b in stack.client.bindings()] == [{"b": 1}] * 600
    assert [stack.member(name).usage()["cpu"][2] for name in "ab"] == [0, 600_000]


def test_a_drain_waits_until_the_bridge_has_written_a_move_and_ended_its_eviction(stack, run, join):
    def as_bridged(generation, **spec):
        made = binding(annotations={BRIDGED_AS: "moorage"}, **spec)
        return made | {"metadata": made["metadata"] | {"generation": generation}}

    add_member(stack, "a")
    stack.decide(as_bridged(1))
    join("b")
    with subprocess.Popen([*COMMAND, "drain", "a"], env=stack.env) as command:
        eventually(lambda: targets(stack, "web") == {"b": 1})
        for echo in as_bridged(2, gracefulEvictionTasks=[{"fromCluster": "a"}]), as_bridged(3):
            with pytest.raises(subprocess.TimeoutExpired):
                command.wait(0.7)
            stack.decide(echo)
        assert command.wait(60) == 0


def test_a_workload_with_volumes_stays_with_its_data_unless_told_to_leave_it(stack, run):
    claims = [
        {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
    ]
    workload = deployment() | {"kind": "StatefulSet"}
    workload["spec"]["volumeClaimTemplates"] = claims
    add_member(stack, "a")
    stack.decide((binding(), workload))
    add_member(stack, "b")
    stayed = run("drain", "a", "-o", "json")
    assert (stayed.status, targets(stack, "web")) == (1, {"a": 1})
    assert "its volumes would not follow it" in stayed.json["items"][0]["message"]
    assert run("drain", "a", "--leave-volumes").status == 0
    assert targets(stack, "web") == {"b": 1}
