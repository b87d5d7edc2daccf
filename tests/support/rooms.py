"""Builders for tests of room: a member's objects, demands, and a member that is kept up to date."""

import json
from collections import Counter

from moorage.api.cluster import Cluster
from moorage.api.member import MEMBER_KINDS, Namespace, Node, ResourceQuota
from moorage.api.pod import Pod
from moorage.api.workload import PodTemplate
from moorage.estimate.estimator import Estimator, Request
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.settling import settle
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.summary import SUMMARY, summary_fact
from moorage.estimate.pods.shape import Demand, Shape, owner_key
from moorage.estimate.report.fact_writer import FactWriter
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from tests.support import manifests

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ESTIMATOR = Estimator()


def node(*size, extra=None, taints=(), unschedulable=False, **fields):
    """`manifests.node`, parsed."""
    spec = {"taints": list(taints), "unschedulable": unschedulable}
    return Node.parse(manifests.node(*size, **fields, **(extra or {})) | {"spec": spec})


def pod_spec(cpu=1, memory=None, extra=None, ports=(), **fields):
    requests = {"cpu": cpu, "memory": memory, **(extra or {})}
    ports = [{"hostPort": port} if isinstance(port, int) else port for port in ports]
    main = {"name": "main", "resources": {"requests": requests}, "ports": ports}
    return {"containers": [main], **fields}


def pod(name, on="", owner="", labels=None, namespace="shop", status=None, leaving=False, **spec):
    """`owner` names a StatefulSet."""
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    if owner:
        metadata["ownerReferences"] = [{"kind": "StatefulSet", "name": owner, "controller": True}]
    if leaving:
        metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    spec = pod_spec(nodeName=on, **spec)
    return Pod.parse({"metadata": metadata, "spec": spec, "status": status})


def quota(hard, used=None, name="budget", namespace="shop", **spec):
    metadata = {"name": name, "namespace": namespace}
    status = {"hard": hard, "used": used}
    return ResourceQuota.parse(
        {"metadata": metadata, "spec": {"hard": hard, **spec}, "status": status}
    )


def namespace(name, **labels):
    return Namespace.parse({"metadata": {"name": name, "labels": labels}})


def summary(allocatable, allocated=None, grades=()):
    """The facts of a member that has only a summary. A grade is a node's size and a count."""
    models = [
        {"grade": grade, "ranges": [{"name": name, "min": low} for name, low in size.items()]}
        for grade, (size, _) in enumerate(grades)
    ]
    counts = [{"grade": grade, "count": count} for grade, (_, count) in enumerate(grades)]
    status = {"allocatable": allocatable, "allocated": allocated, "allocatableModelings": counts}
    cluster = {
        "metadata": {"name": "a"},
        "spec": {"resourceModels": models},
        "status": {"resourceSummary": status},
    }
    return {SUMMARY: summary_fact(Cluster.parse(cluster))}


def replica(labels=None, namespace="shop", owner="", **spec):
    """`owner` names a StatefulSet."""
    template = PodTemplate.parse({"metadata": {"labels": labels}, "spec": pod_spec(**spec)})
    origin = {"owner": owner_key(namespace, "StatefulSet", owner), "resource": "statefulsets.apps"}
    return Demand.replica(Shape.from_template(namespace, template, **(origin if owner else {})))


def set_of(*parts):
    """Each part is a replica and its number of pods."""
    return Demand(tuple((one.parts[0][0], pods) for one, pods in parts), is_set=True)


def term(key=HOST, app="web", **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def avoiding(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def beside(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def spread(key, skew=1, **fields):
    return term(key, maxSkew=skew, **fields)


def claim(name, demand, current=None, held_in=(), replacing=False):
    owner = owner_key("shop", "StatefulSet", name)
    return RoomRequest(name, owner, demand, current or {}, held_in, replacing)


def ledger(members, *demands, estimator=ESTIMATOR):
    by_name = {member.name: member for member in members}
    counts = {m.name: [estimator.count(m, demand) for demand in demands] for m in members}
    return WaveRoom(estimator, by_name.__getitem__, demands, counts)


def rooms_in(wave, request):
    """The exact room in each cluster that has answered."""
    wave.settle(request, wave.names)
    counts = zip(wave.names, wave.column(request).tolist(), strict=True)
    return {name: count for name, count in counts if count >= 0}


def overdrafts(member, facts):
    """The accounts and resources of which more is held than the facts have free."""
    held = Counter()
    for hold in member.holds.values():
        for account, debit in hold.debits.items():
            assert min(debit.values()) > 0
            held.update({(account, resource): value for resource, value in debit.items()})
    free = {key: json.loads(facts[key])["free"] for key, _ in held if key in facts}
    return [(a, r) for (a, r), value in held.items() if free.get(a, {}).get(r, 0) < value]


def parse_objects(items):
    return [MEMBER_KINDS[item["kind"]].parse(item) for item in items]


class Live(Member):
    """A member with its reporter: each change goes through a digest and then settles the holds."""

    def __init__(self, *objects, name="a", facts=None):
        super().__init__(name)
        self.digest = FactWriter()
        self.apply(facts or {})
        self.report(*objects)

    def report(self, *objects, gone=(), settling=True):
        for obj in objects:
            self.digest.put(obj)
        for obj in gone:
            self.digest.remove(obj)
        grown = self.apply(self.digest.changes())
        for binding, hold in settle(self).items() if settling else ():
            self.store(binding, hold)
        return grown

    def store(self, binding, hold):
        self.set_hold(binding, hold and Hold.from_json(hold.to_json()))

    def count(self, demand):
        count = ESTIMATOR.count(self, demand)
        assert self.estimate(demand).count == count
        return count

    def estimate(self, demand):
        return ESTIMATOR.estimate(self, Request(demand))

    def place(self, name, demand, units, current=0, must_fit=True, replacing=False):
        """Decide one binding in a wave of its own and commit it. False if it does not fit."""
        held_in = [self.name] if name in self.holds else []
        asked = claim(name, demand, {self.name: current} if current else {}, held_in, replacing)
        changes = ledger([self], demand).take(asked, {self.name: units}, must_fit)
        for hold in (changes or {}).values():
            self.store(name, hold)
        return changes is not None

    def held(self, binding):
        """The binding's held pods by node."""
        parts = self.holds[binding].parts if binding in self.holds else []
        spots = [(account, pods) for part in parts for account, pods in part.spots.items()]
        return {a.removeprefix("load/"): sum(n for b, n in spots if b == a) for a, _ in spots}
