"""A member's reports, and the caches that read them."""

import time

from moorage.store.leadership import Leadership
from moorage.store.members.cache import MemberCache
from moorage.store.members.reports import Reporter
from tests.pipeline.test_holds import pod
from tests.support.fleets import add_member, becomes, facts_of, reason, summarised
from tests.support.manifests import binding, node
from tests.support.servers import eventually


def watch(stack, name="a"):
    leadership = Leadership(stack.store, f"watcher:{name}")
    assert leadership.acquire()
    return Reporter(stack.store, name, leadership)


def test_pods_that_arrive_smaller_than_their_hold_wake_a_waiting_binding(stack):
    add_member(stack, cpu=4)
    stack.decide(binding(replicas=2, cpu=2))
    # The first pod of its kind wakes everyone anyway, since it may be what an affinity waits for.
    add_member(stack, cpu=4, extra=[pod("p0", "web")])
    time.sleep(1)
    assert reason(*stack.decide(binding("next", cpu=2))) == "Unschedulable"
    add_member(stack, cpu=4, extra=[pod(f"p{i}", "web") for i in range(2)])
    becomes(stack, "shop/next", "Success")


def test_a_cache_reloads_when_redis_has_lost_a_write_and_reused_its_offset(stack):
    redis, cache = stack.store.redis, MemberCache(stack.store)
    add_member(stack)
    keys = [stack.store.key(kind, "a") for kind in ("facts", "member", "marks")]
    saved = {key: redis.dump(key) for key in keys}
    add_member(stack, nodes=3)
    assert cache.read("a").member.node_count == 3

    redis.delete(stack.store.key("log", "a"))
    for key, value in saved.items():
        redis.restore(key, 0, value, replace=True)
    add_member(stack, cpu=5)
    add_member(stack, cpu=6)
    assert cache.read("a").member.node_count == 1


def test_a_member_of_many_pages_is_read_whole(stack):
    add_member(stack, nodes=6000)
    assert stack.member("a").node_count == 6000


def test_a_forgotten_member_goes_by_its_summary(stack):
    reporter = watch(stack)
    reporter.replace(facts_of([node("n0", 1)]))
    assert reason(*stack.decide(summarised(cpu=4), binding(replicas=4))) == "Unschedulable"
    reporter.forget()
    becomes(stack, "shop/web", "Success")


def test_a_deleted_members_facts_go_once_its_watcher_has(new_stack):
    stack = new_stack(stale_seconds=1)
    stack.start_workers(concurrency=1)
    watch(stack).replace(facts_of([node("n0", 4)]))
    add_member(stack, "snapshot")
    stack.decide(summarised())
    stack.client.delete_cluster("a")
    stack.client.delete_cluster("snapshot")
    eventually(lambda: stack.keys().isdisjoint({"facts:a", "member:a", "log:a", "marks:a"}))
    assert stack.member("snapshot").node_count == 1


def test_a_stale_member_falls_back_on_its_summary_only_while_its_cluster_is_ready(new_stack):
    def cluster(ready):
        described = summarised(cpu=10)
        described["status"]["conditions"] = [{"type": "Ready", "status": ready}]
        return described

    stack = new_stack(stale_seconds=2, wave_size=2)
    stack.start_workers()
    reporter = watch(stack)
    reporter.replace(facts_of([node("n0", 10)]))
    stack.decide(cluster("True"))
    receipt = stack.client.publish(binding(replicas=4))
    eventually(lambda: reporter.change({}) or reason(stack.client.get(receipt.key)) == "Success")
    eventually(lambda: stack.member("a").stale)
    assert reason(*stack.decide(cluster("False"), binding("b0"))) != "Success"

    stack.decide(cluster("True"))
    becomes(stack, "shop/b0", "Success")
    outcomes = stack.decide(*(binding(f"b{n}") for n in range(1, 20)))
    assert list(map(reason, outcomes)).count("Success") == 5
