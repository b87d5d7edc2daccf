import json
import random
import sys

import pytest

from tests.support.cases import CASES
from tests.support.cli import moorage
from tests.support.fleets import add_member, reason, urgent
from tests.support.manifests import DYNAMIC, binding, node, write

# Each estimate waits until the other cluster's has begun, so a serial fan-out gets no answers.
MEETING = """
import os, pathlib, time
from moorage.cli import main
from moorage.estimate.estimator import Estimator

count = Estimator.count_batch

def meet_then_count(self, member, batch):
    folder = pathlib.Path(os.environ["MEETING_PLACE"])
    (folder / member.name).touch()
    while len(list(folder.iterdir())) < 2:
        time.sleep(0.01)
    return count(self, member, batch)

Estimator.count_batch = meet_then_count
main()
"""


def test_estimates_of_different_clusters_overlap_in_time(new_stack, tmp_path):
    (place := tmp_path / "meeting").mkdir()
    stack = new_stack(deadline_seconds=30)
    stack.start_workers(command=(sys.executable, "-c", MEETING), env={"MEETING_PLACE": str(place)})
    add_member(stack, "a")
    add_member(stack, "b")
    (result,) = stack.decide(binding(replicas=8))
    assert result.binding.targets == {"a": 4, "b": 4}


def standing(item):
    (condition,) = item["status"]["conditions"]
    return item["spec"].get("clusters"), condition["reason"], condition["message"]


@pytest.mark.parametrize("seed", range(3))
def test_one_wave_equals_plan(stack, tmp_path, seed):
    draw = random.Random(seed)
    for name in "abc":
        nodes = [node(f"n{i}", draw.randint(2, 16)) for i in range(12)]
        write(tmp_path / "members" / f"{name}.yaml", *nodes)
    aggregated = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}
    placements = [DYNAMIC, DYNAMIC, {"replicaScheduling": aggregated}, {}]
    bindings = [
        urgent(
            f"b{i}",
            draw.randint(0, 2),
            replicas=draw.randint(1, 8),
            cpu=draw.choice(["300m", 1, 3]),
            placement=draw.choice(placements),
        )
        for i in range(60)
    ]
    inputs = ("-f", write(tmp_path / "in.yaml", *bindings), "--members", tmp_path / "members")

    planned = moorage("plan", *inputs, "-o", "json").json["items"]
    applied = moorage("apply", *inputs, "--wait", "-o", "json", env=stack.env).json["items"]

    by_name = [{b["metadata"]["name"]: standing(b) for b in items} for items in (planned, applied)]
    assert by_name[0] == by_name[1]
    assert {outcome for _, outcome, _ in by_name[0].values()} == {"Success", "Unschedulable"}


def test_recorded_members_take_exactly_their_room_through_the_queue(stack, tmp_path):
    capacity = CASES / "capacity"
    counts = json.loads((capacity / "expected.json").read_bytes())
    workloads = json.loads((capacity / "workloads.json").read_bytes())["items"]
    assert moorage("apply", "--members", capacity / "members", env=stack.env).status == 0

    def asking(extra):
        for workload in workloads:
            case = workload["metadata"]["name"]
            placement = DYNAMIC | {"clusterAffinity": {"clusterNames": [case]}}
            count = counts[case]["count"] + extra
            namespace = workload["metadata"]["namespace"]
            unsized = binding(case, namespace, count, placement=placement, replicaRequirements={})
            yield unsized, workload

    for extra, wanted in ((1, "Unschedulable"), (0, "Success")):
        results = stack.decide(*asking(extra))
        assert [result.binding.key for result in results if reason(result) != wanted] == []
