"""The steps of docs/karmada.md, with a team's ordinary work between the switch and the rollback."""

import time

from tests.support.karmada import is_observed, output, reason_of
from tests.whole_karmada.trial import DYNAMIC, NAMESPACE

_LINUX = {"nodeSelector": {"kubernetes.io/os": "linux"}}


def walk(trial, public, steps):
    scheduler = trial.start_karmada_scheduler()
    for name, placement in (("web", DYNAMIC), ("api", DYNAMIC), ("agent", {})):
        trial.add_policy(name, placement)
        trial.add_deployment(name, 2, "250m", **_LINUX)
        trial.runs(name, 2 if placement else {"a": 2, "b": 2})
    trial.say("karmada-scheduler has placed three Deployments")

    _without_moves(trial, "shadow", lambda: _shadow(trial))
    up = _without_moves(trial, "move one policy", lambda: _move_policy(trial))
    trial.scale("web", 3)
    trial.runs("web", 3)
    bridge = _without_moves(trial, "switch", lambda: _switch(trial, scheduler))

    for folder in sorted(public.iterdir()) if public else ():
        _public_manifests(trial, folder)
    for step in steps:
        step(trial)
        trial.at_rest()
        trial.say(f"{step.__name__.replace('_', ' ')}: passed")

    # karmada-scheduler would run a finished Job again that has lost its cluster.
    jobs = [job["metadata"]["name"] for job in trial.karmada.list("Job", NAMESPACE)]
    assert not any(map(trial.pods, jobs))
    trial.remove(*jobs, kind="Job")
    _without_moves(trial, "roll back", lambda: _roll_back(trial, bridge, up))
    trial.scale("api", 1)
    trial.runs("api", 1)
    trial.say("karmada-scheduler decides again")


def _without_moves(trial, name, step):
    before = trial.at_rest()
    result = step()
    time.sleep(5)
    assert not (moved := trial.at_rest() ^ before), f"{name}: pods have moved: {sorted(moved)}"
    trial.say(f"{name}: none of {len(before)} pods moved")
    return result


def _shadow(trial):
    watcher = trial.watch_members and trial.moorage("watch", account="moorage-watcher")
    trial.wait_for_watchers()
    flags = ["--enable-scheduler-estimator"] * trial.watch_members
    shadow = trial.moorage("bridge", "--shadow", "--duration=3", *flags, account="moorage-shadow")
    assert shadow.wait(120) == 0, output(trial.stack, shadow)
    if watcher:
        trial.stop(watcher)


def _replace_policy(trial, old, new, **fields):
    trial.add_policy(new, selects="web", **fields)
    trial.karmada.delete("PropagationPolicy", old, NAMESPACE)

    def is_moved():
        found = trial.binding("web")
        name = fields.get("schedulerName", "default-scheduler")
        return found["spec"]["schedulerName"] == name and is_observed(found)

    trial.wait(is_moved, f"the policy {new} has claimed web")


def _move_policy(trial):
    up = trial.up("--scheduler-name=moorage")
    _replace_policy(trial, "web", "web-moorage", schedulerName="moorage")
    return up


def _switch(trial, scheduler):
    bridge = trial.moorage("bridge")
    trial.wait_for_line(bridge, "not writing")
    trial.stop(scheduler)
    trial.wait_for_line(bridge, "listed Karmada's objects")
    return bridge


def _roll_back(trial, bridge, up):
    trial.stop(bridge)
    trial.start_karmada_scheduler()
    _replace_policy(trial, "web-moorage", "web")
    trial.stop(up)


def _public_manifests(trial, folder):
    workloads = trial.add_manifests(folder)

    def runs(workload):
        kind, name = workload["kind"], workload["metadata"]["name"]
        status = trial.karmada.get(kind, name, folder.name).get("status", {})
        ready = status.get("readyReplicas", 0) >= workload["spec"].get("replicas", 1)
        is_placed = reason_of(trial.binding(name, kind, folder.name)) == "Success"
        return is_placed and (ready or status.get("numberReady"))

    trial.wait(lambda: all(map(runs, workloads)), f"the workloads of {folder.name} run", 240)
    trial.at_rest()
    trial.say(f"{folder.name}: {len(workloads)} workloads run")
