"""Builds drafts in a real control plane, one at a time, and counts the pods that it takes."""

import itertools
import re
from contextlib import contextmanager, suppress

from moorage.api.member import KINDS
from tests.support.claims import NO_FINALIZERS, claims_for, provision
from tests.support.control_plane import ControlPlane, Refused, pod
from tests.support.manifests import node
from tests.support.servers import eventually

MARKER = "marker"
STORAGE = "ephemeral-storage"
GATES = ("DRAConsumableCapacity", "DRADeviceTaints", "DRAPartitionableDevices")
UNSEEN = re.compile(r'claim[\w.]* "[^"]+" not found|could not find')


def soon(check):
    return eventually(check, interval=0.01)


@contextmanager
def open_bench(extended_resources=False):
    gates = [*GATES, *["DRAExtendedResource"] * extended_resources]
    controllers = ["resourcequota", "persistentvolume-binder"]
    flags = [*NO_FINALIZERS, "--runtime-config=resource.k8s.io/v1alpha3=true"]
    with ControlPlane(scheduler=True, controllers=controllers, flags=flags, gates=gates) as plane:
        yield Bench(plane)


class Bench:
    """Every component reads objects from caches of its own, which follow each kind in order.

    So once a component has acted on a marker, it has seen all earlier objects of that kind.
    """

    def __init__(self, plane):
        self._plane = plane
        self._ticks = itertools.count(1)
        self._kinds = list(filter(plane.serves, KINDS))
        plane.add_namespace(MARKER)
        metadata = {"name": MARKER, "namespace": MARKER}
        for kind, spec in (
            ("ResourceQuota", {"hard": {"pods": "9"}}),
            ("LimitRange", {"limits": []}),
        ):
            plane.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
        soon(lambda: self._used(MARKER, MARKER))

    @contextmanager
    def built(self, draft):
        try:
            self._build(draft)
            yield
        finally:
            self._clear(draft)

    def dump(self):
        """What `kubectl get` would print of the member."""
        return [item for kind in self._kinds for item in self._plane.list(kind)]

    def fill(self, draft):
        """Create pods one by one. Returns how many were bound, and what stopped the next."""
        count = 0
        while not (obstacle := self._run(draft.pod(f"pod-{count}"), draft.objects, count > 0)):
            count += 1
        for index in range(count):
            soon(lambda i=index: self._verdict(f"pod-{i}", draft.namespace) == "")
        return count, obstacle

    def _run(self, new, objects, hurry):
        """Why the pod does not get a node, or nothing once it has one.

        kube-scheduler takes a second to bind a pod with a new volume. In a hurry, it is enough
        that it has chosen the node.
        """
        new, claims = claims_for(new, objects)
        name, namespace = new["metadata"]["name"], new["metadata"]["namespace"]
        try:
            for obj in (*claims, new):
                self._plane.create(obj)
        except Refused as refusal:
            return refusal.message
        own = [c["metadata"]["name"] for c in claims if c["kind"] == "PersistentVolumeClaim"]

        def verdict():
            if hurry and own:
                claim = self._plane.get("PersistentVolumeClaim", own[0], namespace)
                if claim["spec"].get("volumeName"):
                    return [""]
            return None if (found := self._verdict(name, namespace)) is None else [found]

        return soon(verdict)[0]

    def _build(self, draft):
        for name, labels in draft.namespaces.items():
            self._plane.add_namespace(name, labels)
        for obj in draft.nodes + draft.classes:
            self._plane.create(obj)
        for obj in draft.objects:
            self._add(obj)
        self._await_admission()
        for resident in draft.residents:
            self._add_resident(resident)
        self._await_scheduler_and_quota_controller()
        # These come after the residents, which may therefore break them.
        for obj in draft.limit_ranges + draft.quotas:
            self._plane.create(obj)
        for quota in draft.quotas:
            soon(lambda q=quota: self._used(q["metadata"]["name"], draft.namespace))
        self._await_admission()

    def _add(self, obj):
        made = self._plane.create(obj)["metadata"]
        where = obj["kind"], made["name"]
        if "status" in obj:
            self._plane.patch(*where, {"status": obj["status"]}, made.get("namespace"), "status")
        if obj["kind"] == "PersistentVolumeClaim" and obj["spec"].get("volumeName"):
            soon(lambda: self._plane.get(*where, made["namespace"])["status"]["phase"] == "Bound")
        elif obj["kind"] == "PersistentVolume":
            soon(lambda: self._plane.get(*where)["status"]["phase"] != "Pending")

    def _add_resident(self, resident):
        name, namespace = resident["metadata"]["name"], resident["metadata"]["namespace"]
        self._plane.create(resident)
        if "status" in resident:
            self._plane.patch("Pod", name, {"status": resident["status"]}, namespace, "status")
        if grace := resident["metadata"].get("deletionGracePeriodSeconds"):
            path = self._plane.path("Pod", name, namespace)
            self._plane.request("DELETE", path, {"gracePeriodSeconds": grace})

    def _await_scheduler_and_quota_controller(self):
        name = f"{MARKER}-{next(self._ticks)}"
        taint = {"key": MARKER, "effect": "NoSchedule"}
        room = node(name, pods="1", labels={MARKER: name}, **{STORAGE: "1Gi"})
        self._plane.create(room | {"spec": {"taints": [taint]}})
        marker = pod(name, "0", MARKER, nodeSelector={MARKER: name}, tolerations=[taint])
        marker["spec"]["containers"][0]["resources"] = {"requests": {STORAGE: "0"}}
        self._plane.create(marker)
        soon(lambda: self._plane.get("Pod", name, MARKER)["spec"].get("nodeName"))
        self._plane.delete("Pod", name, MARKER)
        soon(lambda: self._used(MARKER, MARKER)["pods"] == "0")

    def _await_admission(self):
        """Wait for a refusal that quotes the newest PriorityClass, LimitRange and quota."""
        tick = next(self._ticks)
        name, allowed, asked = f"{MARKER}-{tick}", f"{tick}1", f"{tick}2"
        self._plane.create({"kind": "PriorityClass", "metadata": {"name": name}, "value": 0})
        limits = [{"type": "Container", "defaultRequest": {STORAGE: asked}}]
        self._plane.patch("LimitRange", MARKER, {"spec": {"limits": limits}}, MARKER)
        self._plane.patch("ResourceQuota", MARKER, {"spec": {"hard": {STORAGE: allowed}}}, MARKER)

        def quoted():
            try:
                self._plane.create(pod(name, "0", MARKER, priorityClassName=name), "?dryRun=All")
            except Refused as refusal:
                return all(f"{STORAGE}={n}" in refusal.message for n in (allowed, asked))
            return False

        soon(quoted)
        self._plane.delete("PriorityClass", name)

    def _clear(self, draft):
        for namespace in draft.namespaces:
            for kind in ("ResourceQuota", "LimitRange", "Pod"):
                self._plane.delete(kind, namespace=namespace)
        for claim in self._plane.list("ResourceClaim") if draft.objects else ():
            freed = {"metadata": {"finalizers": None}}
            with suppress(Refused):  # kube-scheduler removes those that it made.
                self._plane.patch(
                    "ResourceClaim", claim["metadata"]["name"], freed, draft.namespace
                )
        made = ["PersistentVolumeClaim", "PersistentVolume"] * bool(draft.spec.get("volumes"))
        made += ["ResourceClaim"] * bool(draft.objects)
        for kind in dict.fromkeys([*made, *(obj["kind"] for obj in draft.objects)]):
            self._plane.delete(kind, namespace=draft.namespace)
        self._plane.delete("Node")
        for obj in draft.classes:
            self._plane.delete(obj["kind"], obj["metadata"]["name"])

    def _used(self, quota, namespace):
        return self._plane.get("ResourceQuota", quota, namespace)["status"].get("used")

    def _verdict(self, name, namespace):
        """Empty once the pod is bound, and None while that is open."""
        pod = self._plane.get("Pod", name, namespace)
        if pod["spec"].get("volumes"):
            provision(self._plane)
        for condition in pod["status"].get("conditions", []):
            if condition["status"] == "True":
                return ""
            # The scheduler may not have seen the pod's claims yet.
            if condition["reason"] == "Unschedulable" and not UNSEEN.search(condition["message"]):
                return condition["message"]
        return None
