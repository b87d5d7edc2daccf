"""An urgent job takes a batch Deployment's room, on a member with a real kube-scheduler."""

from tests.support.control_plane import ControlPlane
from tests.support.fleets import becomes, reason, results
from tests.support.live import (
    catches_up,
    deliver,
    grant_watcher,
    held_pods,
    pending,
    start_watcher,
    watcher_kubeconfig,
)
from tests.support.manifests import binding
from tests.support.servers import eventually


def run(stack, plane, result):
    deliver(plane, result, result.targets["a"])
    eventually(lambda: not pending(plane) and not held_pods(stack, "a"), interval=0.2)


def remove_pods(plane, owner):
    for pod in plane.list("Pod"):
        if pod["metadata"]["name"].startswith(owner):
            plane.delete("Pod", pod["metadata"]["name"], "default")


def test_the_winners_pods_are_bound_and_the_victim_runs_again_when_it_ends(new_stack):
    stack = new_stack()
    stack.start_workers(concurrency=1)
    with ControlPlane(scheduler=True) as plane:
        grant_watcher(plane)
        for name in ("n0", "n1"):
            plane.add_node(name, cpu="4")
        start_watcher(stack, a=watcher_kubeconfig(plane))
        catches_up(stack, "a", plane)
        batch = binding("batch", "default", 4, cpu=2, annotations={"moorage/preemptible": "true"})
        run(stack, plane, stack.decide(batch)[0].binding)

        urgent = binding("urgent", "default", 2, cpu=3, schedulePriority={"priority": 9})
        (won,) = stack.decide(urgent)
        assert won.binding.targets == {"a": 2}
        lost = results(stack, "default/batch")[1].binding
        assert (reason(lost), lost.targets) == ("Unschedulable", {})
        assert "Preempted by default/urgent" in lost.scheduled.message

        # The victim's pods are still there, so the winner's wait, and nobody else gets the room.
        deliver(plane, won.binding, 2)
        assert reason(*stack.decide(binding("late", "default", cpu=2))) == "Unschedulable"
        remove_pods(plane, "batch")
        eventually(lambda: not pending(plane) and not held_pods(stack, "a"), interval=0.2)
        assert stack.client.get("default/batch").targets == {}
        assert stack.client.get("default/late").targets == {}

        stack.client.delete("default/late")
        stack.client.finish("default/urgent")
        remove_pods(plane, "urgent")
        run(stack, plane, becomes(stack, "default/batch", "Success"))
        assert len(plane.list("Pod")) == 4
