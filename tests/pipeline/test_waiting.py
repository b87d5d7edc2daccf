"""Bindings that wait, through workers: keeping room, preempting, and failing back."""

import time

from tests.support.fleets import add_member, becomes, reason, results, urgent
from tests.support.manifests import DYNAMIC, binding, cluster
from tests.support.placing import DEAD, term
from tests.support.servers import eventually
from tests.support.waves import ONE_CLUSTER


def test_a_large_job_gets_the_room_that_small_equals_free_one_by_one(stack):
    add_member(stack, "a", cpu=2)
    add_member(stack, "b", cpu=1)
    stack.decide(*(binding(f"small-{n}") for n in range(3)))
    keeps = {"moorage/keep-room": "true", "moorage/strict": "true"}
    (large,) = stack.decide(binding("large", replicas=2, placement=ONE_CLUSTER, annotations=keeps))
    assert reason(large) == "Unschedulable"

    placed = {binding.key: list(binding.targets) for binding in stack.client.bindings()}
    first, second = (key for key, targets in placed.items() if targets == ["a"])
    (elsewhere,) = (key for key, targets in placed.items() if targets == ["b"])
    stack.client.delete(first)
    assert reason(*stack.decide(binding("late"))) == "Unschedulable"
    stack.client.delete(elsewhere)
    assert becomes(stack, "shop/late", "Success").targets == {"b": 1}
    stack.client.delete(second)
    assert becomes(stack, "shop/large", "Success").targets == {"a": 2}


def test_racing_winners_take_each_replica_of_their_victims_once(new_stack):
    stack = new_stack(wave_size=4)
    stack.start_workers(count=2, concurrency=1)
    add_member(stack, cpu=4, nodes=3)
    marked = {"moorage/preemptible": "true"}
    stack.decide(*(binding(f"batch-{n}", replicas=3, annotations=marked) for n in range(4)))
    stack.decide(*(urgent(f"urgent-{n}", 9) for n in range(16)))

    def replicas(prefix):
        own = (b for b in stack.client.bindings() if b.metadata.name.startswith(prefix))
        return sum(sum(binding.targets.values()) for binding in own)

    eventually(lambda: (replicas("urgent"), replicas("batch")) == (12, 0))
    assert stack.member("a").usage()["cpu"][2] == 12_000


def test_failback_starts_over_when_the_earlier_cluster_flaps(stack):
    for name in "ab":
        add_member(stack, name)
    placement = DYNAMIC | {"clusterAffinities": [term("a"), term("b")]}
    web = binding(placement=placement, annotations={"moorage/failback": "2"})
    (first,) = stack.decide(cluster("a", taints=DEAD), web)
    assert first.binding.targets == {"b": 1}

    def timer_runs():
        return bool(stack.record("shop/web").able_since)

    stack.decide(cluster("a"))
    eventually(timer_runs)
    stack.decide(cluster("a", taints=DEAD))
    eventually(lambda: not timer_runs())
    recovered = time.monotonic()
    stack.decide(cluster("a"))
    eventually(lambda: stack.client.get("shop/web").targets == {"a": 1})
    assert time.monotonic() - recovered >= 2
    assert len(results(stack, "shop/web")) == 2
