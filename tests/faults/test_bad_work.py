"""Clusters that hang, bindings that crash their worker, and waves that stall."""

import json

import pytest

from moorage.store.operating.waiting import seconds_to_retry
from moorage.store.streams import dead_letters
from tests.faults.crew import faulty_workers, orders_of
from tests.faults.orders import POISON_CPU
from tests.faults.outcomes import BRIEF, assert_nothing_is_left, bindings, come_to_rest, placed
from tests.support.fleets import add_member, becomes, reason, urgent
from tests.support.manifests import DYNAMIC, binding
from tests.support.proxy import Proxy
from tests.support.servers import eventually
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def _faulty(redis_server, tmp_path_factory):
    with Stack(redis_server.url, tmp_path_factory.mktemp("bad-work"), **BRIEF) as stack:
        faulty_workers(stack)
        yield stack


@pytest.fixture
def faulty(_faulty):
    _faulty.reset()
    return _faulty


def only_on(cluster, name):
    return binding(name, placement=DYNAMIC | {"clusterAffinity": {"clusterNames": [cluster]}})


@pytest.mark.parametrize("action", ["sleep 3600", "raise", "kill-process"])
def test_a_silent_cluster_costs_no_other_its_answer(faulty, action):
    for name in "abc":
        add_member(faulty, name)
    with orders_of(faulty).standing("estimate-a", action):
        faulty.decide(binding("wide", replicas=8), only_on("a", "pinned"))
        assert becomes(faulty, "shop/wide", "Success").targets == {"b": 4, "c": 4}
        assert reason(faulty.client.get("shop/pinned")) == "SchedulerError"
    assert becomes(faulty, "shop/pinned", "Success").targets == {"a": 1}


@pytest.mark.parametrize("action", ["sleep 3600", "raise", "kill-process"])
def test_a_silent_cluster_costs_those_that_share_its_task_nothing(faulty, action):
    names = [f"m{n:02}" for n in range(12)]
    for name in names:
        add_member(faulty, name, cpu=1)
    with orders_of(faulty).standing("estimate-m02", action):
        faulty.client.publish(binding("wide", replicas=11))
        assert becomes(faulty, "shop/wide", "Success").targets.keys() == set(names) - {"m02"}


def test_an_urgent_binding_passes_costly_ones(new_stack):
    stack = new_stack()
    faulty_workers(stack)
    add_member(stack, cpu=1000, nodes=4)
    # Counting them all would take 40 s, and the test ends the cost long before that.
    costly = [binding(f"b{n:03}", "costly", cpu=f"{100 + n}m") for n in range(400)]
    with orders_of(stack).standing("count-costly", "spin 0.05"):
        receipts = stack.client.publish_all(costly)
        assert reason(stack.client.wait(receipts[0], 90)) == "Success"
        assert reason(*stack.decide(urgent("urgent", 1))) == "Success"
        assert len(placed(stack)) < 200
    assert set(map(reason, stack.client.wait_all(receipts, 90))) == {"Success"}


@pytest.mark.parametrize(
    ("point", "action"),
    [
        ("prepare-poison", "kill-process"),
        ("count-poison", "kill-process"),
        ("aggregate-poison", "kill-process"),
        ("aggregate-poison", "sleep 3600"),
    ],
)
def test_a_poison_binding_fails_alone_and_its_wave_is_decided(faulty, point, action):
    for name in "ab":
        add_member(faulty, name, cpu=10)
    with orders_of(faulty).standing(point, action):
        faulty.client.publish_all([binding("poison", cpu=POISON_CPU), *bindings(5, "z")])
        eventually(lambda: len(placed(faulty)) == 5, 120)
        becomes(faulty, "shop/poison", "SchedulerError")
        eventually(lambda: "ends or stalls" in faulty.client.get("shop/poison").scheduled.message)
        deaths = orders_of(faulty).done(action)
        faulty.reload()  # As a standby would take over.
        assert reason(*faulty.decide(binding("z0", replicas=2))) == "Success"
        assert orders_of(faulty).done(action) == deaths
    faulty.decide(binding("poison"))
    come_to_rest(faulty, success=6)
    assert_nothing_is_left(faulty)


def test_a_binding_that_stalls_its_estimates_fails_alone_and_is_seldom_retried(faulty):
    for name in "abcd":
        add_member(faulty, name, cpu=10)
    with orders_of(faulty).standing("count-poison", "sleep 3600"):
        poison, *others = faulty.decide(binding("poison", cpu=POISON_CPU), *bindings(5, "z"))
    assert (reason(poison), set(map(reason, others))) == ("SchedulerError", {"Success"})
    assert seconds_to_retry(faulty.store, faulty.record("shop/poison")) > 20


def test_an_event_that_ends_the_scheduler_becomes_a_dead_letter(faulty):
    add_member(faulty)
    with orders_of(faulty).standing("validate-poison", "kill-process"):
        poison, after = faulty.client.publish_all([binding("poison"), binding("after")])
        assert reason(faulty.client.wait(after, 90)) == "Success"
    (letter,) = dead_letters(faulty.store)
    assert (letter.event_id, "ends or stalls" in letter.error) == (poison.event_id, True)
    assert_nothing_is_left(faulty)


def test_after_a_death_a_backlog_is_stored_in_parts_and_soon_at_full_speed(redis_server, tmp_path):
    """Redis is so slow here that a note of every look would outlast the test."""
    with (
        Proxy(redis_server.port, 0.005) as proxy,
        Stack(f"redis://127.0.0.1:{proxy.port}/0", tmp_path) as stack,
    ):
        add_member(stack, cpu=100)
        redis, key = stack.store.redis, stack.store.key
        with redis.pipeline() as pipeline:
            for number, each in enumerate(bindings(3000), 1):
                event = json.dumps({"type": "ADDED", "object": each})
                # No read ends where one of these batches does.
                more = {"more": 1} if number % 47 and number < 3000 else {}
                pipeline.xadd(key("events"), {"event": event, **more})
            pipeline.hset(key("state"), "leading", 1).execute()
        stack.start_workers(concurrency=1)
        eventually(lambda: redis.xlen(key("results")), 120)
        assert redis.xlen(key("events")) > 0
        eventually(lambda: redis.xlen(key("events")) == 0)


def test_a_healthy_wave_may_last_three_leases(new_stack):
    stack = new_stack(lease_seconds=2)
    faulty_workers(stack)
    add_member(stack, cpu=100)
    with orders_of(stack).standing("aggregate", "sleep 0.1"):
        outcomes = stack.decide(*bindings(60))
    assert set(map(reason, outcomes)) == {"Success"}
    assert orders_of(stack).done("sleep 0.1") == 60


def test_a_wave_may_take_longer_than_the_lease_to_prepare(faulty):
    add_member(faulty, cpu=100)
    with orders_of(faulty).standing("prepare", "sleep 0.06"):
        faulty.decide(*bindings(24))
        come_to_rest(faulty, success=24)


def test_an_estimator_that_has_missed_holds_promises_no_room_twice(faulty):
    add_member(faulty, cpu=1, nodes=4)
    with orders_of(faulty).standing("estimators-cache", "miss-holds"):
        faulty.decide(binding("first", replicas=4))
        (second,) = faulty.decide(binding("second"))
    assert orders_of(faulty).done("miss-holds")
    assert reason(second) == "Unschedulable"
