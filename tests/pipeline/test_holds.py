import time

import pytest

from tests.support.fleets import add_member, becomes, reason, summarised
from tests.support.manifests import binding
from tests.support.servers import eventually
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def _brief(redis_server, tmp_path_factory):
    with Stack(redis_server.url, tmp_path_factory.mktemp("holds"), hold_seconds=1) as stack:
        stack.start_workers(concurrency=1)
        yield stack


@pytest.fixture
def brief(_brief):
    """An installation whose holds may expire after a second."""
    _brief.reset()
    return _brief


def pod(name, owner, node="n0"):
    owners = [{"kind": "ReplicaSet", "name": f"{owner}-5d8f", "controller": True}]
    labels = {"pod-template-hash": "5d8f"}
    return {
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "shop",
            "labels": labels,
            "ownerReferences": owners,
        },
        "spec": {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": 1}}}]},
    }


def fills_exactly(stack, room):
    assert reason(*stack.decide(binding("rest", replicas=room + 1))) == "Unschedulable"
    assert reason(*stack.decide(binding("rest", replicas=room))) == "Success"


def test_a_hold_on_a_summary_expires_only_after_a_report(brief):
    brief.decide(summarised(cpu=10), binding(replicas=4))
    time.sleep(2.5)
    assert brief.member("a").holds

    brief.client.publish(summarised(cpu=10, used=4))
    eventually(lambda: not brief.member("a").holds)
    fills_exactly(brief, 6)


def test_a_hold_on_a_snapshot_expires_once_it_is_applied_again(brief):
    add_member(brief, cpu=10)
    brief.decide(binding(replicas=4))
    add_member(brief, cpu=10, extra=[pod(f"p{i}", "unrecognised") for i in range(4)])
    eventually(lambda: not brief.member("a").holds)
    fills_exactly(brief, 6)


def test_a_hold_outlasts_its_time_while_its_pods_are_pending(brief):
    add_member(brief)
    brief.decide(binding(replicas=4))
    add_member(brief, extra=[pod("p", "web", node="")])
    time.sleep(2.5)
    assert brief.member("a").holds["shop/web"].pods == 4


def test_an_expired_hold_wakes_a_waiting_binding(brief):
    brief.decide(summarised(), binding("first", replicas=4))
    assert reason(*brief.decide(binding("second"))) == "Unschedulable"
    brief.client.publish(summarised())
    becomes(brief, "shop/second", "Success")


def test_pods_take_over_their_hold_at_once(stack):
    add_member(stack, cpu=10)
    stack.decide(binding(replicas=4))
    add_member(stack, cpu=10, extra=[pod(f"p{i}", "web") for i in range(3)])
    fills_exactly(stack, 6)
    assert stack.member("a").holds["shop/web"].pods == 1


def test_replicas_that_a_binding_arrives_with_are_not_held(stack):
    stack.decide(
        summarised(cpu=10, used=4), binding(replicas=5, clusters=[{"name": "a", "replicas": 4}])
    )
    fills_exactly(stack, 5)


def test_a_strategy_that_ignores_room_holds_what_fits(stack):
    add_member(stack)
    assert stack.decide(binding(replicas=9, placement={}))[0].binding.targets == {"a": 9}
    assert stack.member("a").holds["shop/web"].pods == 4
