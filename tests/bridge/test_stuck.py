import time

from moorage.api.base import to_timestamp
from tests.support.control_plane import pod
from tests.support.karmada import (
    PAST,
    barrier,
    binding,
    cluster,
    divided,
    placed_by_karmada,
    targets,
)
from tests.support.manifests import node


def pods(owner, running, stuck, since=PAST):
    """A StatefulSet's pods, which Karmada's descheduler would leave alone."""
    made = [pod(f"{owner}-{n}", namespace="shop") for n in range(running + stuck)]
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "controller": True}
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    for number, each in enumerate(made):
        each["metadata"]["ownerReferences"] = [reference]
        if number < running:
            each["spec"]["nodeName"] = "n"
        else:
            conditions = [condition | {"lastTransitionTime": since}]
            each["status"] = {"phase": "Pending", "conditions": conditions}
    return made


def on_a(name, **fields):
    made = binding(name, replicas=5, **fields)
    made["spec"]["resource"]["kind"] = "StatefulSet"
    return placed_by_karmada(made, {"a": 5})


def test_stuck_replicas_move_once_and_only_where_room_divides_them(karmada, stack):
    clusters = [cluster("a"), cluster("b", cpu=100)]
    for each in clusters:
        each["status"]["apiEnablements"][0]["resources"].append({"kind": "StatefulSet"})
    karmada.add(*clusters, on_a("web"), on_a("recent"), on_a("static", placement=divided()))
    recent = pods("recent", 3, 2, since=to_timestamp(time.time() + 3600))
    stack.load_member("a", [node("n", cpu="9"), *pods("web", 3, 2), *pods("static", 3, 2), *recent])

    karmada.start_bridge(stack, "--move-stuck-after=1")

    karmada.settled(clusters={"a": 3, "b": 2})
    time.sleep(2.5)  # two more rounds, in which the member still reports the same pods
    barrier(karmada)
    assert targets(karmada.binding()) == {"a": 3, "b": 2}
    assert targets(karmada.binding("recent")) == targets(karmada.binding("static")) == {"a": 5}
