import os
import pty
import subprocess
import time

import pytest
from rich.text import Text

from moorage.api.member import Node, Pod
from moorage.estimate.report.fact_writer import FactWriter
from moorage.store.leadership import Leadership
from moorage.store.members.reports import Reporter
from moorage.store.status import read_status
from tests.support.cli import moorage
from tests.support.fleets import add_member, summarised
from tests.support.manifests import binding, node
from tests.support.servers import eventually
from tests.support.stack import MOORAGE, kill


def running_pod(cpu):
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
    spec = {"nodeName": "n0", "containers": containers}
    return {"kind": "Pod", "metadata": {"name": "resident", "namespace": "shop"}, "spec": spec}


def only_on(cluster, name, replicas):
    placement = binding()["spec"]["placement"] | {"clusterAffinity": {"clusterNames": [cluster]}}
    return binding(name, replicas=replicas, placement=placement)


def status(stack, *options):
    ran = moorage("status", *options, env=stack.env)
    assert ran.status == 0, ran.stderr
    return ran


def test_status_counts_outcomes_retries_dead_letters_and_each_members_use(stack):
    add_member(stack, "east", cpu=10, extra=[running_pod(2)])
    stack.store.redis.xadd(stack.store.key("events"), {"event": "not JSON"})
    fits, too_large = only_on("east", "fits", 3), only_on("east", "large", 50)
    stack.decide(summarised("west", cpu=8, used=6), fits, too_large, only_on("none", "lost", 1))
    eventually(
        lambda: read_status(stack.store).retries and not read_status(stack.store).backlog.size
    )

    data = status(stack, "-o", "json").json
    assert [worker["processes"] for worker in data["workers"]] == [2]
    assert data["outcomes"] == {"Success": 1, "Unschedulable": 1, "NoClusterFit": 1}
    assert data["deadLetters"] == 1
    east, west = data["members"]
    assert (east["name"], east["source"], east["holds"]) == ("east", "snapshot", 1)
    assert east["resources"]["cpu"] == {"allocatable": 10_000, "used": 2000, "held": 3000}
    assert (west["source"], west["resources"]["cpu"]["used"]) == ("summary", 6000)

    text = status(stack).stdout
    assert "1 NoClusterFit, 1 Success, 1 Unschedulable" in text
    assert "moorage dead" in text
    row = next(line for line in text.splitlines() if line.startswith("east"))
    assert all(part in row for part in ("█", "▒", "·", "50%"))
    rows = [line.split() for line in status(stack, "-o", "wide").stdout.splitlines()]
    assert ["cpu", "10", "2", "3"] in [row[-4:] for row in rows]

    stack.client.delete_cluster("east")
    eventually(lambda: "left out" in status(stack).stdout)


def test_status_says_who_keeps_what_from_whom(stack):
    add_member(stack, cpu=4)
    stack.decide(binding("running"))
    assert status(stack, "-o", "json").json["keptRoom"] == []
    stack.decide(binding("large", cpu=4, annotations={"moorage/keep-room": "true"}))
    [kept] = status(stack, "-o", "json").json["keptRoom"]
    assert (kept["binding"], kept["cluster"], kept["resources"]["cpu"]) == ("shop/large", "a", 3000)
    assert "shop/large keeps cpu=3 " in status(stack).stdout
    assert "in a from all behind it" in status(stack).stdout


def test_status_shows_gpus_however_full_the_disks_are(new_stack):
    stack, pod = new_stack(), running_pod(1)
    pod["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] = "9Gi"
    stack.load_member("a", [node(**{"nvidia.com/gpu": 8, "ephemeral-storage": "10Gi"}), pod])
    stack.store_events()
    assert "0% gpu" in status(stack).stdout


def test_status_says_that_no_worker_runs_and_how_long_events_have_waited(new_stack):
    stack = new_stack()
    stack.client.publish_all([binding("a"), binding("b")])
    time.sleep(0.2)
    assert "no worker is running" in status(stack).stdout
    assert "2 unread; the oldest has waited" in status(stack).stdout
    assert 0.2 <= status(stack, "-o", "json").json["backlog"]["ageSeconds"] < 60


def test_the_backlog_keeps_its_age_once_events_are_stored_and_pending(new_stack):
    stack = new_stack()
    stack.client.publish(binding())
    time.sleep(0.2)
    stack.store_events()
    found = read_status(stack.store)
    assert (found.backlog.events, found.backlog.pending) == (0, 1)
    assert found.backlog.age_seconds >= 0.2
    assert found.outcomes == {"Undecided": 1}


def test_status_names_a_member_that_gets_no_work_and_one_that_is_stale(new_stack):
    stack = new_stack(hold_seconds=0.2)
    [worker] = stack.start_workers()
    digest, lead = FactWriter(), Leadership(stack.store, "watcher:east")
    digest.put(Node.parse(node()))

    def report():
        assert lead.acquire()
        Reporter(stack.store, "east", lead).replace(digest.facts())
        return status(stack).stdout

    eventually(lambda: "not receiving" not in report())
    stack.decide(binding())
    eventually(lambda: "east is not receiving its work" in report())

    # Too short a hold would expire again before its pod came.
    kill(worker)
    stack.start_workers(env={"MOORAGE_HOLD_SECONDS": "300"})
    stack.decide(binding("next"))
    pod = running_pod(1)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "next-v1", "controller": True}
    pod["metadata"] |= {"ownerReferences": [owner], "labels": {"pod-template-hash": "v1"}}
    digest.put(Pod.parse(pod))
    eventually(lambda: "not receiving" not in report())
    assert "stale" not in status(stack).stdout
    stack.store.redis.hset(stack.store.key("member", "east"), "reported", stack.store.now() - 61)
    assert "east is stale" in status(stack).stdout


@pytest.mark.parametrize("columns", [80, 160])
def test_watching_follows_changes_and_fits_the_terminal(stack, columns):
    add_member(stack, "production-east", cpu=4)
    reader, terminal = pty.openpty()
    env = stack.env | {"COLUMNS": str(columns), "LINES": "40", "TERM": "xterm"}
    seen = bytearray()

    def shows(text):
        seen.extend(os.read(reader, 65536))
        return text.encode() in seen

    with subprocess.Popen([*MOORAGE, "status", "--watch"], env=env, stdout=terminal) as watcher:
        try:
            eventually(lambda: shows("free"))
            stack.decide(binding(replicas=3))
            eventually(lambda: shows("75%") and b"pods" in seen.rpartition(b"75%")[2])
        finally:
            watcher.terminate()
    os.close(reader)
    os.close(terminal)
    assert watcher.returncode == 0
    lines = [Text.from_ansi(line).plain for line in seen.decode(errors="replace").splitlines()]
    row = next(line for line in lines if "75%" in line)
    assert row.startswith("production-east")
    assert row.rstrip().endswith("pods")
    assert columns * 0.7 < len(row) <= columns


def warnings(stack):
    ran = moorage("status", "--check", env=stack.env)
    assert ran.status == ("All is well" not in ran.stdout), ran.stderr
    return ran.stdout


def test_check_fails_while_a_member_is_not_ready_and_explain_shows_no_room_there(stack):
    stack.decide(summarised("east"), binding())
    assert "All is well" in warnings(stack)
    dead = summarised("east")
    dead["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    stack.client.publish(dead)
    eventually(lambda: "east is not ready, and has 1 of the bindings" in warnings(stack))
    [row] = moorage("explain", "shop/web", "-o", "json", env=stack.env).json["clusters"]
    assert row["room"] == 0


def test_check_fails_while_no_cluster_fits_a_binding(stack):
    stack.decide(summarised("east"), only_on("west", "web", 1))
    assert "NoClusterFit" in warnings(stack)


def backdate(stack, key, seconds):
    index = stack.store.key("not-running")
    eventually(lambda: stack.store.redis.zscore(index, key))
    stack.store.redis.zincrby(index, -seconds, key)


def test_a_placed_binding_whose_replicas_are_not_ready_is_named_after_five_minutes(stack):
    def reporting(ready):
        report = {"clusterName": "east", "status": {"replicas": 3, "readyReplicas": ready}}
        return binding(replicas=3) | {"status": {"aggregatedStatus": [report]}}

    stack.decide(summarised("east"), binding(replicas=3))
    stack.decide(reporting(1))
    backdate(stack, "shop/web", 290)
    assert "All is well" in warnings(stack)
    backdate(stack, "shop/web", 10)
    assert "Placed, and not running: shop/web for 5m" in warnings(stack)
    [row] = moorage("explain", "shop/web", "-o", "json", env=stack.env).json["clusters"]
    assert (row["given"], row["ready"]) == (3, 1)
    stack.decide(reporting(3))
    assert "All is well" in warnings(stack)


def test_without_a_status_a_watchers_pods_tell_whether_it_runs(stack):
    digest, lead = FactWriter(), Leadership(stack.store, "watcher:east")

    def report(*objects):
        for obj in objects:
            digest.put(obj)
        assert lead.acquire()
        Reporter(stack.store, "east", lead).replace(digest.facts())

    report(Node.parse(node()))
    stack.decide(binding())
    backdate(stack, "shop/web", 300)
    assert "Placed, and not running: shop/web" in warnings(stack)
    pod = running_pod(1)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-v1", "controller": True}
    pod["metadata"] |= {"ownerReferences": [owner], "labels": {"pod-template-hash": "v1"}}
    report(Pod.parse(pod))
    eventually(lambda: "All is well" in warnings(stack))
