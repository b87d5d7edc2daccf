import json

import pytest

from moorage.api.cluster import Cluster
from moorage.api.member_settings import (
    MOST_ALLOCATED,
    NODE_POOLS,
    TOLERATES_EXTENDED,
    check_settings,
    most_allocated,
    node_pools,
)
from moorage.api.pod import Pod
from moorage.estimate.facts import OVERDUE
from moorage.estimate.member.cluster_facts import settings_facts
from moorage.estimate.member.node_pools import overdue_fact
from tests.support import manifests
from tests.support.rooms import (
    Live,
    avoiding,
    claim,
    ledger,
    node,
    parse_objects,
    pod,
    pod_spec,
    quota,
    replica,
    rooms_in,
    set_of,
    summary,
    term,
)

GPU = "nvidia.com/gpu"
IN_POOL = {"pool": "big"}
POOL = {"name": "big", "max": 2, "labels": IN_POOL, "allocatable": {"cpu": 8, GPU: 4}}
TWO = replica(cpu=2)


def settings(annotations):
    return settings_facts(Cluster.parse({"metadata": {"name": "a", "annotations": annotations}}))


def growing(*objects, name="a", **changes):
    return Live(*objects, name=name, facts=settings({NODE_POOLS: json.dumps([POOL | changes])}))


def grow(member, name, demand, units):
    """Place it as a wave does that has found too little free room."""
    wave = ledger([member], demand)
    asked = wave.with_new_nodes(claim(name, demand), ["a"], units) or claim(name, demand)
    changes = wave.take(asked, {"a": units}, must_fit=True)
    if changes:
        member.store(name, changes["a"])
    return changes is not None


def test_a_pools_nodes_are_counted_apart_from_free_room_and_the_answer_names_it():
    answer = growing(node("a")).estimate(TWO)
    assert (answer.count, answer.on_new_nodes) == (2, 8)
    assert answer.notes[0] == "new nodes of the pool big would take 8 more"


def test_nodes_that_have_the_pools_labels_count_toward_its_max():
    assert growing(node("a", labels=IN_POOL)).estimate(TWO).on_new_nodes == 4
    full = growing(*(node(name, labels=IN_POOL) for name in "abc"))
    assert full.estimate(TWO).on_new_nodes == 0


def test_future_nodes_obey_every_rule():
    member = growing(node("a"), taints=[{"key": "gpu", "effect": "NoSchedule"}])
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    apart = replica({"app": "web"}, affinity=avoiding(term()), **tolerant)
    elsewhere = replica(nodeSelector={"pool": "small"}, **tolerant)
    assert [member.estimate(d).on_new_nodes for d in (TWO, apart, elsewhere)] == [0, 2, 0]
    assert growing(node("a"), quota({"pods": 3})).estimate(TWO).on_new_nodes == 1


def test_daemon_sets_take_their_share_of_a_future_node():
    owner = {"kind": "DaemonSet", "name": "logs", "controller": True}
    metadata = {"name": "logs-1", "namespace": "system", "ownerReferences": [owner]}
    logs = Pod.parse({"metadata": metadata, "spec": pod_spec(nodeName="a")})
    member = growing(node("a", 8, labels=IN_POOL), pod("other", "a", cpu=4))
    assert member.estimate(TWO).on_new_nodes == 4
    member.report(logs)
    assert member.estimate(TWO).on_new_nodes == 3


def test_free_room_is_held_first_and_then_as_few_new_nodes_as_will_do():
    member = growing(node("a"))
    assert grow(member, "web", TWO, 5)
    assert member.held("web") == {"a": 2, "pool/big/0": 3}
    assert grow(member, "job", set_of((TWO, 1), (replica(cpu=8), 1)), 1)
    assert member.held("job") == {"pool/big/0": 1, "pool/big/1": 1}
    assert not grow(member, "late", TWO, 1)


def test_a_wave_offers_only_what_is_missing_before_it_offers_all():
    wave = ledger([growing(node("n")), growing(node("n"), name="b", max=1)], TWO)
    sparing = wave.with_new_nodes(claim("web", TWO), "ab", 3)
    assert rooms_in(wave, sparing) == {"a": 5, "b": 2}
    whole = wave.with_new_nodes(sparing, "ab", 1)
    assert rooms_in(wave, whole) == {"a": 10, "b": 6}
    assert wave.with_new_nodes(whole, "ab", 1) is None


def test_holds_are_handed_over_as_the_nodes_appear():
    member = growing(node("a", 1))
    grow(member, "web", TWO, 6)
    member.report(node("b", 8, labels=IN_POOL))
    assert member.held("web") == {"b": 4, "pool/big/1": 2}
    answer = member.estimate(TWO)
    assert (answer.count, answer.on_new_nodes) == (0, 2)
    member.report(*(pod(f"web-{n}", "b", "web", cpu=2) for n in range(4)))
    assert member.held("web") == {"pool/big/1": 2}


def test_a_node_that_is_not_ready_yet_frees_none_of_what_is_promised():
    member = growing(node("a", 1))
    grow(member, "web", TWO, 6)
    starting = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    member.report(node("b", 8, labels=IN_POOL, taints=starting))
    assert member.estimate(TWO).on_new_nodes == 0
    member.report(node("b", 8, labels=IN_POOL))
    answer = member.estimate(TWO)
    assert answer.count + answer.on_new_nodes == 2


def test_a_pool_is_not_counted_while_it_is_left_out_or_where_nodes_are_unknown():
    left_out, unknown = growing(node("a")), growing()
    left_out.apply({"left-out": b'{"big": 1}'})
    unknown.apply(summary({"cpu": 4, "pods": 9}))
    for member, words in (left_out, "added no node within 900 s"), (unknown, "not counted"):
        answer = member.estimate(TWO)
        assert (answer.on_new_nodes, words in answer.notes[0]) == (0, True)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[", "is not JSON"),
        ("{}", "must be a list"),
        (json.dumps([POOL | {"max": "2"}]), r"\[0\]: max: "),
        (json.dumps([POOL | {"maxSize": 2}]), r"\[0\]: maxSize: "),
        (json.dumps([POOL | {"allocatable": {"cpu": "lots"}}]), r"\[0\]: allocatable.cpu: "),
        (json.dumps([POOL | {"name": "a/b"}]), r"\[0\]: name: "),
        (json.dumps([POOL, POOL]), "two pools named big"),
        (json.dumps([POOL | {"max": 10**9}]), "5000 nodes at most"),
    ],
)
def test_a_bad_pool_is_refused_by_name(text, problem):
    with pytest.raises(ValueError, match=f"{NODE_POOLS}.*{problem}"):
        node_pools({NODE_POOLS: text})


@pytest.mark.parametrize("scale", [1, 100])
def test_a_member_that_packs_is_held_on_its_fullest_nodes(scale):
    nodes = [node(name, 8 * scale, pods=1000) for name in "abcd"]
    used = [pod("p", "b", cpu=6 * scale), pod("q", "c", cpu=scale)]
    member = Live(*nodes, *used, facts=settings({MOST_ALLOCATED: "true"}))
    member.place("web", replica(), 12 * scale)
    assert member.held("web") == {"b": 2 * scale, "c": 7 * scale, "a": 3 * scale}


def test_packing_weighs_a_gpu_only_for_pods_that_ask_for_one():
    nodes = [node(name, 16, extra={GPU: 8}) for name in "ab"]
    used = [pod("p", "a", cpu=8), pod("q", "b", extra={GPU: 4})]
    member = Live(*nodes, *used, facts=settings({MOST_ALLOCATED: f"cpu, {GPU}=5"}))
    member.place("train", replica(extra={GPU: 1}), 1)
    member.place("web", replica(), 1)
    assert (member.held("train"), member.held("web")) == ({"b": 1}, {"a": 1})


@pytest.mark.parametrize("text", ["yes", "", "cpu=0", "cpu=1;memory=1", "gpu=5"])
def test_a_bad_packing_setting_is_refused_by_name(text):
    with pytest.raises(ValueError, match=MOST_ALLOCATED):
        most_allocated({MOST_ALLOCATED: text})


def test_a_switch_that_is_neither_true_nor_false_is_refused_by_name():
    check_settings({TOLERATES_EXTENDED: "false"})
    with pytest.raises(ValueError, match=TOLERATES_EXTENDED):
        check_settings({TOLERATES_EXTENDED: "yes"})


@pytest.mark.parametrize(("age", "room"), [(None, 4), (899, 4), (901, 0)])
def test_a_node_that_has_not_advertised_its_gpus_is_new_for_the_pools_time(age, room):
    made = manifests.node("a", 8, labels=IN_POOL)
    if age:
        made["metadata"]["creationTimestamp"] = "1970-01-02T00:00:00Z"
    member = growing(*parse_objects([made]), max=1)
    member.apply({OVERDUE: overdue_fact(member.facts, 86400 + (age or 10**6))})
    answer = member.estimate(replica(extra={GPU: 1}))
    assert answer.count + answer.on_new_nodes == room
