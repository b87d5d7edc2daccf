"""A job finishes when its pods in a watched member say so."""

import time

import pytest

from moorage.kube.watching import Event, Signal
from moorage.workers.watcher.endings import Endings
from tests.support.control_plane import ControlPlane, pod
from tests.support.fleets import add_member
from tests.support.live import grant_watcher, start_watcher, stored, watcher_kubeconfig
from tests.support.manifests import deployment
from tests.support.servers import eventually


@pytest.fixture
def plane():
    with ControlPlane() as plane:
        grant_watcher(plane)
        plane.add_node("n")
        yield plane


def job(name, completions):
    manifest = deployment(name, "default", cpu="100m") | {"apiVersion": "batch/v1", "kind": "Job"}
    manifest["spec"]["completions"] = completions
    return manifest


def run_pod(plane, name, of, phase):
    manifest = pod(name, "100m", nodeName="n")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": of, "uid": of, "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    plane.create(manifest)
    plane.patch("Pod", name, {"status": {"phase": phase}}, "default", "status")


def test_a_job_finishes_once_enough_pods_of_this_run_have_succeeded(plane, new_stack):
    stack = new_stack()
    run_pod(plane, "old-0", "rerun", "Succeeded")
    stack.start_workers(concurrency=1)
    watcher = start_watcher(stack, a=watcher_kubeconfig(plane))
    eventually(lambda: stored(stack, "a").facts)
    time.sleep(1)  # Timestamps are in whole seconds.
    completions = {"rerun": 2, "half": 2, "failing": 1, "busy": 1, "done": 2}
    receipts = [stack.client.submit(job(*each)) for each in completions.items()]
    assert all(result.binding.targets for result in stack.client.wait_all(receipts))

    def finished():
        return {b.spec.resource.name for b in stack.client.bindings() if b.is_finished}

    run_pod(plane, "rerun-0", "rerun", "Succeeded")
    run_pod(plane, "half-0", "half", "Succeeded")
    run_pod(plane, "failing-0", "failing", "Failed")
    run_pod(plane, "busy-0", "busy", "Running")
    run_pod(plane, "busy-1", "busy", "Succeeded")
    run_pod(plane, "done-0", "done", "Succeeded")
    run_pod(plane, "done-1", "done", "Succeeded")
    eventually(finished)
    assert finished() == {"done"}

    # An end that came while nobody watched is seen in the next list.
    watcher.terminate()
    watcher.wait()
    run_pod(plane, "half-1", "half", "Succeeded")
    start_watcher(stack, a=watcher_kubeconfig(plane))
    eventually(lambda: finished() == {"done", "half"})


def test_a_pod_that_vanished_while_the_watch_was_down_does_not_keep_its_job_running(new_stack):
    stack = new_stack()
    stack.start_workers(concurrency=1)
    add_member(stack)
    stack.client.wait(stack.client.submit(job("train", 1)))
    owners = [{"kind": "Job", "name": "train", "controller": True}]
    endings = Endings("a")
    for name, phase in ("lost", "Running"), ("done", "Succeeded"):
        metadata = {"name": name, "namespace": "default", "ownerReferences": owners}
        metadata["creationTimestamp"] = "2100-01-01T00:00:00Z"
        endings.take(Event(Signal.CHANGED, {"metadata": metadata, "status": {"phase": phase}}))
    endings.take(Event(Signal.DELETED, {"metadata": {"name": "lost", "namespace": "default"}}))
    endings.publish(stack.store)
    eventually(lambda: stack.client.get("default/train-job").is_finished)
