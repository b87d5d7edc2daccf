"""Pods that must or should share a topology domain."""

import pytest

from tests.support.jobs import RACK, Fleet, gpu_nodes, job, pod_of

REQUIRED = {"kueue.x-k8s.io/podset-required-topology": RACK}
PREFERRED = {"kueue.x-k8s.io/podset-preferred-topology": RACK}
PREEMPTIBLE = {"moorage/preemptible": "true"}


@pytest.mark.parametrize("asked", [REQUIRED, PREFERRED])
def test_it_gets_the_tightest_rack_that_fits(asked):
    fleet = Fleet(a=gpu_nodes(*"xyyzzz"), b=gpu_nodes(*"xy"))
    fleet.submit(job("gang", pods=2, on_pods=asked))
    assert fleet["gang"].domains == {"a": {RACK: "y"}}
    assert fleet.held("gang") == {"n1": 1, "n2": 1}
    assert f"Its pods were given {RACK}=y in a." in fleet.explain("gang").notes


def test_only_a_preference_gives_way_where_no_rack_fits():
    fleet = Fleet(a=gpu_nodes(*"xy"))
    fleet.submit(job("must", pods=2, on_pods=REQUIRED), job("may", pods=2, on_pods=PREFERRED))
    assert (fleet.reasons("must", "may"), fleet["may"].domains) == (
        ["Unschedulable", "Success"],
        {},
    )


def test_a_job_with_affinity_to_itself_takes_the_empty_rack():
    fleet = Fleet(a=[*gpu_nodes(*"xxyy"), pod_of("other", 0, "n0")])
    term = {"topologyKey": RACK, "labelSelector": {"matchLabels": {"job-name": "gang"}}}
    together = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    fleet.submit(job("gang", pods=2, affinity=together))
    assert fleet["gang"].domains == {"a": {RACK: "y"}}


def test_room_is_kept_within_one_rack():
    fleet = Fleet(a=[*gpu_nodes(*"xyyz"), pod_of("other", 0, "n1", gpus=1)])
    fleet.submit(job("gang", pods=2, on_pods=REQUIRED), job("one"), job("two"), job("three", 1))
    assert fleet.held("one") | fleet.held("two") == {"n0": 1, "n3": 1}
    assert fleet.reasons("three") == ["Unschedulable"]


def test_victims_are_taken_within_one_rack():
    fleet = Fleet(a=gpu_nodes(*"xyyz"))
    fleet.submit(*(job(f"low{n}", marks=PREEMPTIBLE) for n in range(4)))
    fleet.submit(job("gang", pods=2, on_pods=REQUIRED), priority=9)
    waiting = {n for n in range(4) if not fleet[f"low{n}"].targets}
    assert (fleet.held("gang"), len(waiting)) == ({"n1": 1, "n2": 1}, 2)


def test_a_lost_pod_is_held_in_its_own_rack():
    nodes = gpu_nodes(*"xxyyy")
    fleet, ranks = Fleet(a=nodes), [pod_of("gang", n, f"n{n}") for n in range(2)]
    fleet.submit(job("gang", pods=2, on_pods=REQUIRED))
    fleet.report(*ranks)
    fleet.report(gone=[ranks[1], nodes[1]])
    fleet.report(gpu_nodes(*"xxyyyx")[5])
    assert fleet.held("gang") == {"n5": 1}


def test_the_annotated_components_of_a_set_share_a_rack_and_the_others_are_free():
    def part(name, pods, on_pods):
        return {"name": name, "template": {"spec": job(name, pods=pods, on_pods=on_pods)["spec"]}}

    parts = [part("leader", 1, REQUIRED), part("workers", 2, REQUIRED), part("data", 1, None)]
    whole = job("gang") | {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"}
    fleet = Fleet(a=gpu_nodes(*"xyyy"), b=gpu_nodes(*"xxyy"))
    fleet.submit(whole | {"spec": {"replicatedJobs": parts}})
    assert fleet.schedule.records["ml/gang-jobset"].domains == {"a": {RACK: "y"}}
