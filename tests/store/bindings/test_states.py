import json
import math

import pytest

from moorage.store.workers import run_timers
from tests.support.fleets import urgent
from tests.support.manifests import binding, cluster
from tests.support.queues import Queue


@pytest.fixture
def queue(new_stack):
    return Queue(new_stack())


def versioned(generation, uid="u", **spec):
    manifest = binding(**spec)
    manifest["metadata"] |= {"uid": uid, "generation": generation}
    return manifest


def lease(queue, manifest):
    queue.publish(manifest)
    return next(iter(queue.advance()))


def commits(queue, wave):
    return queue.commit(wave, {"shop/web": None}) == ["shop/web"]


def test_a_new_status_waits_for_the_wave_and_is_then_stored(queue):
    wave = lease(queue, binding())
    queue.publish(binding() | {"status": {"aggregatedStatus": [{"clusterName": "a"}]}})
    assert not queue.stack.client.get("shop/web").status.aggregated_status
    assert commits(queue, wave)
    assert queue.drain() == ["shop/web"]
    assert queue.stack.client.get("shop/web").status.aggregated_status


def test_a_changed_binding_voids_two_waves_in_a_row_and_no_more(queue):
    wave, committed = lease(queue, binding()), []
    for replicas in range(2, 8):
        queue.publish(binding(replicas=replicas))
        committed.append(commits(queue, wave))
        (wave,) = queue.advance()
    assert committed == [False, False, True] * 2


def test_parked_events_add_up_as_stored_ones_do(queue):
    wave = lease(queue, versioned(1))
    queue.publish(versioned(3) | {"status": {"schedulerObservingAffinityName": "eu"}})
    queue.publish(binding(labels={"team": "x"}))
    (last,) = queue.publish(versioned(2, replicas=9))
    assert commits(queue, wave)
    queue.drain()
    record = queue.stack.record("shop/web")
    stored = record.binding
    assert (stored.metadata.generation, stored.spec.replicas) == (3, 1)
    assert stored.metadata.labels == {"team": "x"}
    assert stored.status.scheduler_observing_affinity_name == "eu"
    assert record.answered == last.event_id


def test_a_delete_or_another_uid_takes_effect_at_once_and_drops_what_is_parked(queue):
    wave = lease(queue, versioned(5))
    queue.publish(versioned(6), versioned(1, uid="other", replicas=2))
    assert not commits(queue, wave)
    (wave,) = queue.advance()
    queue.publish(versioned(1, uid="other", replicas=2))
    queue.stack.client.delete("shop/web")
    queue.take_in()
    assert not commits(queue, wave)
    assert queue.drain() == []
    assert not queue.stack.keys() & {"parked", "binding:shop/web"}


def test_a_recalled_wave_goes_back_to_the_queue_which_a_pause_holds(queue):
    wave = lease(queue, binding())
    queue.redis.hset(queue.key("state"), "paused", 1)
    queue.lua("recall(args.wave)", wave=wave)
    assert queue.drain() == []
    queue.redis.hdel(queue.key("state"), "paused")
    assert queue.drain() == ["shop/web"]


def test_the_head_of_a_long_queue_gets_freed_room_while_its_tail_is_retried(new_stack):
    queue = Queue(new_stack(wave_size=16))
    queue.publish(*(binding(f"b{i}") for i in range(80)))
    queue.drain("a")
    served = []
    for _ in range(14):
        queue.room_grew("a")
        ((wave, keys),) = queue.advance().items()
        assert keys[0] == "shop/b0"
        served += queue.commit(wave, dict.fromkeys(keys, "a"))
    assert len(set(served)) == 80


@pytest.mark.parametrize("cause", ["followers", "waiting", "targets"])
def test_a_large_wake_up_goes_in_bounded_steps_and_misses_no_one(queue, cause):
    size = 3500
    queue.publish(cluster("a"), *(urgent(f"b{i}", i % 3) for i in range(size)))
    standing = {"followers": {"follows": True}, "targets": {"targets": ["a"]}}
    queue.drain("a" if cause == "waiting" else None, **standing.get(cause, {}))

    def queued():
        return sum(queue.redis.zcard(queue.key(name)) for name in ("pending", "woken"))

    queue.redis.hset(queue.key("state"), "paused", 1)
    queue.stack.client.delete_cluster("a")
    queue.take_in()
    assert queued() == 0
    queue.advance()
    assert 0 < queued() < 1200
    queue.redis.hdel(queue.key("state"), "paused")
    served = queue.drain()
    assert len(served) == len(set(served)) == size
    if cause == "targets":
        priorities = [int(key.removeprefix("shop/b")) % 3 for key in served]
        assert priorities == sorted(priorities, reverse=True)


def passengers(queue, wave):
    return json.loads(queue.redis.hget(queue.key("wave", wave), "passengers"))


def test_keep_room_rides_with_equals_and_for_ever_and_other_waiters_do_not(queue):
    for name, keeps in (("patient", "always"), ("usual", "a while")):
        queue.publish(binding(name))
        queue.drain("a", keeps=keeps)
    wave = lease(queue, binding())
    assert passengers(queue, wave) == ["shop/patient"]
    commits(queue, wave)
    assert passengers(queue, lease(queue, urgent("web", -1))) == ["shop/patient", "shop/usual"]
    assert queue.redis.zscore(queue.key("claim-ends"), "shop/patient") == math.inf


def test_a_delayed_move_is_looked_at_when_its_time_comes(queue):
    for name, seconds in (("soon", 0), ("late", 3600)):
        queue.publish(binding(name))
        queue.drain(at=queue.redis.time()[0] + seconds)
    run_timers(queue.store, "test", 1)
    assert queue.drain() == ["shop/soon"]


def test_under_fair_share_every_wave_has_the_head_of_each_namespace(new_stack):
    queue = Queue(new_stack(wave_size=8, fair_share=True))
    run_timers(queue.store, "test", 4)
    queue.publish(*(binding(f"b{i}", "flood") for i in range(100)))
    queue.drain("a")
    queue.publish(*(binding(f"b{i}", "late") for i in range(3)))
    queue.drain("a")
    queue.room_grew("a")
    served = set()
    for _ in range(60):
        for wave, keys in queue.advance().items():
            assert not queue.advance(), "waves must not hand out room side by side"
            assert {"flood/b0", "flood/b1", "late/b0", "late/b1"} <= set(keys)
            last = {key for key in keys if queue.stack.record(key).more_behind}
            assert last == {"flood/b1", "late/b1"}
            served.update(queue.commit(wave, dict.fromkeys(keys, "a")))
    assert len(served) == 103


def test_an_event_from_before_a_preemption_does_not_give_the_targets_back(queue):
    placed = [{"name": "a", "replicas": 1}]
    queue.publish(versioned(4, clusters=[]))
    queue.redis.hset(queue.key("binding", "shop/web"), "preempted_at", 4)
    for generation, targets in ((4, {}), (5, {"a": 1})):
        queue.publish(versioned(generation, clusters=placed))
        assert queue.stack.client.get("shop/web").targets == targets


def test_large_bindings_are_published_and_read_whole_in_several_steps(queue):
    names = [f"b{i:02}" for i in range(30)]
    receipts = queue.publish(*(binding(name, annotations={"a": "x" * 2**19}) for name in names))
    assert [receipt.key for receipt in receipts] == [f"shop/{name}" for name in names]
    assert [each.metadata.name for each in queue.stack.client.bindings()] == names
