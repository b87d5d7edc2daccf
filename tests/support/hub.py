"""A hub and two members, each a real control plane, with a stand-in for the members' kubelets."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from tests.support import jobs, live
from tests.support.cases import ROOT
from tests.support.control_plane import ControlPlane, Refused
from tests.support.karmada import schemaless
from tests.support.servers import eventually
from tests.support.stack import MOORAGE

NAMESPACE = "ml"
JOBSET = schemaless("JobSet", "jobsets.jobset.x-k8s.io", "v1alpha2")
_CONTROLLERS = ["job", "garbagecollector"]


def job(name, gpus=8, pods=1, **fields):
    made = jobs.job(name, gpus, pods, **fields)
    made["spec"]["managedBy"] = "moorage/dispatcher"
    # With none, the API server would remove a pod at once, and no kubelet be waited for.
    made["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 30
    return made


def jobset(name, *gpus):
    parts = [
        {"name": f"part{n}", "template": {"spec": jobs.job(name, each)["spec"]}}
        for n, each in enumerate(gpus)
    ]
    spec = {"managedBy": "moorage/dispatcher", "replicatedJobs": parts}
    return job(name) | {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": spec}


def condition(obj, name="Scheduled"):
    conditions = (obj or {}).get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == name), {})


def soon(check, timeout=40):
    return eventually(check, timeout, interval=0.1)


class Clusters(ExitStack):
    """`nodes` gives each member's number of 8-GPU nodes. The hub runs the Job controller too."""

    def __init__(self, runs_pods=True, gpus=8, **nodes):
        super().__init__()
        self._nodes, self._gpus = nodes, gpus
        options = {"scheduler": True, "controllers": _CONTROLLERS} if runs_pods else {}
        self.hub = ControlPlane(controllers=["job"] * runs_pods)
        self.members = {name: ControlPlane(**options) for name in nodes}

    def __enter__(self):
        planes = [self.hub, *self.members.values()]
        for plane in planes:
            self.callback(plane.close)
        with ThreadPoolExecutor(len(planes)) as pool:
            list(pool.map(ControlPlane.__enter__, planes))
        for plane in planes:
            plane.add_namespace(NAMESPACE)
            plane.create(JOBSET)
        for name in "hub-rbac", "hub-budget-crd":
            self.hub.create_from(ROOT / "deploy" / f"{name}.yaml")
        for name, plane in self.members.items():
            live.grant_watcher(plane)
            plane.create_from(ROOT / "deploy" / "dispatcher-rbac.yaml")
            for number in range(self._nodes[name]):
                labels, size = {jobs.RACK: f"r{(number + 1) // 2}"}, {jobs.GPU: str(self._gpus)}
                plane.add_node(f"n{number}", cpu="9000", pods="9000", labels=labels, **size)
        return self

    def flags(self):
        """With the rights that deploy/ gives, and no others."""
        hub = self.hub.kubeconfig(self.hub.service_account_token("moorage-hub", "moorage-hub"))
        members = (
            f"--member={name}={plane.kubeconfig(_token(plane))}"
            for name, plane in self.members.items()
        )
        return [f"--hub={hub}", *members]

    def watch(self, stack):
        stack.spawn(*MOORAGE, "watch", *self.flags()[1:])
        for name, plane in self.members.items():
            live.catches_up(stack, name, plane)

    def get(self, name, kind="Job"):
        return self.hub.find(kind, name, NAMESPACE)

    def edit(self, name, kind="Job", **change):
        return self.hub.patch(kind, name, change, NAMESPACE)

    def reason(self, name, kind="Job"):
        return condition(self.get(name, kind)).get("reason")

    def copies(self, name, kind="Job"):
        found = {
            member: plane.find(kind, name, NAMESPACE) for member, plane in self.members.items()
        }
        return {member: copy for member, copy in found.items() if copy}

    def pods(self, name=None):
        """By member, those that take room."""
        found = {}
        for member, plane in self.members.items():
            for pod in plane.list("Pod"):
                is_its = name in (None, pod["metadata"].get("labels", {}).get("job-name"))
                is_live = pod["status"]["phase"] not in ("Succeeded", "Failed")
                if is_its and is_live and pod["spec"].get("nodeName"):
                    found.setdefault(member, []).append(pod)
        return found

    def end(self, name, phase="Succeeded"):
        for member, pods in soon(lambda: self.pods(name)).items():
            for pod in pods:
                self.set_phase(member, pod, phase)

    def set_phase(self, member, pod, phase):
        with suppress(Refused):
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            self.members[member].patch(
                "Pod", name, {"status": {"phase": phase}}, namespace, "status"
            )

    def reap(self):
        """Remove the pods that are being deleted, as their kubelets would."""
        for member, pods in self.pods().items():
            for pod in (pod for pod in pods if "deletionTimestamp" in pod["metadata"]):
                self.set_phase(member, pod, "Failed")
                with suppress(Refused):
                    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                    self.members[member].delete("Pod", name, namespace)
        return True

    def run_of(self, name, kind="Job"):
        noted = self.get(name, kind)["metadata"].get("annotations", {})
        return json.loads(noted.get("moorage-dispatcher/run", "{}"))

    def clear(self):
        """It takes a running dispatcher."""
        for kind in "Job", "JobSet":
            for each in self.hub.list(kind):
                name, namespace = (each["metadata"][field] for field in ("name", "namespace"))
                path = self.hub.path(kind, name, namespace)
                with suppress(Refused):
                    self.hub.request("DELETE", path, {"propagationPolicy": "Background"})
        soon(lambda: self.reap() and not (self.hub.list("Job") or self.hub.list("JobSet")))


def _token(member):
    return member.service_account_token("moorage-dispatcher", "moorage-dispatcher")
