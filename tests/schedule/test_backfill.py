"""Kept room is lent to jobs that will have ended before its keeper can start."""

import pytest

from tests.support.jobs import GPU, Fleet, gpu_nodes, job, pod_of

NEVER = {"moorage/preemption-policy": "Never"}


def with_a_keeper(limit=1000, **keeper):
    """Half of the only node is free, and a job waits for all of it."""
    fleet = Fleet(a=gpu_nodes("r"))
    fleet.submit(job("old", 4, limit=limit), job("large", **keeper))
    return fleet


@pytest.mark.parametrize(("limit", "reason"), [(999, "Success"), (1001, "Unschedulable")])
def test_a_job_passes_only_if_it_ends_before_the_expected_start(limit, reason):
    fleet = with_a_keeper()
    fleet.submit(job("endless", 2), job("short", 2, limit=limit))
    assert fleet.reasons("endless", "short") == ["Unschedulable", reason]
    assert fleet.starts_after("large") == 1000
    assert round(fleet.explain("large").expected_start - fleet.start) == 1000


def test_without_time_limits_there_is_no_expected_start_and_no_backfill():
    fleet = with_a_keeper(limit=None)
    fleet.submit(job("short", 2, limit=1))
    assert (fleet.reasons("short"), fleet.starts_after("large")) == (["Unschedulable"], None)


def test_a_limit_may_be_a_label_and_includes_the_grace_period():
    fleet = with_a_keeper()
    for name, seconds in ("slow", "980"), ("quick", "960"), ("odd", "1h"):
        manifest = job(name, 1)
        manifest["metadata"]["labels"] = {"kueue.x-k8s.io/max-exec-time-seconds": seconds}
        del manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
        fleet.submit(manifest)
    assert fleet.reasons("slow", "quick", "odd") == ["Unschedulable", "Success", "SchedulerError"]


def test_a_limit_counts_from_the_first_pod():
    fleet = with_a_keeper()
    fleet.wait(100)
    fleet.report(pod_of("old", 0, "n0", gpus=4))
    assert fleet.starts_after("large") == 1100


def test_it_keeps_the_node_that_is_free_soonest_and_not_the_nearest():
    fleet = Fleet(a=gpu_nodes("r", "r"))
    fleet.submit(job("soon", 7, limit=100), job("late", 2, limit=5000), job("large"))
    fleet.submit(job("endless", 6), job("more", 1))
    assert fleet.reasons("endless", "more") == ["Success", "Unschedulable"]
    assert fleet.starts_after("large") == 100


def test_each_in_line_starts_when_those_ahead_have_left_it_room():
    fleet = Fleet(a=gpu_nodes("r", "r"))
    fleet.submit(job("one", limit=100), job("two", limit=300))
    fleet.submit(job("gang", pods=2, limit=50), job("after", 4, limit=10))
    assert [fleet.starts_after(name) for name in ("gang", "after")] == [300, 350]


@pytest.mark.parametrize(("marks", "is_preempted"), [(None, True), (NEVER, False)])
def test_a_backfilled_job_that_overruns_gives_way(marks, is_preempted):
    fleet = with_a_keeper(marks=marks)
    fleet.submit(job("short", 2, limit=500))
    fleet.wait(400)
    fleet.finish("old")
    assert fleet.reasons("large", "short") == ["Unschedulable", "Success"]
    fleet.wait(101)
    assert (fleet["short"].preempted_by == "ml/large-job") == is_preempted
    assert (fleet.reasons("large") == ["Success"]) == is_preempted


def test_a_job_that_overruns_in_room_of_its_own_is_left_alone():
    fleet = with_a_keeper()
    fleet.wait(2000)
    assert fleet.reasons("old", "large") == ["Success", "Unschedulable"]
    assert fleet.starts_after("large") is None


def test_kept_budget_is_lent_in_the_same_way():
    fleet = Fleet(a=gpu_nodes(*"rrrr"))
    fleet.set_budget(**{GPU: 8})
    fleet.submit(job("old", 4, limit=1000), job("large"))
    fleet.submit(job("long", 2, limit=1001), job("short", 2, limit=999))
    assert fleet.reasons("long", "short") == ["QuotaExceeded", "Success"]
    assert fleet.starts_after("large") == 1000
