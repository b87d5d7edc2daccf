"""Holds on a summary or on grades shrink as the member's figures take the pods in."""

import time

from tests.support.fleets import add_member, becomes, reason, summarised
from tests.support.manifests import binding
from tests.support.servers import eventually


def showing(replicas, kind="Deployment", health="Healthy", name="web", cpu=1, **status):
    shown = binding(name, replicas=replicas, cpu=cpu)
    shown["spec"]["resource"]["kind"] = kind
    entry = {"clusterName": "a", "health": health, "status": status}
    return shown | {"status": {"aggregatedStatus": [entry]}}


def member(cpu=11, used=0, pending=0, nodes=None):
    """With `nodes` it has grades: that many nodes with one CPU free, and the rest with none."""
    cluster = summarised(cpu=cpu, used=used)
    cluster["status"]["apiEnablements"][0]["resources"] += [{"kind": "Job"}, {"kind": "Custom"}]
    summary = cluster["status"]["resourceSummary"]
    summary["allocating"] = {"cpu": pending, "pods": pending}
    if nodes is not None:
        cluster["spec"]["resourceModels"] = [
            {"grade": grade, "ranges": [{"name": "cpu", "min": grade, "max": grade + 1}]}
            for grade in (0, 1)
        ]
        counts = [{"grade": 0, "count": cpu - nodes}, {"grade": 1, "count": nodes}]
        summary["allocatableModelings"] = counts
    return cluster


def held(stack, key="shop/web"):
    """Once all that was published is stored."""
    stack.decide(binding("probe", replicas=0))
    hold = stack.member("a").holds.get(key)
    return hold.pods if hold else 0


def age(stack, seconds):
    """Make the statuses that have come that much older."""
    times = stack.store.key("shown-times", "a")
    for key in stack.store.redis.zrange(times, 0, -1):
        stack.store.redis.zincrby(times, -seconds, key)
    stack.reload()


def test_room_stays_held_until_the_summary_follows_the_status(stack):
    stack.decide(member())
    for name in ("first", "second"):
        assert reason(*stack.decide(binding(name, replicas=4))) == "Success"
        stack.decide(showing(4, name=name, readyReplicas=4))
    assert reason(*stack.decide(binding("third", replicas=4))) == "Unschedulable"
    stack.client.delete("shop/third")

    stack.decide(member(used=8))
    assert reason(*stack.decide(binding("rest", replicas=4))) == "Unschedulable"
    assert reason(*stack.decide(binding("rest", replicas=3))) == "Success"


def test_a_summary_that_came_first_is_taken_to_stand(stack):
    stack.decide(member(), binding(replicas=4))
    stack.decide(member(used=4), showing(4, readyReplicas=4))
    assert reason(*stack.decide(binding("rest", replicas=7))) == "Unschedulable"
    age(stack, 20)
    becomes(stack, "shop/rest", "Success")


def test_a_summary_from_before_the_decision_never_stands(stack):
    stack.decide(member(), binding(replicas=4))
    stack.decide(showing(4, readyReplicas=4))
    age(stack, 60)
    time.sleep(1.5)
    assert held(stack) == 4


def test_a_summary_that_crosses_the_status_frees_only_what_it_shows(stack):
    stack.decide(member(), binding(replicas=4))
    stack.decide(showing(4, readyReplicas=4), member(used=1))
    assert held(stack) == 3
    age(stack, 2)
    stack.decide(member(used=1))
    assert held(stack) == 3
    stack.decide(member(used=2))
    assert held(stack) == 0


def test_a_job_that_is_healthy_at_once_keeps_its_hold(stack):
    stack.decide(member(), showing(4, "Job", health="Unknown"))
    stack.decide(showing(4, "Job"), member(used=4))
    assert held(stack) == 4
    stack.decide(showing(4, "Job", active=4), member(used=4, pending=4))
    assert held(stack) == 0


def test_grades_take_a_jobs_pods_in_only_once_they_are_bound(stack):
    stack.decide(member(nodes=11), showing(4, "Job", health="Unknown"))
    stack.decide(showing(4, "Job", active=4))
    age(stack, 2)
    stack.decide(member(nodes=10, used=1, pending=3))
    assert held(stack) == 3
    stack.decide(member(nodes=7, used=4))
    assert held(stack) == 0


def test_a_healthy_from_before_a_scale_up_frees_only_its_own_pods(stack):
    stack.decide(member(cpu=10), binding(replicas=2))
    stack.decide(binding(replicas=10))
    stack.decide(showing(10, readyReplicas=2), member(cpu=10, used=2))
    assert held(stack) == 8
    assert reason(*stack.decide(binding("more"))) == "Unschedulable"


def test_a_scale_up_that_stays_healthy_is_not_counted_twice(stack):
    stack.decide(member(), binding(replicas=2))
    stack.decide(showing(2, readyReplicas=2), member(used=2))
    stack.decide(showing(5, readyReplicas=2))
    assert held(stack) == 3
    stack.decide(showing(5, readyReplicas=5), member(used=5))
    assert reason(*stack.decide(binding("rest", replicas=6))) == "Success"


def test_a_status_that_is_only_repeated_says_nothing_of_a_new_decision(stack):
    stack.decide(member(), binding(replicas=6))
    stack.decide(showing(6, readyReplicas=6), member(used=6))
    stack.decide(showing(2, readyReplicas=6), member(used=2))
    stack.decide(showing(6, readyReplicas=6))
    stack.decide(showing(6, readyReplicas=6))
    age(stack, 2)
    stack.decide(member(used=3))
    assert held(stack) == 4


def test_without_counts_only_turning_healthy_after_the_decision_ends_a_hold(stack):
    stack.decide(member(), showing(2, "Custom", health="Unhealthy"))
    stack.decide(showing(5, "Custom", health="Unhealthy"))
    stack.decide(showing(5, "Custom"), member(used=5))
    assert held(stack) == 5
    stack.decide(showing(5, "Custom", health="Unhealthy"))
    stack.decide(showing(5, "Custom"), member(used=10))
    assert held(stack) == 0


def test_a_shrunk_hold_keeps_large_amounts_exact(stack):
    each = 2**48 + 1
    cluster, large = member(), showing(4)
    cluster["status"]["resourceSummary"]["allocatable"]["memory"] = 4 * each
    large["spec"]["replicaRequirements"]["resourceRequest"]["memory"] = each
    stack.decide(cluster, large)
    large["status"]["aggregatedStatus"][0]["status"] = {"readyReplicas": 1}
    cluster["status"]["resourceSummary"]["allocated"] = {"cpu": 1, "memory": each}
    stack.decide(large, cluster)
    assert held(stack) == 3
    assert stack.member("a").holds["shop/web"].debits["summary"]["memory"] == 3 * each


def test_pods_that_a_report_cannot_match_end_their_hold_by_status(stack):
    add_member(stack, cpu=10)
    stack.decide(binding(replicas=4))
    stack.decide(showing(4, readyReplicas=4))
    assert held(stack) == 4
    add_member(stack, cpu=6)
    eventually(lambda: not stack.member("a").holds)
