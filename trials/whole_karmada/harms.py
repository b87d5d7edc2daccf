"""What karmada-scheduler gets wrong, tried on default settings with a Pull member beside a and b.

No step may remove a ready replica that a workload still needs, or place one where it cannot run.
"""

import time

from tests.support import manifests
from tests.support.karmada import deployment, reason_of, schemaless, targets
from tests.support.stack import MOORAGE, kill
from trials.whole_karmada.planes import Member
from trials.whole_karmada.steps import is_ready
from trials.whole_karmada.trial import DYNAMIC, NAMESPACE

AGGREGATED = {
    "replicaScheduling": {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Aggregated",
    }
}
_GENERAL = {"pool": "general"}
_CUSTOM = {
    "PyTorchJob": ("pytorchjobs.kubeflow.org", "v1"),
    "Rollout": ("rollouts.argoproj.io", "v1alpha1"),
}


def add_a_pull_member(trial):
    """It is the largest, nothing watches it, and it has none of the general pool's nodes."""
    karmada = trial.karmada
    karmada.start_controller_manager(failover=False)
    pull = karmada.exits.enter_context(Member(64, 64))
    karmada.exits.enter_context(pull.running_pods())
    for name, member in trial.members.items():
        karmada.patch("Cluster", name, {"spec": {"zones": [f"zone-{name}"]}})
        for node in member.list("Node"):
            member.patch("Node", node["metadata"]["name"], {"metadata": {"labels": _GENERAL}})
    for plane in (karmada, pull, *trial.members.values()):
        for kind, served in _CUSTOM.items():
            plane.create(schemaless(kind, *served))
    karmada.pull("c", pull)
    trial.runs("agent", {"a": 2, "b": 2, "c": 2})


def _among(*names):
    return {"clusterAffinity": {"clusterNames": list(names), "labelSelector": None}}


def _place(trial, name, placement):
    trial.karmada.patch("PropagationPolicy", name, {"spec": {"placement": placement}}, NAMESPACE)


def _start(trial, name, replicas, first, cpu="250m", strategy=DYNAMIC, policy=None, **pod):
    """Ready in one cluster, under a policy that then admits all."""
    trial.add_policy(name, strategy | _among(first), **policy or {})
    trial.add_deployment(name, replicas, cpu, **pod)
    trial.runs(name, {first: replicas})
    _place(trial, name, {"clusterAffinity": None})
    trial.at_rest()


def _after(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def _is_on(trial, name, clusters, kind="Deployment"):
    return lambda: targets(trial.binding(name, kind)) == clusters


def scale_beside_a_dead_member(trial):
    _start(trial, "db", 5, "b", 1)
    _place(trial, "db", _among("a", "b"))
    trial.scale("db", 6)
    trial.runs("db", {"a": 1, "b": 5})
    trial.at_rest()
    trial.members["b"].stop_api_server()
    trial.wait(lambda: not is_ready(trial, "b"), "b is not ready")
    for replicas, placed in ((2, {"a": 1, "b": 1}), (5, {"a": 4, "b": 1})):
        trial.scale("db", replicas)
        trial.keeps("db", 1, _is_on(trial, "db", placed), f"db is on {placed}", ["a"])
    trial.members["b"].start_api_server()
    trial.wait(lambda: is_ready(trial, "b"), "b is ready")
    trial.runs("db", {"a": 4, "b": 1})
    trial.remove("db")


def edit_a_label_and_make_a_typo(trial):
    def is_kept():
        trial.keeps("shop", 2, lambda: reason_of(trial.binding("shop")) == "NoClusterFit", "no fit")
        trial.keeps("shop", 2, _after(4), "its pods stay")

    def label(value):
        trial.karmada.patch("Cluster", "a", {"metadata": {"labels": {"env": value}}})

    label("prod")
    in_prod = {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}
    trial.add_policy("shop", DYNAMIC | in_prod)
    trial.add_deployment("shop", 2, "250m")
    trial.runs("shop", {"a": 2})
    label("production")
    time.sleep(2)
    trial.scale("shop", 3)
    is_kept()
    label("prod")
    trial.runs("shop", {"a": 3})
    _place(trial, "shop", _among("aa"))
    is_kept()
    trial.remove("shop")


def spread_over_two_zones(trial):
    spread = [{"spreadByField": by, "minGroups": 2, "maxGroups": 2} for by in ("zone", "cluster")]
    trial.add_policy("zoned", AGGREGATED | {"spreadConstraints": spread})
    trial.add_deployment("zoned", 4, "250m")
    trial.runs("zoned", {"a": 3, "b": 1})
    trial.remove("zoned")


def _add(trial, api_version, kind, name, spec, placement):
    selector = {"apiVersion": api_version, "kind": kind, "name": name}
    trial.karmada.create(manifests.policy(name, NAMESPACE, selector, placement))
    metadata = {"name": name, "namespace": NAMESPACE}
    trial.karmada.create(
        {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    )


def place_what_cannot_be_divided(trial):
    for name, cpu in (("huge", 100), ("train", 2)):
        workers = {"Worker": {"replicas": 4, "template": deployment(name, cpu)["spec"]["template"]}}
        _add(
            trial,
            "kubeflow.org/v1",
            "PyTorchJob",
            name,
            {"pytorchReplicaSpecs": workers},
            AGGREGATED,
        )
    assert not targets(trial.outcome("huge", "Unschedulable", "PyTorchJob"))
    assert len(targets(trial.outcome("train", "Success", "PyTorchJob"))) == 1
    template = deployment("nightly", restartPolicy="Never")["spec"]["template"]
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": template}}}
    _add(trial, "batch/v1", "CronJob", "nightly", spec, AGGREGATED)
    assert len(targets(trial.outcome("nightly", "Success", "CronJob"))) == 1
    trial.remove("huge", "train", kind="PyTorchJob")
    trial.remove("nightly", kind="CronJob")


def roll_out_a_larger_request(trial):
    """Only two of the new pods fit in b. The rollout itself may take one replica at a time."""
    _start(trial, "grow", 4, "b", 3, AGGREGATED)
    _place(trial, "grow", _among("a", "b"))
    template = deployment("grow", 6)["spec"]["template"]
    strategy = {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}
    change = {"spec": {"template": template, "strategy": strategy}}
    trial.karmada.patch("Deployment", "grow", change, NAMESPACE)

    def is_rolled_out():
        sizes = [p["spec"]["containers"][0]["resources"]["requests"] for _, p in trial.pods("grow")]
        return sizes == [{"cpu": "6"}] * 4 and trial.running("grow") == {"a": 2, "b": 2}

    trial.keeps("grow", 3, is_rolled_out, "all four run with the new size")
    trial.remove("grow")


def keep_off_the_unwatched_member(trial):
    """A scale-up, the descheduler's edit and a rebalance all have c to be tempted by."""
    _start(trial, "picky", 2, "b", nodeSelector=_GENERAL)
    trial.scale("picky", 6)
    placed = trial.runs("picky", 6)
    assert "c" not in placed
    trial.at_rest()
    fewer = [{"name": name, "replicas": has - (name == "a")} for name, has in placed.items()]
    change = {"spec": {"clusters": fewer}}
    trial.karmada.patch("ResourceBinding", "picky-deployment", change, NAMESPACE)
    trial.runs("picky", {"a": placed["a"] - 1, "b": placed["b"] + 1})
    trial.remove("picky")

    _start(trial, "level", 4, "b", nodeSelector=_GENERAL)
    workload = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": NAMESPACE}
    trial.members["a"].starts_pods.clear()
    trial.karmada.create(
        {
            "apiVersion": "apps.karmada.io/v1alpha1",
            "kind": "WorkloadRebalancer",
            "metadata": {"name": "level"},
            "spec": {"workloads": [workload | {"name": "level"}]},
        }
    )
    trial.keeps("level", 4, lambda: trial.pods("level", ["a"]), "the new pods exist")
    trial.keeps("level", 4, _after(5), "the new pods are slow")
    trial.members["a"].starts_pods.set()
    trial.keeps("level", 4, lambda: len(trial.pods("level")) == 4, "the old pods have gone")
    assert trial.runs("level", 4).keys() == {"a", "b"}
    trial.remove("level")


def _drain_into_the_void(trial):
    """No new pod starts anywhere else."""
    for name in "ac":
        trial.members[name].starts_pods.clear()
    return trial.stack.spawn(*MOORAGE, "drain", "b")


def _start_pods(trial):
    for member in trial.members.values():
        member.starts_pods.set()


def drain_with_dependencies_and_call_it_off(trial):
    b, kinds = trial.members["b"], ("ConfigMap", "Secret")
    for kind in kinds:
        metadata = {"name": "needed", "namespace": NAMESPACE}
        trial.karmada.create({"apiVersion": "v1", "kind": kind, "metadata": metadata})
    volumes = [{"name": "c", "configMap": {"name": "needed"}}]
    volumes += [{"name": "s", "secret": {"secretName": "needed"}}]
    _start(trial, "needy", 2, "b", policy={"propagateDeps": True}, volumes=volumes)
    before = {pod["metadata"]["uid"] for _, pod in trial.pods("needy")}
    drain = _drain_into_the_void(trial)
    trial.keeps("needy", 2, lambda: len(trial.pods("needy")) == 4, "the new pods exist")
    trial.karmada.patch("Deployment", "needy", {"spec": {"minReadySeconds": 1}}, NAMESPACE)
    waited = _after(8)

    def is_updated():
        assert all(b.find(kind, "needed", NAMESPACE) for kind in kinds), "a dependency has gone"
        return waited() and b.get("Deployment", "needy", NAMESPACE)["spec"].get("minReadySeconds")

    trial.keeps("needy", 2, is_updated, "the serving copy is updated")
    assert trial.stack.spawn(*MOORAGE, "uncordon", "b").wait(60) == 0
    trial.keeps("needy", 2, _is_on(trial, "needy", {"b": 2}), "the drain is called off")
    _start_pods(trial)
    drain.wait(60)
    trial.runs("needy", {"b": 2})
    assert {pod["metadata"]["uid"] for _, pod in trial.pods("needy")} == before
    trial.remove("needy")


def drain_a_rollout(trial):
    """Karmada has no interpreter for it. No controller runs either, so its status is set here."""

    def report(member, ready):
        status = {"status": {"replicas": 2, "readyReplicas": ready}}
        trial.wait(
            lambda: trial.members[member].find("Rollout", "canary", NAMESPACE), "it is there"
        )
        trial.members[member].patch("Rollout", "canary", status, NAMESPACE, "status")

    def is_reported():
        reports = trial.binding("canary", "Rollout").get("status", {}).get("aggregatedStatus", ())
        return any(each.get("status", {}).get("readyReplicas") for each in reports)

    spec = deployment("canary", "250m", replicas=2)["spec"]
    _add(trial, "argoproj.io/v1alpha1", "Rollout", "canary", spec, DYNAMIC | _among("b"))
    report("b", 2)
    trial.wait(is_reported, "Karmada has its status")
    _place(trial, "canary", _among("a", "b"))
    drain = trial.stack.spawn(*MOORAGE, "drain", "b")
    report("a", 1)
    time.sleep(8)
    assert trial.members["b"].find("Rollout", "canary", NAMESPACE)
    report("a", 2)
    trial.wait(_is_on(trial, "canary", {"a": 0}, "Rollout"), "it has left b")
    assert drain.wait(120) == 0
    assert trial.stack.spawn(*MOORAGE, "uncordon", "b").wait(60) == 0
    trial.remove("canary", kind="Rollout")
    trial.runs("agent", {"a": 2, "b": 2, "c": 2})


def unjoin_in_mid_drain(trial):
    _start(trial, "last", 2, "b")
    drain = _drain_into_the_void(trial)
    trial.keeps("last", 2, lambda: len(trial.pods("last")) == 4, "the new pods exist")
    trial.karmada.karmadactl("unjoin", "b", trial.members.pop("b"))
    kill(drain)
    _start_pods(trial)
    trial.runs("last", 2)
    trial.remove("last")


HARMS = [
    add_a_pull_member,
    scale_beside_a_dead_member,
    edit_a_label_and_make_a_typo,
    spread_over_two_zones,
    place_what_cannot_be_divided,
    roll_out_a_larger_request,
    keep_off_the_unwatched_member,
    drain_with_dependencies_and_call_it_off,
    drain_a_rollout,
    unjoin_in_mid_drain,
]
