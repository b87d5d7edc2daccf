"""Clusters that hang, bindings that crash their worker, and waves that stall."""

import time

import pytest

from moorage.store.bindings.intake import take_in
from moorage.store.waves.lease import StoredWave, advance
from moorage.store.workers import run_timers
from tests.faults.crew import faulty_workers, orders_of
from tests.faults.harness import background
from tests.faults.orders import POISON_CPU
from tests.faults.outcomes import BRIEF, assert_nothing_is_left, bindings, come_to_rest, placed
from tests.support.fleets import add_member, becomes, reason, urgent
from tests.support.manifests import DYNAMIC, binding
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


def test_costly_bindings_wait_their_turn_and_plain_ones_pass(new_stack):
    stack = new_stack()
    faulty_workers(stack)
    add_member(stack, cpu=1000, nodes=4)
    # Counting them all would take 20 s, and the test ends the cost long before that.
    costly = [binding(f"b{n:03}", "costly", cpu=f"{100 + n}m") for n in range(400)]
    with orders_of(stack).standing("count-costly", "spin 0.05"):
        *receipts, plain = stack.client.publish_all([*costly, binding("plain")])
        assert reason(stack.client.wait(plain, 90)) == "Success"
        assert reason(*stack.decide(binding("later"))) == "Success"
        assert len(placed(stack)) < 402
    assert set(map(reason, stack.client.wait_all(receipts, 90))) == {"Success"}


@pytest.mark.parametrize(
    ("point", "action"),
    [
        ("open-poison", "kill-process"),
        (f"estimate-{POISON_CPU}", "kill-process"),
        (f"estimate-{POISON_CPU}", "sleep 3600"),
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
        assert faulty.store.redis.hget(faulty.store.key("binding:shop/poison"), "limit") == b"1"
    faulty.decide(binding("poison"))
    come_to_rest(faulty, success=6)
    assert_nothing_is_left(faulty)


def test_a_healthy_wave_may_last_three_leases(new_stack):
    stack = new_stack(lease_seconds=2)
    faulty_workers(stack)
    add_member(stack, cpu=100)
    with orders_of(stack).standing("aggregate", "sleep 0.1"):
        outcomes = stack.decide(*bindings(60))
    assert set(map(reason, outcomes)) == {"Success"}
    assert orders_of(stack).done("sleep 0.1") == 60


def test_a_wave_too_slow_to_open_goes_on_in_smaller_ones(faulty):
    add_member(faulty, cpu=100)
    with orders_of(faulty).standing("open", "sleep 0.06"):
        faulty.decide(*bindings(24))
        come_to_rest(faulty, success=24)


@pytest.fixture
def lone(new_stack):
    """One pool process, whose cache of a member with room for four is warm."""
    stack = new_stack()
    faulty_workers(stack, concurrency=1)
    add_member(stack, cpu=1, nodes=4)
    stack.decide(binding("warm", replicas=9))
    stack.client.wait(stack.client.delete("shop/warm"), 90)
    return stack


def test_a_cache_that_missed_holds_is_reloaded(lone):
    with orders_of(lone).standing("cache-update", "miss-holds"):
        lone.decide(binding("first", replicas=4))
        (second,) = lone.decide(binding("second"))
    assert orders_of(lone).done("miss-holds")
    assert reason(second) == "Unschedulable"


def test_a_cache_that_missed_a_bindings_own_hold_does_not_give_it_up(lone):
    with orders_of(lone).standing("cache-update", "miss-holds"):
        lone.decide(binding("first", replicas=3))
    (grown,) = lone.decide(binding("first", replicas=4))
    assert grown.binding.targets == {"a": 4}
    assert lone.member("a").holds["shop/first"].pods == 4


def test_a_cache_that_missed_a_scale_down_does_not_count_on_the_old_hold(lone):
    lone.decide(binding("first", replicas=4))
    with orders_of(lone).standing("cache-update", "miss-holds"):
        lone.decide(binding("first", replicas=1))
    lone.decide(binding("first", replicas=4))
    assert lone.member("a").holds["shop/first"].pods == 4


def test_a_cache_that_keeps_lying_ends_in_an_error_that_names_the_node(lone):
    standing = orders_of(lone).standing
    with standing("cache-update", "miss-holds"), standing("cache-load", "miss-holds"):
        lone.decide(binding("first", replicas=4))
        (second,) = lone.decide(binding("second"))
    assert reason(second) == "SchedulerError"
    assert "n0 of a" in second.binding.scheduled.message
    becomes(lone, "shop/second", "Unschedulable")


def test_a_large_binding_gets_its_turn_in_a_busy_and_nearly_full_fleet(new_stack):
    stack = new_stack(wave_size=5)
    faulty_workers(stack, count=2)
    add_member(stack, cpu=2, nodes=260)

    def churn(stop):
        """Never holds more than the 20 CPUs that the large binding leaves."""
        while not stop.is_set():
            stack.decide(*bindings(20, "small"))
            time.sleep(0.05)
            stack.client.wait_all([stack.client.delete(f"shop/small{n}") for n in range(20)], 90)

    def is_placed_after_losing_a_race():
        before = orders_of(stack).done("sleep 0.7")
        (large,) = stack.decide(binding("large", replicas=500))
        assert large.binding.targets == {"a": 500}
        stack.client.wait(stack.client.delete("shop/large"), 90)
        return orders_of(stack).done("sleep 0.7") > before + 1

    # The pause lets the small ones take some of the nodes that it has chosen, nearly every time.
    with background(churn), orders_of(stack).standing("decided-large", "sleep 0.7"):
        eventually(is_placed_after_losing_a_race, timeout=120)


def test_urgent_arrivals_do_not_hold_back_an_abandoned_wave_behind_its_equals(new_stack):
    stack = new_stack()

    def next_wave(*arrivals):
        stack.client.publish_all(arrivals)
        take_in(stack.store, 1)
        run_timers(stack.store, "worker", processes=1)
        (opened,) = advance(stack.store).opened
        return StoredWave(stack.store, opened)

    next_wave(binding("abandoned")).abandon()
    assert next_wave(urgent("urgent", 10), binding("equal")).lease().bindings == ["shop/abandoned"]
