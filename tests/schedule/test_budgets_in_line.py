"""A budget is room like any other, and admins say who may be preempted."""

import pytest

from moorage.schedule.explain.budgets import budget_notes
from tests.support.jobs import GPU, Fleet, gpu_nodes, job, pod_of

PREEMPTIBLE = {"moorage/preemptible": "true"}


def full_budget(**fields):
    fleet = Fleet(a=gpu_nodes(*"r" * 9))
    fleet.set_budget(**{GPU: 8})
    fleet.submit(*(job(f"low{n}", 2, **fields) for n in range(8)))
    fleet.submit(job("urgent"), priority=1000)
    return fleet


def priority_class(name, annotations=None, **fields):
    return {
        "kind": "PriorityClass",
        "metadata": {"name": name, "annotations": annotations},
        **fields,
    }


def test_freed_budget_is_kept_for_the_job_that_is_ahead():
    fleet = full_budget()
    for n in range(4):
        assert fleet.reasons("urgent", "low4") == ["QuotaExceeded"] * 2
        if n:
            assert "ml/urgent-job is ahead of it" in fleet.explain("low4").notes[0]
        fleet.finish(f"low{n}")
    assert fleet.reasons("urgent", "low4") == ["Success", "QuotaExceeded"]


def test_it_preempts_its_own_namespace_for_budget():
    fleet = full_budget(marks=PREEMPTIBLE)
    assert (fleet.reasons("urgent"), fleet.use()) == (["Success"], 8)


def test_a_job_that_its_budget_could_never_allow_keeps_nothing():
    fleet = Fleet(a=gpu_nodes(*"rrrr"))
    fleet.set_budget(**{GPU: 8})
    fleet.submit(job("huge", pods=2), job("small", 2))
    assert fleet.reasons("huge", "small") == ["QuotaExceeded", "Success"]


def test_a_job_that_waits_for_its_budget_keeps_no_nodes_from_other_teams():
    fleet = Fleet(a=gpu_nodes("r"))
    fleet.set_budget(**{GPU: 8})
    fleet.submit(job("first", 2), job("large"), job("theirs", 6, namespace="lab"))
    assert fleet.reasons("theirs") == ["Success"]


def test_a_long_line_for_gpus_does_not_keep_all_of_the_teams_cpus():
    fleet = Fleet(a=gpu_nodes("r"))
    fleet.set_budget(cpu=10)
    fleet.submit(*(job(f"j{n}") for n in range(20)), job("plain", 0, cpu=8))
    assert fleet.reasons("plain") == ["Success"]


def test_limits_count_where_the_budget_names_them():
    fleet, greedy = Fleet(a=gpu_nodes("r")), job("greedy", 1)
    greedy["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = 9
    fleet.set_budget(**{"limits.cpu": 8})
    fleet.submit(greedy)
    assert fleet.reasons("greedy") == ["QuotaExceeded"]


@pytest.mark.parametrize("by", ["class", "namespace"])
def test_an_admin_can_make_running_jobs_preemptible_whatever_they_say(by):
    fleet = Fleet(a=[*gpu_nodes("r"), priority_class("spot")])
    fleet.submit(job("low", marks={"moorage/preemptible": "false"}, priorityClassName="spot"))
    fleet.submit(job("urgent", namespace="lab"), priority=9)
    assert fleet.reasons("urgent") == ["Unschedulable"]
    if by == "class":
        fleet.report(priority_class("spot", PREEMPTIBLE))
    else:
        fleet.set_budget(annotations=PREEMPTIBLE, cpu=99)
    assert fleet.reasons("urgent", "low") == ["Success", "Unschedulable"]


def test_a_members_class_that_never_preempts_is_obeyed_and_lends_nothing():
    fleet = Fleet(a=[*gpu_nodes("r"), priority_class("patient", preemptionPolicy="Never")])
    fleet.submit(job("low", 4, marks=PREEMPTIBLE))
    fleet.submit(job("urgent", priorityClassName="patient"), priority=9)
    fleet.submit(job("later", 4, marks=PREEMPTIBLE))
    assert fleet.reasons("low", "urgent", "later") == ["Success", *["Unschedulable"] * 2]


@pytest.mark.parametrize("is_terminating", [False, True])
def test_a_second_winner_takes_what_the_first_victim_is_leaving(is_terminating):
    fleet, big = Fleet(a=gpu_nodes("r", "r")), pod_of("big", 0, "n0")
    fleet.submit(job("other", marks=PREEMPTIBLE), job("big", marks=PREEMPTIBLE))
    fleet.report(big, pod_of("other", 0, "n1"))
    fleet.submit(job("u1", 4), priority=9)
    if is_terminating:
        big["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z"
        fleet.report(big)
    fleet.submit(job("u2", 4), priority=9)
    assert fleet.reasons("u1", "u2", "other") == ["Success"] * 3


def test_a_weight_without_fair_share_is_said_to_have_no_effect():
    fleet = Fleet(a=gpu_nodes("r"))
    fleet.set_budget(annotations={"moorage/weight": "2"}, cpu=9, **{"limits.cpu": 9})
    [note] = budget_notes(fleet.stored())
    assert "moorage/weight has no effect" in note
