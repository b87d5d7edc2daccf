"""Bridges that start, stop and lose what they depend on."""

import json
import signal
import threading
from datetime import UTC, datetime

from moorage.store.members.fleet import listed_clusters
from tests.support import manifests
from tests.support.karmada import (
    APPLIED,
    CLAIMED,
    barrier,
    binding,
    cluster,
    condition,
    divided,
    is_observed,
    output,
    placed_by_karmada,
    targets,
)
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually
from tests.support.stack import Stack, kill
from tests.support.webhook import INTERCEPTED


def renew_lease(karmada, holder="karmada-scheduler-1"):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 2, "renewTime": now}
    metadata = {"name": "karmada-scheduler", "namespace": "karmada-system"}
    if karmada.find("Lease", *metadata.values()):
        return karmada.patch("Lease", metadata["name"], {"spec": spec}, metadata["namespace"])
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
    return karmada.create(lease | {"spec": spec})


def test_takeover_and_an_emptied_redis_move_nothing(karmada, stack):
    karmada.add(*(cluster(f"c{n}", cpu=100) for n in range(30)))
    everywhere = {f"c{n}": 2 for n in range(30)}
    karmada.add(
        placed_by_karmada(binding("lopsided", replicas=9), {"c29": 8, "c3": 1}),
        placed_by_karmada(binding("static", replicas=3, placement=divided()), {"c7": 3}),
        placed_by_karmada(binding("copies", replicas=2, placement={}), everywhere),
    )
    before = karmada.list("ResourceBinding")

    karmada.start_bridge(stack)
    barrier(karmada)
    assert karmada.list("ResourceBinding") == before

    stack.reset()
    eventually(lambda: stack.client.get("shop/copies"))
    barrier(karmada)
    assert karmada.list("ResourceBinding") == before
    assert karmada.events("copies") == []
    karmada.edit("lopsided", replicas=0)
    karmada.settled("lopsided", clusters={})


def test_what_went_while_no_bridge_ran_is_forgotten(karmada, stack):
    karmada.add(
        cluster("a"), cluster("b"), binding("gone"), binding(replicas=4, placement=divided())
    )
    first = karmada.start_bridge(stack)
    karmada.settled(clusters={"a": 2, "b": 2})
    kill(first, signal.SIGTERM)
    assert first.wait(30) == 0
    stack.decide(manifests.binding("not-karmadas"))
    karmada.delete("ResourceBinding", "gone", "shop")
    karmada.delete("Cluster", "b")

    karmada.start_bridge(stack)
    karmada.settled(clusters={"a": 4})
    assert listed_clusters(stack.store) == {"a"}
    assert [each.key for each in stack.client.bindings()] == ["shop/not-karmadas", "shop/web"]


def test_a_bridge_killed_between_spec_and_status_is_finished_by_the_other(karmada, stack, webhook):
    karmada.add(cluster("a", cpu=100))
    leader = karmada.start_bridge(stack)
    eventually(lambda: "leading" in output(stack, leader))
    standby = karmada.start_bridge(stack)
    eventually(lambda: "standing by" in output(stack, standby))
    dead = threading.Event()

    def kill_at_status(request):
        if not request.get("subResource") or dead.is_set():
            return None
        kill(leader)
        dead.set()
        return {"code": 500}

    webhook.judge = kill_at_status
    terms = [{"affinityName": "x", "clusterNames": ["none"]}, {"affinityName": "y"}]
    placement = divided() | {"clusterAffinities": terms}
    others = [binding(f"other-{n}") for n in range(20)]
    karmada.add(binding(labels=CLAIMED | INTERCEPTED, placement=placement), *others)

    assert dead.wait(60)
    written = karmada.settled(clusters={"a": 1})
    assert written["status"]["schedulerObservingAffinityName"] == "y"
    eventually(lambda: all(map(is_observed, karmada.list("ResourceBinding"))))
    assert all(targets(each) == {"a": 1} for each in karmada.list("ResourceBinding"))


def test_a_spec_written_with_no_status_is_completed_with_nothing_in_redis(karmada, stack):
    half = binding(replicas=2, clusters=[{"name": "b", "replicas": 2}])
    half["metadata"]["annotations"] = {APPLIED: json.dumps(half["spec"]["placement"])}
    karmada.add(cluster("a"), cluster("b"), half)
    karmada.start_bridge(stack)
    assert "lastScheduledTime" in karmada.settled(clusters={"b": 2})["status"]


def test_a_write_that_an_api_server_restart_cut_off_is_made_later(karmada, stack, webhook):
    karmada.add(cluster())
    karmada.start_bridge(stack)
    arrived, stopped = threading.Event(), threading.Event()
    webhook.judge = lambda _: arrived.set() or (stopped.wait(60) and None)
    karmada.add(binding(labels=CLAIMED | INTERCEPTED, replicas=2))
    assert arrived.wait(60)
    karmada.stop_api_server()
    stopped.set()
    karmada.start_api_server()
    karmada.settled(clusters={"a": 2})
    karmada.edit(replicas=3)
    karmada.settled(clusters={"a": 3})


def test_nothing_is_written_while_karmadas_scheduler_renews_its_lease(karmada, stack):
    karmada.add(cluster(), binding())
    renew_lease(karmada)
    bridge = karmada.start_bridge(stack)

    def refusals():
        renew_lease(karmada)
        return output(stack, bridge).count("holds the Lease karmada-system/karmada-scheduler")

    eventually(lambda: refusals() == 1, interval=0.2)
    assert not condition(karmada.binding())
    karmada.settled()  # the lease has lapsed

    eventually(lambda: refusals() == 2, interval=0.2)
    karmada.add(binding("later"))
    karmada.start_bridge(stack, "--scheduler-name=mine")
    karmada.add(binding("mine", schedulerName="mine"))
    eventually(lambda: refusals() and condition(karmada.binding("mine")), interval=0.2)
    assert not condition(karmada.binding("later"))
    eventually(lambda: [e["source"]["component"] for e in karmada.events("mine")] == ["mine"] * 2)


def test_flags_overrule_the_lease_and_keep_empty_targets(karmada, stack):
    karmada.add(cluster("a"), cluster("b"), binding(placement=divided()))
    renew_lease(karmada)
    karmada.start_bridge(stack, "--ignore-karmada-lease", "--enable-empty-workload-propagation")
    eventually(lambda: renew_lease(karmada) and condition(karmada.binding()), interval=0.2)
    assert karmada.binding()["spec"]["clusters"] == [{"name": "a", "replicas": 1}, {"name": "b"}]


def test_a_backlog_larger_than_redis_takes_goes_by_priority(karmada, stack):
    ranked = [binding(f"p{n}", schedulePriority={"priority": n}) for n in range(6)]
    karmada.add(cluster(cpu=2), *ranked)
    karmada.start_bridge(stack, env={"MOORAGE_MAX_BACKLOG": "3"})
    for n in range(6):
        karmada.settled(f"p{n}", "Success" if n >= 4 else "Unschedulable")


def test_everything_is_published_again_after_redis_restarts(karmada, tmp_path):
    karmada.add(cluster(), binding())
    with RedisServer(tmp_path / "redis") as redis, Stack(redis.url, tmp_path) as stack:
        karmada.start_bridge(stack)
        events = stack.store.key("events")
        eventually(lambda: stack.store.redis.xlen(events) == 2)
        redis.kill()
        redis.start()
        eventually(lambda: stack.store.redis.xlen(events) >= 4)


def test_a_binding_moves_to_another_scheduler_name_where_it_is(karmada, stack):
    karmada.add(cluster("a"), cluster("b"), placed_by_karmada(binding(replicas=3), {"b": 3}))
    karmada.start_bridge(stack, "--scheduler-name=mine")
    karmada.edit(schedulerName="mine")
    karmada.settled(clusters={"b": 3})
    karmada.edit(schedulerName="default-scheduler")
    eventually(lambda: stack.client.get("shop/web") is None)
    assert targets(karmada.binding()) == {"b": 3}
