"""The steps of docs/karmada.md, with a team's ordinary work between the switch and the rollback."""

import time

from tests.support.karmada import is_observed, reason_of
from tests.support.manual import blocks, shell
from trials.whole_karmada.trial import DYNAMIC, NAMESPACE

_LINUX = {"nodeSelector": {"kubernetes.io/os": "linux"}}


def walk(trial, public, steps):
    trial.host.roll_out()
    for name, placement in (("web", DYNAMIC), ("api", DYNAMIC), ("agent", {})):
        trial.add_policy(name, placement)
        trial.add_deployment(name, 2, "250m", **_LINUX)
        trial.runs(name, 2 if placement else {"a": 2, "b": 2})
    trial.say("karmada-scheduler has placed three Deployments")

    _without_moves(trial, "shadow", lambda: _shadow(trial))
    start_bridges, stop_karmada_scheduler = trial.commands("Switch")
    _without_moves(trial, "move one policy", lambda: _move_policy(trial, start_bridges))
    trial.scale("web", 3)
    trial.runs("web", 3)
    _without_moves(trial, "switch", lambda: _switch(trial, stop_karmada_scheduler))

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
    _without_moves(trial, "roll back", lambda: _roll_back(trial))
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
    trial.run(*trial.commands("Shadow"))
    trial.wait_for_watchers()
    trial.wait_for_line("moorage-bridge", "compared with Karmada")
    env = trial.stack.env
    gate = blocks("docs/karmada.md", "sh", "Shadow")[1].replace("3600", "3")
    trial.say(shell(gate, trial.stack.folder, env).splitlines()[-1])


def _replace_policy(trial, old, new, **fields):
    trial.add_policy(new, selects="web", **fields)
    trial.karmada.delete("PropagationPolicy", old, NAMESPACE)

    def is_moved():
        found = trial.binding("web")
        name = fields.get("schedulerName", "default-scheduler")
        return found["spec"]["schedulerName"] == name and is_observed(found)

    trial.wait(is_moved, f"the policy {new} has claimed web")


def _move_policy(trial, start_bridges):
    trial.run(start_bridges)
    trial.wait_for_line("moorage-bridge", "not writing")
    _replace_policy(trial, "web", "web-moorage", schedulerName="moorage")


def _switch(trial, stop_karmada_scheduler):
    trial.run(stop_karmada_scheduler)
    trial.wait_for_line("moorage-bridge", "listed Karmada's objects")


def _roll_back(trial):
    _replace_policy(trial, "web-moorage", "web")
    trial.run(*trial.commands("Roll back"))

    def has_no_rights_left(member):
        return not any("moorage" in each["metadata"]["name"] for each in member.list("ClusterRole"))

    trial.wait(lambda: all(map(has_no_rights_left, trial.members.values())), "the rights are gone")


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
