"""What workers of the first release leave undone. `tests.faults.upgrade` runs real ones."""

from moorage.store.bindings.budgets import namespace_use
from moorage.store.workers import run_timers
from tests.support.fleets import add_member
from tests.support.manifests import binding, cluster
from tests.support.queues import Queue
from tests.support.servers import eventually


def delete_as_it_did(stack, key):
    """It knew none of the keys that were added since."""
    redis, named = stack.store.redis, stack.store.key
    redis.zrem(named("waiting"), redis.hget(named("binding", key), "rank"))
    redis.delete(named("binding", key))
    redis.srem(named("bindings"), key)
    redis.zrem(named("claim-ends"), key)


def last_heard(stack, seconds_ago):
    redis = stack.store.redis
    redis.hset(stack.store.key("state"), "expired_at", redis.time()[0] - seconds_ago)


def test_what_an_old_worker_deleted_leaves_every_index_and_what_it_placed_is_counted(stack):
    add_member(stack, cpu=100)
    evicted = [{"fromCluster": "a", "reason": "TaintUntolerated", "producer": "TaintManager"}]
    stack.decide(
        cluster("a"),
        binding("kept", replicas=2),
        binding("uncounted", "other", replicas=3),
        binding("low", replicas=5, annotations={"moorage/preemptible": "true"}),
        binding("leaving", gracefulEvictionTasks=evicted),
        binding("done"),
    )
    stack.decide(binding("large", replicas=98, annotations={"moorage/keep-room": "true"}))
    stack.client.wait(stack.client.finish("shop/done"), 90)
    indexes = {"preemptible", "evicted:a", "finished", "keepers"}
    assert indexes <= stack.keys()
    for name in ("low", "leaving", "done", "large"):
        delete_as_it_did(stack, f"shop/{name}")
    stack.store.redis.hdel(stack.store.key("uses"), "other/uncounted")
    stack.store.redis.hdel(stack.store.key("use"), "other")

    last_heard(stack, 60)
    right = {"shop": {"cpu": 2000, "pods": 2}, "other": {"cpu": 3000, "pods": 3}}
    eventually(lambda: namespace_use(stack.store) == right)
    eventually(lambda: stack.keys().isdisjoint({*indexes, "upgrade"}))


def test_mending_waits_for_old_workers_and_their_waves_and_goes_in_bounded_steps(new_stack):
    queue, size = Queue(new_stack()), 900
    queue.publish(*(binding(f"b{i}") for i in range(size)))
    queue.drain()

    def woken():
        run_timers(queue.store, "test", 1)
        return queue.redis.zcard(queue.key("woken"))

    last_heard(queue.stack, -60)
    assert woken() == 0
    last_heard(queue.stack, 60)
    queue.redis.zadd(queue.key("waves"), {"1000": 2**40})
    assert woken() == 0
    queue.redis.zrem(queue.key("waves"), "1000")
    assert 0 < woken() < size / 2
    served = queue.drain()
    while queue.redis.exists(queue.key("upgrade")):
        woken()
        served += queue.drain()
    assert len(set(served)) == size


def test_a_finished_binding_that_an_old_worker_deleted_does_not_stop_the_timers(new_stack):
    queue = Queue(new_stack())
    queue.redis.zadd(queue.key("finished"), {"shop/web": 0})
    run_timers(queue.store, "test", 1)
    assert not queue.redis.exists(queue.key("finished"))
