"""Real workers decide, a watcher reports, and the members' own kube-scheduler binds."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.control_plane import ControlPlane, pod
from tests.support.fleets import becomes, reason
from tests.support.live import (
    catches_up,
    clear,
    deliver,
    grant_watcher,
    held_pods,
    pending,
    start_watcher,
    stored,
    watcher_kubeconfig,
)
from tests.support.manifests import binding
from tests.support.servers import eventually
from tests.support.stack import Stack, kill

CONTROLLERS = ["deployment", "replicaset", "resourcequota"]


@pytest.fixture(scope="module")
def planes():
    with (
        ControlPlane(scheduler=True, controllers=CONTROLLERS) as east,
        ControlPlane(scheduler=True, controllers=CONTROLLERS) as west,
    ):
        grant_watcher(east)
        grant_watcher(west)
        yield {"east": east, "west": west}


@pytest.fixture(scope="module")
def stack(redis_server, tmp_path_factory):
    with Stack(redis_server.url, tmp_path_factory.mktemp("stack"), stale_seconds=6) as stack:
        stack.start_workers()
        yield stack


@pytest.fixture
def watch(stack, planes):
    """Give members nodes of these many CPUs, and watch them."""
    watchers = []

    def start(**members):
        for name, cpus in members.items():
            clear(planes[name])
            for index, cpu in enumerate(cpus):
                planes[name].add_node(f"n{index}", cpu=str(cpu))
        watchers.append(start_watcher(stack, **{n: watcher_kubeconfig(planes[n]) for n in members}))
        for name in members:
            catches_up(stack, name, planes[name])
        return watchers[-1]

    yield start
    for watcher in watchers:
        kill(watcher)
    stack.reset()


def web(name, replicas):
    return binding(name, "default", replicas)


def deployment(name, replicas):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def all_bound(plane, count):
    eventually(lambda: len(plane.list("Pod")) == count and not pending(plane), interval=0.2)


def test_a_divided_deployment_starts_and_its_room_is_reused_when_it_goes(stack, planes, watch):
    watch(east=[4, 4], west=[2, 2])
    [result] = stack.decide((web("web", 9), deployment("web", 9)))
    targets = result.binding.targets
    assert targets == {"east": 6, "west": 3}
    assert {name: held_pods(stack, name) for name in planes} == targets

    for name, plane in planes.items():
        plane.create(deployment("web", targets[name]))
        all_bound(plane, targets[name])
    eventually(lambda: not any(stack.member(name).holds for name in planes))

    # Its pods are counted once: three CPUs are left, no fewer and no more.
    assert reason(*stack.decide(web("rest", 3))) == "Success"
    assert reason(*stack.decide(web("late", 1))) == "Unschedulable"
    for kind in ("Deployment", "ReplicaSet", "Pod"):
        planes["west"].delete(kind, namespace="default")
    assert becomes(stack, "default/late", "Success").targets == {"west": 1}


def test_a_new_node_and_a_raised_quota_wake_a_waiting_binding(stack, planes, watch):
    east = planes["east"]
    watch(east=[1])
    assert reason(*stack.decide(web("first", 2))) == "Unschedulable"
    east.add_node("large", cpu="10")
    becomes(stack, "default/first", "Success")

    east.create({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": 3}}})
    catches_up(stack, "east", east)
    assert reason(*stack.decide(web("second", 2))) == "Unschedulable"
    east.patch("ResourceQuota", "q", {"spec": {"hard": {"pods": 4}}}, "default")
    becomes(stack, "default/second", "Success")


def test_room_for_100_admits_exactly_100_while_pods_are_binding(stack, planes, watch):
    east = planes["east"]
    watch(east=[3, 5, 7, 9, 10, 10, 12, 14, 14, 16])
    draw = random.Random(1)
    # Single replicas come last, so that they can fill whatever the others leave.
    sizes = [draw.randint(1, 4) for _ in range(45)] + [1] * 15
    assert sum(sizes[:45]) > 100

    def arrive(index, delay):
        [result] = stack.decide(web(f"app{index}", sizes[index]))
        time.sleep(delay)  # so pods arrive in another order than their holds were made
        deliver(east, result.binding, result.binding.targets.get("east", 0))
        return result.binding.targets.get("east", 0)

    with ThreadPoolExecutor(6) as pool:
        delays = [draw.uniform(0, 0.3) for _ in sizes]
        assert sum(pool.map(arrive, range(len(sizes)), delays)) == 100
    all_bound(east, 100)
    eventually(lambda: held_pods(stack, "east") == 0)
    assert sum(b.targets.get("east", 0) for b in stack.client.bindings()) == 100


def test_a_stale_member_gets_nothing_new_until_it_is_heard_again(stack, planes, watch):
    kill(watch(east=[4]))
    eventually(lambda: stored(stack, "east").stale)
    [result] = stack.decide(web("web", 1))
    assert (reason(result), result.binding.targets) == ("SchedulerError", {})
    watch(east=[4])
    assert becomes(stack, "default/web", "Success").targets == {"east": 1}
