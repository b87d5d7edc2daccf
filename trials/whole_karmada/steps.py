"""A team's ordinary work, and its bad nights, while the bridge decides."""

import time

from tests.support.karmada import output
from tests.support.overrides import CPU, override, patch
from tests.support.stack import MOORAGE
from trials.whole_karmada.trial import DYNAMIC, NAMESPACE


def scale(trial):
    trial.scale("api", 12)
    trial.runs("api", 12)
    trial.scale("api", 400)
    trial.outcome("api", "Unschedulable")
    trial.scale("api", 4)
    trial.runs("api", 4)


def edit_a_policy(trial):
    for affinity, clusters in (({"clusterNames": ["b"]}, {"b": 4}), (None, 4)):
        change = {"spec": {"placement": {"clusterAffinity": affinity}}}
        trial.karmada.patch("PropagationPolicy", "api", change, NAMESPACE)
        trial.runs("api", clusters)


def apply_an_override(trial):
    """No node has the ten CPUs that the pod would ask for in a, the emptier member."""
    trial.karmada.create(override(patch(CPU, "10"), select={"name": "big"}, to=["a"]))
    trial.add_policy("big")
    trial.add_deployment("big", 4, "500m")
    trial.runs("big", {"b": 4})
    trial.remove("big")


def run_a_job(trial):
    """Two of them do not fit together, though a Job is Healthy from the start."""
    for name in ("first", "second"):
        trial.add_policy(name, kind="Job")
    trial.add_job("first", 20)
    trial.outcome("first", "Success", "Job")
    trial.add_job("second", 20)
    trial.runs("first", 20, "Job")
    time.sleep(15)
    trial.outcome("second", "Unschedulable", "Job", timeout=1)
    end_pods(trial, "first")
    trial.runs("second", 20, "Job")
    end_pods(trial, "second")


def preempt_a_job(trial):
    trial.karmada.create({"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000})
    urgent = {"priorityClassSource": "KubePriorityClass", "priorityClassName": "urgent"}
    trial.add_policy("batch", kind="Job", annotations={"moorage/preemptible": "true"})
    trial.add_policy("urgent", kind="Job", schedulePriority=urgent)
    trial.add_job("batch", 20)
    trial.runs("batch", 20, "Job")
    time.sleep(35)  # until the victim is in the members' figures, and no longer held
    trial.add_job("urgent", 20)
    trial.runs("urgent", 20, "Job")
    trial.outcome("batch", "Unschedulable", "Job")
    trial.wait(lambda: not trial.pods("batch"), "the victim's pods are gone")
    end_pods(trial, "urgent")
    trial.runs("batch", 20, "Job")
    end_pods(trial, "batch")


def end_pods(trial, app):
    for member, pod in trial.pods(app):
        trial.members[member].set_phase(pod, "Succeeded")


def drain_a_member(trial):
    """The new replicas are slow to start, while their Deployment is Healthy from before."""

    def keeps_its_replicas_until(done):
        trial.keeps("api", 8, done, "the drain has ended")

    _spread(trial, "api", 8)
    trial.members["a"].starts_pods.clear()
    drain, slow_until = trial.stack.spawn(*MOORAGE, "drain", "b"), time.monotonic() + 20
    keeps_its_replicas_until(lambda: time.monotonic() > slow_until and len(trial.pods("api")) > 8)
    trial.members["a"].starts_pods.set()
    keeps_its_replicas_until(lambda: drain.poll() is not None and not trial.pods(members=["b"]))
    assert drain.returncode == 0, output(trial.stack, drain)
    trial.runs("api", {"a": 8})
    assert trial.stack.spawn(*MOORAGE, "uncordon", "b").wait(60) == 0
    trial.runs("agent", {"a": 2, "b": 2})


def _spread(trial, name, replicas):
    """Over both members, whatever room each has."""
    for count, clusters in ((replicas // 2, ["b"]), (replicas, ["a", "b"])):
        change = {"spec": {"placement": {"clusterAffinity": {"clusterNames": clusters}}}}
        trial.karmada.patch("PropagationPolicy", name, change, NAMESPACE)
        trial.scale(name, count)
        placed = trial.runs(name, {"b": count} if clusters == ["b"] else count)
    assert placed.keys() == {"a", "b"}, placed


def fail_a_member_over_and_back(trial):
    trial.karmada.start_controller_manager(failover=True)
    _spread(trial, "api", 8)
    terms = [{"affinityName": name, "clusterNames": [name]} for name in "ba"]
    trial.add_policy("homing", DYNAMIC | {"clusterAffinities": terms})
    trial.add_deployment("homing", 2, "250m", annotations={"moorage/failback": "5"})
    trial.runs("homing", {"b": 2})
    lose_member(trial, "b")
    trial.runs("api", {"a": 8}, members=["a"])
    trial.runs("homing", {"a": 2}, members=["a"])
    recover_member(trial, "b")
    trial.runs("homing", {"b": 2})
    trial.runs("api", {"a": 8})
    trial.runs("agent", {"a": 2, "b": 2})


def lose_member(trial, name):
    trial.members[name].stop_api_server()
    trial.wait(lambda: not is_ready(trial, name), f"{name} is not ready")
    taints = trial.karmada.get("Cluster", name)["spec"].get("taints", [])
    taints.append({"key": "lost", "effect": "NoExecute"})
    trial.karmada.patch("Cluster", name, {"spec": {"taints": taints}})


def recover_member(trial, name):
    trial.members[name].start_api_server()
    trial.wait(lambda: is_ready(trial, name), f"{name} is ready")
    # Karmada can lose a workload that returns while it is still deleting the evicted copy.
    trial.wait(lambda: not trial.pods(members=[name]), f"the evicted pods have left {name}")
    time.sleep(10)
    trial.karmada.patch("Cluster", name, {"spec": {"taints": None}})


def is_ready(trial, name):
    conditions = trial.karmada.get("Cluster", name)["status"]["conditions"]
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


STEPS = [
    scale,
    edit_a_policy,
    apply_an_override,
    run_a_job,
    preempt_a_job,
    drain_a_member,
    fail_a_member_over_and_back,
]
