"""A real API server that serves Karmada's kinds, and the objects that its controllers make."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from moorage.store.members.fleet import FleetCache
from tests.support import fleets, manifests
from tests.support.cases import CASES, ROOT
from tests.support.control_plane import FAST_CLIENT, ControlPlane
from tests.support.recorded import as_karmada_answers
from tests.support.servers import eventually
from tests.support.stack import MOORAGE

CLAIMED = {"propagationpolicy.karmada.io/permanent-id": "p"}
APPLIED = "policy.karmada.io/applied-placement"
NAMESPACE = "shop"
PAST = "2020-01-01T00:00:00Z"

_KINDS = {
    "Cluster": ("clusters.cluster.karmada.io", "v1alpha1"),
    "ResourceBinding": ("resourcebindings.work.karmada.io", "v1alpha2"),
    "ClusterResourceBinding": ("clusterresourcebindings.work.karmada.io", "v1alpha2"),
    "PropagationPolicy": ("propagationpolicies.policy.karmada.io", "v1alpha1"),
    "ClusterPropagationPolicy": ("clusterpropagationpolicies.policy.karmada.io", "v1alpha1"),
    "OverridePolicy": ("overridepolicies.policy.karmada.io", "v1alpha1"),
    "ClusterOverridePolicy": ("clusteroverridepolicies.policy.karmada.io", "v1alpha1"),
    "JobSet": ("jobsets.jobset.x-k8s.io", "v1alpha2"),
    "Rollout": ("rollouts.argoproj.io", "v1alpha1"),
    "LeaderWorkerSet": ("leaderworkersets.leaderworkerset.x-k8s.io", "v1"),
    "FederatedResourceQuota": ("federatedresourcequotas.policy.karmada.io", "v1alpha1"),
}


def schemaless(kind, name, version):
    plural, _, group = name.partition(".")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": {
            "group": group,
            "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                served | {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
            ],
        },
    }


class Karmada(ControlPlane):
    """Its kinds have no schemas, but for those whose definitions are in the folder `crds`."""

    def __init__(self, crds=None, **options):
        super().__init__(**options)
        self._crds = crds

    def _start(self):
        super()._start()
        definitions = {kind: schemaless(kind, *served) for kind, served in _KINDS.items()}
        for file in Path(self._crds).glob("*.yaml") if self._crds else ():
            definition = yaml.load(file.read_text(), yaml.CSafeLoader)
            definitions[definition["spec"]["names"]["kind"]] = definition
        for definition in definitions.values():
            self.create(definition)
        for namespace in (NAMESPACE, "karmada-system"):
            self.add_namespace(namespace)
        for role in ("bridge", "bridge-shadow"):
            self.create_from(ROOT / "deploy" / f"{role}-rbac.yaml")
        for kind in _KINDS:
            self.list(kind)

    def account(self, name):
        """A kubeconfig with the rights that `deploy/` gives the account, and no others."""
        return self.kubeconfig(self.service_account_token(name, name))

    def start_bridge(self, stack, *flags, env=None, command=MOORAGE):
        account = self.account("moorage-shadow" if "--shadow" in flags else "moorage-bridge")
        return stack.spawn(*command, "bridge", f"--karmada={account}", *flags, env=env)

    def add(self, *objects):
        """Create objects, each with its status."""
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._add, objects))

    def _add(self, obj):
        self.create(obj, "?fieldValidation=Strict")
        if status := obj.get("status"):
            name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
            self.patch(obj["kind"], name, {"status": status}, namespace, "status")

    def binding(self, name="web"):
        return self.get("ResourceBinding", name, NAMESPACE)

    def edit(self, name="web", **spec):
        return self.patch("ResourceBinding", name, {"spec": spec}, NAMESPACE)

    def report(self, name="web", **status):
        return self.patch("ResourceBinding", name, {"status": status}, NAMESPACE, "status")

    def settled(self, name="web", reason="Success", clusters=None):
        """Wait for this outcome of the binding's present generation, and return the binding."""
        last = [None]

        def is_settled():
            last[0] = found = self.binding(name)
            is_current = reason != "Success" or is_observed(found)
            return reason_of(found) == reason and is_current and clusters in (None, targets(found))

        try:
            eventually(is_settled)
        except AssertionError as error:
            raise AssertionError(f"not {reason} {clusters}: {last[0]}") from error
        return last[0]

    def events(self, name="web"):
        found = self.list("Event")
        return [event for event in found if event["involvedObject"].get("name") == name]

    def clear(self):
        for kind in (*_KINDS, "Deployment", "Event"):
            self.delete(kind, namespace=NAMESPACE)
        self.delete("Event", namespace="default")
        self.delete("Lease", namespace="karmada-system")


def cluster(name="a", cpu=8, labels=None, **spec):
    return fleets.summarised(name, str(cpu), "0", labels=labels, **spec)


def binding(name="web", labels=CLAIMED, cpu=1, **fields):
    """A binding that a policy has claimed, by default of dynamic weight."""
    made = manifests.binding(name, NAMESPACE, cpu=str(cpu), labels=labels, **fields)
    if made["spec"]["placement"] is manifests.DYNAMIC:
        made["spec"]["placement"] = divided(weightPreference={"dynamicWeight": "AvailableReplicas"})
    return made


def placed_by_karmada(made, clusters):
    """The binding as karmada-scheduler leaves it, ready to be added."""
    success = {"type": "Scheduled", "status": "True", "reason": "Success"}
    success |= {"message": "Binding has been scheduled successfully.", "lastTransitionTime": PAST}
    made["metadata"]["annotations"] = {APPLIED: json.dumps(made["spec"]["placement"])}
    made["spec"]["clusters"] = [{"name": name, "replicas": n} for name, n in clusters.items()]
    status = {"conditions": [success], "lastScheduledTime": PAST, "schedulerObservedGeneration": 1}
    return made | {"status": status}


def divided(**fields):
    scheduling = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
    return {"replicaScheduling": scheduling | fields}


def deployment(name="web", cpu=1, **fields):
    made = manifests.deployment(name, NAMESPACE, cpu=cpu, **fields)
    made["spec"]["selector"] = {"matchLabels": {"app": name}}
    made["spec"]["template"]["metadata"] = {"labels": {"app": name}}
    made["spec"]["template"]["spec"]["containers"][0]["image"] = "pause"
    return made


def condition(found):
    conditions = found.get("status", {}).get("conditions", ())
    return next((c for c in conditions if c["type"] == "Scheduled"), {})


def reason_of(found):
    return condition(found).get("reason")


def targets(found):
    return {t["name"]: t.get("replicas", 0) for t in found["spec"].get("clusters", ())}


def is_observed(found):
    observed = found.get("status", {}).get("schedulerObservedGeneration")
    return observed == found["metadata"]["generation"]


def recorded_fleet(folder, prefixes=("",)):
    """A recorded fleet's clusters, its bindings with such names, and Karmada's answers."""
    clusters, bindings, expected = (
        json.loads((CASES / "placement" / folder / f"{name}.json").read_text())
        for name in ("clusters", "bindings", "expected")
    )
    names = {n for n in as_karmada_answers(CASES / "placement" / folder) if n.startswith(prefixes)}
    chosen = [b for b in bindings["items"] if b["metadata"]["name"] in names]
    return clusters["items"], chosen, expected


def output(stack, process):
    """What one process of a stack has printed."""
    return (stack.folder / f"process-{stack.processes.index(process)}.log").read_text()


def join(plane, stack, *clusters):
    """Add clusters, and wait until a running bridge has stored them with their status."""
    plane.add(*clusters)

    def is_stored():
        stored = FleetCache(stack.store).read().clusters
        known = {name for name, c in stored.items() if c.status and c.status.api_enablements}
        return all(each["metadata"]["name"] in known for each in clusters)

    eventually(is_stored)


def barrier(plane, name="barrier", **fields):
    """Once a new binding is written, the bridge has dealt with what came before it."""
    plane.add(binding(name, replicas=0, **fields))
    eventually(lambda: condition(plane.binding(name)))
    plane.delete("ResourceBinding", name, NAMESPACE)


def start_scheduler(plane, stack, program, *flags):
    """Start a karmada-scheduler binary that listens on nothing, with its API limit lifted."""
    quiet = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
    return stack.spawn(
        program, f"--kubeconfig={plane.admin_kubeconfig}", *quiet, *FAST_CLIENT, *flags
    )
