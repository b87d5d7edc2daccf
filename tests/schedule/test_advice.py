"""`explain` advises only what would help."""

from tests.support.jobs import Fleet, gpu_nodes, job, pod_of


def test_more_room_is_no_remedy_for_a_mistyped_class():
    fleet = Fleet(a=[*gpu_nodes("r"), {"kind": "PriorityClass", "metadata": {"name": "high"}}])
    fleet.submit(job("typo", priorityClassName="hihg"))
    assert fleet.explain("typo").remedies == [
        "Mend what keeps its pods out of a: the member has no PriorityClass named hihg."
    ]


def test_a_gang_is_not_told_to_spread_over_clusters():
    fleet = Fleet(a=gpu_nodes("r"), b=gpu_nodes("r"))
    fleet.submit(job("gang", pods=2))
    said = " ".join(fleet.explain("gang").remedies)
    assert ("Make room" in said, "spreadConstraints" in said) == (True, False)


def test_a_cordoned_node_is_not_for_ever():
    nodes = gpu_nodes("r", "r")
    fleet = Fleet(a=[nodes[0], nodes[1] | {"spec": {"unschedulable": True}}])
    fleet.submit(job("gang", pods=2), job("huge", pods=3))
    assert "cordoned or not ready" in fleet.explain("gang").notes[0]
    assert fleet.explain("gang").remedies[0].startswith("Uncordon its nodes")
    assert "never fit" in fleet.explain("huge").notes[0]


def test_a_job_that_a_daemon_set_leaves_no_room_for_keeps_none_and_is_told():
    fleet = Fleet(a=[*gpu_nodes("r"), pod_of("logs", 0, "n0", gpus=0, kind="DaemonSet")])
    fleet.submit(job("whole", cpu=64), job("small", 1))
    assert fleet.reasons("whole", "small") == ["Unschedulable", "Success"]
    assert fleet.explain("whole").remedies[-1].endswith("cpu 64 beside its DaemonSets.")
