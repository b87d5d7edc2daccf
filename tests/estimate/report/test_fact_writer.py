import json
import random

import pytest

from moorage.api.member import Node, RuntimeClass
from moorage.api.pod import Pod
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.settling import stuck_replicas
from moorage.estimate.report.fact_writer import FactWriter
from tests.support.rooms import (
    ESTIMATOR,
    Live,
    avoiding,
    namespace,
    node,
    pod,
    pod_spec,
    quota,
    replica,
    spread,
    term,
)

WEB = {"app": "web"}


def digest_of(*objects, **options):
    digest = FactWriter(**options)
    for obj in objects:
        digest.put(obj)
    return digest


def fact(digest, key):
    return json.loads(digest.facts()[key])


def random_object(rng):
    kind, name = rng.random(), f"n{rng.randrange(4)}"
    if kind < 0.15:
        zone = {"zone": rng.choice("ab")}
        return node(name, rng.choice([4, 8]), labels=zone, unschedulable=rng.random() < 0.2)
    if kind < 0.25:
        scopes = rng.choice([[], ["BestEffort"]])
        hard, used = {"pods": rng.choice([9, 20])}, {"pods": rng.randrange(9)}
        return quota(hard, used, name=rng.choice("pq"), scopes=scopes)
    if kind < 0.3:
        return namespace("shop", team=rng.choice("xy"))
    return pod(
        f"p{rng.randrange(12)}",
        on=rng.choice(["", name, name]),
        owner=rng.choice(["", "web", "db"]),
        labels={"app": rng.choice(["web", "db"])},
        cpu=rng.choice([None, 1, 2]),
        ports=rng.choice([[], [], [80]]),
        affinity=rng.choice([None, None, avoiding(term())]),
        leaving=rng.random() < 0.1,
        status={"phase": rng.choice(["Running", "Running", "Running", "Succeeded"])},
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_history_gives_the_facts_and_counts_of_a_fresh_list(seed):
    rng, objects, mirror = random.Random(seed), {}, {}
    digest, member = FactWriter(), Member("a")
    demands = [
        replica(),
        replica(WEB),
        replica(ports=[80]),
        replica(WEB, topologySpreadConstraints=[spread("zone")]),
    ]
    for _ in range(25):
        for obj in [random_object(rng) for _ in range(rng.randint(1, 6))]:
            key = type(obj), obj.metadata.name
            if rng.random() < 0.25:
                digest.remove(obj)
                objects.pop(key, None)
            else:
                digest.put(obj)
                objects[key] = obj
        changes = digest.changes()
        assert all(mirror.get(key) != value for key, value in changes.items())
        mirror = {key: value for key, value in (mirror | changes).items() if value}
        member.apply(dict(rng.sample(sorted(changes.items()), len(changes))))

        fresh = Live(*rng.sample(list(objects.values()), len(objects)))
        assert mirror == digest.facts() == fresh.digest.facts()
        assert [ESTIMATOR.count(member, d) for d in demands] == [fresh.count(d) for d in demands]


def test_a_pod_changes_only_its_node_and_its_owner_and_a_heartbeat_changes_nothing():
    others = [pod(f"p{i}", f"n{i}", "web") for i in range(50)]
    digest = digest_of(*[node(f"n{i}") for i in range(50)], *others)
    digest.changes()

    digest.put(pod("new", "n7", "web"))
    assert digest.changes().keys() == {"load/n7", "owner/shop/StatefulSet/web"}

    digest.put(pod("new", "n7", "web", status={"conditions": [{"type": "Ready"}]}))
    digest.put(node("n7"))
    assert digest.changes() == {}


def test_a_relist_drops_the_missing_objects_of_that_kind_only():
    digest = digest_of(node("a"), node("b"), pod("p", "a"))
    digest.replace(Node, [node("a"), node("c")])
    assert digest.facts() == digest_of(node("a"), node("c"), pod("p", "a")).facts()


def test_a_pod_belongs_to_its_replica_set_and_to_the_deployment_that_made_that():
    def owners(labels):
        reference = {"kind": "ReplicaSet", "name": "web-5d9", "controller": True}
        metadata = {"name": "p", "labels": labels, "ownerReferences": [reference]}
        digest = digest_of(Pod.parse({"metadata": metadata, "spec": pod_spec()}))
        return {key: fact(digest, key)["pending"] for key in digest.facts()}

    assert owners({}) == {"owner/default/ReplicaSet/web-5d9": 1}
    assert owners({"pod-template-hash": "5d9"}) == {
        "owner/default/ReplicaSet/web-5d9": 1,
        "owner/default/Deployment/web": 1,
    }
    assert "owner/shop/Pod/alone" in digest_of(pod("alone")).facts()


def test_a_terminating_pod_takes_room_but_is_no_replica():
    digest = digest_of(node("a"), pod("p", "a", "web", leaving=True))
    assert fact(digest, "load/a")["free"]["cpu"] == 3000
    assert not any(key.startswith("owner/") for key in digest.facts())


@pytest.mark.parametrize(("reported", "free"), [(1, 3000), (4, 1000), (6, -1000)])
def test_a_quota_is_charged_the_greater_of_its_status_and_its_pods(reported, free):
    digest = digest_of(pod("p", cpu=2), quota({"cpu": 5}, {"cpu": reported}))
    assert fact(digest, "quota/shop/budget")["free"] == {"cpu": free}


def test_only_a_complete_digest_knows_that_a_runtime_class_is_missing():
    sandboxed = replica(runtimeClassName="gvisor")
    member = Member("a")
    member.apply(digest_of(node("a")).facts())
    assert ESTIMATOR.count(member, sandboxed) == 4
    member.apply(digest_of(node("a"), complete=True).facts())
    assert ESTIMATOR.count(member, sandboxed) == 0
    assert member.apply(digest_of(RuntimeClass.parse({"metadata": {"name": "gvisor"}})).facts())
    assert ESTIMATOR.count(member, sandboxed) == 4


def test_a_member_says_when_room_may_have_grown():
    member = Live(node("a"), quota({"cpu": 5}), pod("p", "a", labels=WEB))

    assert not member.report(pod("q", "a", labels=WEB))
    assert not member.report(pod("waiting"))
    assert member.report(gone=[pod("q")])
    assert member.report(node("b"))
    assert member.report(quota({"cpu": 6}))
    assert member.report(pod("first-of-its-kind", "b", labels={"app": "cache"}))
    assert not member.report(quota({"cpu": 6}, {"cpu": 4}))
    assert member.report(pod("charged-before-it-was-seen"))


def test_usage_adds_up_nodes_pods_and_holds():
    member = Live(node("a", memory="7Ei"), node("b", memory="7Ei"), pod("p", "a", cpu=5))
    member.place("web", replica(), 2)
    assert member.node_count == 2
    assert member.usage() == {
        "pods": (220, 1, 2),
        "cpu": (8000, 5000, 2000),
        "memory": (14 * 2**60, 0, 0),
    }


def test_stuck_replicas_are_those_unschedulable_since_before_the_time():
    def waiting(name, minute, reason="Unschedulable"):
        condition = {"type": "PodScheduled", "status": "False", "reason": reason}
        condition["lastTransitionTime"] = f"1970-01-01T00:0{minute}:00Z"
        return pod(name, owner="web", status={"conditions": [condition]})

    member = Live(waiting("a", 1), waiting("b", 3), waiting("c", 1, "SchedulingGated"))
    assert [stuck_replicas(member, "shop/StatefulSet/web", t) for t in (60, 61, 500)] == [0, 1, 2]


def test_a_nominated_pod_takes_its_node_and_is_still_pending():
    nominated = pod("urgent", owner="db", cpu=3, status={"nominatedNodeName": "a"})
    live = Live(node("a", 4), nominated)
    assert live.count(replica()) == 1
    assert fact(live.digest, "owner/shop/StatefulSet/db")["pending"] == 1


def test_quotas_stop_charging_a_pod_that_outstays_its_grace_period():
    metadata = {"name": "lost", "namespace": "shop", "deletionGracePeriodSeconds": 30}
    metadata["deletionTimestamp"] = "1970-01-01T00:01:00Z"
    lost = Pod.parse({"metadata": metadata, "spec": pod_spec(nodeName="a")})
    writer = digest_of(node("a", 4), quota({"cpu": 2, "count/pods": 2}), lost)
    for now, cpu in (90, 1000), (91, 2000):
        writer.set_time(now)
        assert fact(writer, "quota/shop/budget")["free"] == {"cpu": cpu, "count/pods": 1}
    assert fact(writer, "load/a")["free"]["cpu"] == 3000
