"""The example dispatcher, between real workers and two real control planes."""

import sys
from pathlib import Path

import pytest

from tests.support import live
from tests.support.cases import ROOT
from tests.support.control_plane import ControlPlane, pod
from tests.support.manifests import write
from tests.support.servers import eventually, program
from tests.support.stack import Stack, kill

GPU = "nvidia.com/gpu"
CONTROLLERS = ["job", "garbagecollector"]


@pytest.fixture(scope="module")
def planes():
    with (
        ControlPlane(scheduler=True, controllers=CONTROLLERS) as east,
        ControlPlane(scheduler=True, controllers=CONTROLLERS) as west,
    ):
        for plane, gpus in (east, "8"), (west, "12"):
            live.grant_watcher(plane)
            plane.add_node("n0", cpu="64", **{GPU: gpus})
        yield {"east": east, "west": west}


@pytest.fixture(scope="module")
def stack(redis_server, tmp_path_factory, planes):
    with Stack(redis_server.url, tmp_path_factory.mktemp("stack"), stranded_seconds=2) as stack:
        live.start_watcher(stack, **{n: live.watcher_kubeconfig(p) for n, p in planes.items()})
        stack.start_workers(concurrency=1)
        for name, plane in planes.items():
            live.catches_up(stack, name, plane)
        yield stack


@pytest.fixture
def dispatch(stack, planes, tmp_path):
    """Starts a dispatcher."""
    members, started = [f"{name}={plane.admin_kubeconfig}" for name, plane in planes.items()], []

    env = {"PATH": str(Path(program("kubectl")).parent), "KUBECACHEDIR": str(tmp_path / "cache")}

    def start():
        example = ROOT / "examples" / "dispatcher.py"
        started.append(stack.spawn(sys.executable, example, tmp_path, *members, env=env))
        return started[-1]

    (tmp_path / "new").mkdir()
    yield start
    for process in started:
        kill(process)


def with_gpus(name, gpus, **spec):
    made = pod(name, **spec)
    made["spec"]["containers"][0]["resources"]["limits"] = {GPU: gpus}
    return made


def job(name, gpus):
    spec = {"template": {"spec": with_gpus(name, gpus, restartPolicy="Never")["spec"]}}
    spec["ttlSecondsAfterFinished"] = 0
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def drop(folder, name, gpus):
    write(folder / f"{name}.yaml", job(name, gpus))
    (folder / f"{name}.yaml").rename(folder / "new" / f"{name}.yaml")


def pods_of(plane, name):
    return [p for p in plane.list("Pod") if p["metadata"].get("labels", {}).get("job-name") == name]


def running_in(planes, name):
    def is_running(pod):
        return pod["spec"].get("nodeName") and pod["status"]["phase"] != "Succeeded"

    return [cluster for cluster, p in planes.items() if any(map(is_running, pods_of(p, name)))]


def succeed(plane, name):
    """In the kubelet's place."""
    for each in pods_of(plane, name):
        ended = {"status": {"phase": "Succeeded"}}
        plane.patch("Pod", each["metadata"]["name"], ended, "default", "status")


def soon(check):
    return eventually(check, interval=0.2)


def test_jobs_queue_run_once_and_end_though_the_dispatcher_is_killed(
    stack, planes, dispatch, tmp_path
):
    for name in ("first", "second", "third"):
        drop(tmp_path, name, 8)
    (tmp_path / "new" / "broken.yaml").write_text("kind: [")
    dispatcher = dispatch()
    soon(lambda: running_in(planes, "first") == ["east"] and running_in(planes, "second"))
    assert not stack.client.get("default/third-job").targets
    affinity = planes["east"].get("Job", "first", "default")["spec"]["template"]["spec"]["affinity"]
    assert "'values': ['n0']" in str(affinity)
    assert (tmp_path / "refused" / "broken.yaml").exists()

    kill(dispatcher)
    succeed(planes["east"], "first")
    dispatch()
    soon(lambda: running_in(planes, "third") == ["east"])
    soon((tmp_path / "ended" / "first.yaml").exists)
    assert stack.client.get("default/first-job").is_finished

    succeed(planes["west"], "second")
    stack.client.delete("default/third-job")
    soon(lambda: "deletionTimestamp" in pods_of(planes["east"], "third")[0]["metadata"])
    planes["east"].delete("Pod", pods_of(planes["east"], "third")[0]["metadata"]["name"], "default")
    soon(lambda: not any((tmp_path / "submitted").iterdir()))
    assert [stack.logs().count(f"starting default/{n}-job") for n in ("first", "second")] == [1, 1]
    assert not planes["east"].find("Job", "third", "default")


def test_a_stranded_job_moves_to_another_cluster_and_its_result_says_so(
    stack, planes, dispatch, tmp_path
):
    for name, plane in planes.items():
        live.catches_up(stack, name, plane)
    placed = stack.client.wait(stack.client.submit(job("whole", 8)))
    assert placed.binding.targets == {"east": 1}
    assert stack.client.held_nodes("default/whole-job") == {"east": {"n0": 1}}
    planes["east"].create(with_gpus("intruder", 1, nodeName="n0"))
    drop(tmp_path, "whole", 8)
    dispatch()

    soon(lambda: running_in(planes, "whole") == ["west"])
    message = stack.client.get("default/whole-job").scheduled.message
    assert "Moved from east, where its pods could not start" in message
    assert not planes["east"].find("Job", "whole", "default")
