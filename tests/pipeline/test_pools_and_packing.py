import json

import pytest

from moorage.api.member_settings import MOST_ALLOCATED, NODE_POOLS
from tests.support.fleets import reason
from tests.support.manifests import binding, cluster, node
from tests.support.servers import eventually
from tests.support.stack import Stack

POOL = {"name": "big", "max": 3, "labels": {"pool": "big"}, "allocatable": {"cpu": 8}}


@pytest.fixture(scope="module")
def _racing(redis_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pools")
    with Stack(redis_server.url, folder, hold_seconds=1, wave_size=4) as stack:
        stack.start_workers(concurrency=3)
        yield stack


@pytest.fixture
def racing(_racing):
    """Three processes with small waves, whose holds are looked at again after a second."""
    _racing.reset()
    return _racing


def annotated(annotation, value):
    made = cluster("a")
    made["metadata"]["annotations"] = {annotation: value}
    return made


def growing(**changes):
    return annotated(NODE_POOLS, json.dumps([POOL | changes]))


def pending(owner):
    reference = {"kind": "Deployment", "name": owner, "controller": True}
    metadata = {"name": f"{owner}-0", "namespace": "shop", "ownerReferences": [reference]}
    spec = {"containers": [{"resources": {"requests": {"cpu": 8}}}]}
    return {"kind": "Pod", "metadata": metadata, "spec": spec}


def spots(stack, key="shop/web"):
    return stack.member("a").holds[key].parts[0].spots


def test_a_burst_spends_each_future_node_once(racing):
    racing.load_member("a", [node(cpu=4)])
    results = racing.decide(growing(), *(binding(f"b{n}", cpu=2) for n in range(40)))
    assert sum(reason(result) == "Success" for result in results) == (4 + 3 * 8) // 2


def test_free_room_anywhere_is_used_before_new_nodes(racing):
    racing.load_member("a", [node(cpu=2)])
    racing.load_member("b", [node(cpu=6)])
    (result,) = racing.decide(growing(), binding(replicas=5, cpu=2))
    assert result.binding.targets == {"a": 2, "b": 3}
    assert spots(racing) == {"load/n0": 1, "pool/big/0": 1}


def test_a_new_pool_wakes_a_waiting_binding_and_a_new_node_takes_over_its_hold(racing):
    racing.load_member("a", [node(cpu=4)])
    assert reason(*racing.decide(binding(cpu=8))) == "Unschedulable"
    racing.client.publish(growing())
    eventually(lambda: racing.record("shop/web").binding.targets == {"a": 1})
    racing.load_member("a", [node(cpu=4), node("new", 8, labels=POOL["labels"]), pending("web")])
    eventually(lambda: spots(racing) == {"load/new": 1})


def test_a_pool_that_does_not_deliver_is_left_out_and_its_binding_goes_elsewhere(racing):
    racing.load_member("a", [node(cpu=4)])
    assert reason(*racing.decide(growing(provisionSeconds=4), binding(cpu=8))) == "Success"
    racing.load_member("b", [node(cpu=8)])

    def has_moved():
        racing.load_member("a", [node(cpu=4), pending("web")])
        return racing.record("shop/web").binding.targets == {"b": 1}

    eventually(has_moved)
    assert reason(*racing.decide(binding("next", cpu=8))) == "Unschedulable"
    eventually(lambda: racing.record("shop/next").binding.targets == {"a": 1})


def test_a_member_that_packs_keeps_its_setting_through_a_report(racing):
    racing.load_member("a", [node(cpu=4)])
    racing.decide(annotated(MOST_ALLOCATED, "true"), binding("first"))
    racing.load_member("a", [node(cpu=4), node("n1", cpu=8)])
    racing.decide(binding(replicas=2))
    assert spots(racing) == {"load/n0": 2}
