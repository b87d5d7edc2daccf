"""Small builders for deciding one binding against rooms that are given outright."""

import json

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.place.decision import Rules, Situation
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import options_of
from moorage.place.steps.decide import decide
from moorage.place.steps.record import record

NOW = 1_800_000_000.0
RULES = Rules()

DUPLICATED = {"replicaSchedulingType": "Duplicated"}
EQUAL = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
DYNAMIC = {**EQUAL, "weightPreference": {"dynamicWeight": "AvailableReplicas"}}
AGGREGATED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}
DEAD = [{"key": "cluster.karmada.io/not-ready", "effect": "NoSchedule"}]


def static(**weights):
    entries = [{"targetCluster": {"clusterNames": [n]}, "weight": w} for n, w in weights.items()]
    return {**EQUAL, "weightPreference": {"staticWeightList": entries}}


def by(field, least=0, most=0):
    way = "spreadByField" if field in ("cluster", "region", "zone", "provider") else "spreadByLabel"
    return {way: field, "minGroups": least, "maxGroups": most}


def term(names, *overflow):
    """An affinity term named after its clusters: `term("ab", "c")` overflows from a, b to c."""
    tiers = [{"affinityName": tier, "clusterNames": list(tier)} for tier in (names, *overflow)]
    return {**tiers[0], "overflowAffinities": tiers[1:]}


def cluster(name, labels=None, metadata=None, status=None, **spec):
    metadata = {"name": name, "labels": labels, **(metadata or {})}
    return Cluster.parse({"metadata": metadata, "spec": spec, "status": status})


def fleet(names, **specs):
    """Plain clusters, but for those given keyword arguments to `cluster`."""
    return Fleet(cluster(name, **specs.get(name, {})) for name in names)


def binding(
    replicas=0,
    strategy=DYNAMIC,
    *,
    on=None,
    spread=None,
    terms=None,
    placement=None,
    strict=False,
    partial=False,
    bounds=None,
    prefer=None,
    ready=None,
    fresh=False,
    metadata=None,
    status=None,
    uid="",
    **spec,
):
    annotations = {
        "moorage/strict": "true" if strict else None,
        "moorage/partial": "true" if partial else None,
        "moorage/replica-bounds": json.dumps(bounds) if bounds else None,
        "moorage/prefer": prefer,
    }
    placement = {
        "replicaScheduling": strategy,
        "spreadConstraints": spread,
        "clusterAffinities": terms,
        **(placement or {}),
    }
    status = dict(status or {})
    if ready is not None:
        reports = [{"clusterName": c, "status": {"readyReplicas": n}} for c, n in ready.items()]
        status["aggregatedStatus"] = reports
    if fresh:
        status["lastScheduledTime"] = "2026-01-01T00:00:00Z"
        spec["rescheduleTriggeredAt"] = "2026-01-02T00:00:00Z"
    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"}
    return Binding.parse(
        {
            "kind": "ResourceBinding",
            "metadata": {"name": "web", "namespace": "shop", "annotations": annotations}
            | (metadata or {}),
            "spec": {
                "resource": {**resource, "uid": uid},
                "replicas": replicas,
                "placement": placement,
                "clusters": on and [{"name": name, "replicas": n} for name, n in on.items()],
                **spec,
            },
            "status": status,
        }
    )


def components(**replicas):
    needs = {"resourceRequest": {"cpu": "1"}}
    return [{"name": c, "replicas": n, "replicaRequirements": needs} for c, n in replicas.items()]


def edited(original, **spec):
    """The binding with these fields of its spec replaced, after a trip through JSON."""
    data = json.loads(json.dumps(original.to_dict()))
    data["spec"] |= spec
    return Binding.parse(data)


def decided(subject, rooms, clusters=None, rules=RULES, **situation):
    """The decision among `clusters`, or else among plain clusters named by `rooms`."""
    options = options_of(subject, None, rules)
    return decide(subject, clusters or fleet(rooms), Situation(rooms, **situation), options)


def placed(subject, rooms, clusters=None, **situation):
    """The targets of a decision that must succeed."""
    decision = decided(subject, rooms, clusters, **situation)
    assert decision.reason == "Success", decision.message
    return decision.targets


def after(subject, rooms, clusters=None, now=NOW, **situation):
    """The binding as a reader of its JSON finds it after a decision."""
    return edited(record(subject, decided(subject, rooms, clusters, **situation), now))
