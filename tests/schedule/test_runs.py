"""A job's room is its own until it ends, and its use follows its pods."""

from tests.support.jobs import GPU, Fleet, gpu_nodes, job, pod_of

RANKS = [pod_of("gang", n, f"n{n}") for n in range(4)]


def running_gang(**fields):
    fleet = Fleet(a=gpu_nodes(*"rrrr"))
    fleet.submit(job("gang", pods=4, **fields), job("next"))
    fleet.report(*RANKS)
    assert not fleet.held("gang")
    return fleet


def test_a_rank_that_crashes_keeps_its_node_through_the_backoff():
    fleet = running_gang()
    fleet.report(pod_of("gang", 2, "n2", phase="Failed"))
    fleet.wait(3600)
    assert (fleet.held("gang"), fleet.reasons("next")) == ({"n2": 1}, ["Unschedulable"])
    fleet.report(pod_of("gang", "2b", "n2"))
    assert (fleet.held("gang"), fleet.reasons("next")) == ({}, ["Unschedulable"])


def test_a_rank_whose_node_is_gone_gets_the_next_one_that_comes():
    fleet = running_gang()
    fleet.report(gone=[RANKS[3], gpu_nodes(*"rrrr")[3]])
    fleet.report(gpu_nodes(*"rrrrr")[4])
    assert (fleet.held("gang"), fleet.reasons("next")) == ({"n4": 1}, ["Unschedulable"])


def test_a_job_that_has_had_no_pod_for_ten_minutes_gives_up_its_room():
    fleet = running_gang()
    fleet.report(gone=RANKS)
    fleet.wait(599)
    assert fleet.reasons("next") == ["Unschedulable"]
    fleet.wait(2)
    assert fleet.reasons("next") == ["Success"]


def test_a_pod_that_succeeds_gives_back_its_node_and_its_budget_for_good():
    fleet = running_gang()
    fleet.report(done := pod_of("gang", 1, "n1", phase="Succeeded"))
    assert (fleet.held("next"), fleet.use()) == ({"n1": 1}, 24 + 8)
    fleet.report(gone=[done])
    assert (fleet.held("gang"), fleet.use()) == ({}, 24 + 8)


def test_the_node_stays_the_jobs_while_it_has_more_completions_to_run():
    fleet = running_gang(completions=5)
    fleet.report(pod_of("gang", 1, "n1", phase="Succeeded"))
    assert (fleet.held("gang"), fleet.use()) == ({"n1": 1}, 32)


def test_pods_that_outlive_their_job_are_charged_until_they_go():
    fleet = Fleet(a=gpu_nodes(*"rrrr"))
    fleet.set_budget(**{GPU: 16})
    fleet.submit(job("gang", pods=2), job("next"))
    fleet.report(*RANKS[:2])
    fleet.finish("gang")
    assert (fleet.use(), fleet.reasons("next")) == (16, ["QuotaExceeded"])
    fleet.report(gone=RANKS[:1])
    assert (fleet.use(), fleet.reasons("next")) == (16, ["Success"])
    fleet.report(gone=RANKS[1:2])
    assert fleet.use() == 8


def test_submitting_a_running_job_again_as_a_smaller_one_does_not_cut_its_charge():
    fleet = Fleet(a=gpu_nodes("r"))
    fleet.submit(job("gang"))
    fleet.report(RANKS[0])
    fleet.submit(job("gang", gpus=1))
    assert fleet.use() == 8
    fleet.report(pod_of("gang", "small", "n0", gpus=1), gone=RANKS[:1])
    assert fleet.use() == 1


def test_a_suspended_job_gives_up_its_room_and_must_find_it_again():
    fleet = Fleet(a=gpu_nodes("r", "r"))
    fleet.set_budget(**{GPU: 8})
    fleet.submit(job("gang"), job("next"), job("gang", suspend=True))
    assert (fleet.reasons("next"), fleet.held("gang"), fleet.use()) == (["Success"], {}, 8)
    assert "suspended" in fleet.explain("gang").message
    fleet.submit(job("gang"), job("gang"))
    assert (fleet.reasons("gang"), fleet.use()) == (["QuotaExceeded"], 8)
    fleet.finish("next")
    assert (fleet.reasons("gang"), fleet.use()) == (["Success"], 8)
    assert fleet.held("gang")


def test_a_job_that_kueue_keeps_suspended_counts_as_running():
    fleet, waiting = Fleet(a=gpu_nodes("r")), job("gang", suspend=True)
    waiting["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "main"}
    fleet.submit(waiting)
    assert fleet.use() == 8
