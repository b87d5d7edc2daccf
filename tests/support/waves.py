"""Whole waves in this process, over members that are made of nodes and pods."""

import json
from dataclasses import replace

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.estimate.estimator import Estimator
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.plan import plan
from moorage.schedule.record import Record
from moorage.schedule.settling import record_after
from moorage.schedule.snapshot import Snapshot, by_namespace, members_of
from tests.support.fleets import facts_of
from tests.support.manifests import DYNAMIC, node
from tests.support.placing import NOW, RULES

ONE_CLUSTER = DYNAMIC | {"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 1}]}


def nodes(count, cpu=8):
    return [node(f"n{number}", cpu) for number in range(count)]


def snapshot(**objects):
    """Each member is given as its nodes and pods."""
    fleet = Fleet(map(Cluster.named, objects))
    facts = {name: facts_of(own) for name, own in objects.items()}
    return Snapshot.of(fleet, members_of(fleet.clusters.values(), facts), RULES, Estimator(), NOW)


def entry(manifest, **remembered):
    return Record.of(Binding.parse(manifest), **remembered)


def outcomes(world, *bindings):
    """By the binding's name. Each is given as a manifest or an entry."""
    entries = [one if isinstance(one, Record) else entry(one) for one in bindings]
    return {outcome.binding.metadata.name: outcome for outcome in plan(entries, world)}


def committed(world, *bindings):
    """The outcomes, whose holds then stay on the members."""
    decided = outcomes(world, *bindings)
    for outcome in decided.values():
        for name, hold in outcome.holds.items():
            world.member(name).set_hold(outcome.binding.key, hold)
    return decided


def stored(outcome, **remembered):
    """The record with which a later wave finds the binding."""
    return replace(record_after(outcome, NOW, ""), **remembered)


def verdicts(decided):
    return {name: (o.binding.scheduled.reason, o.binding.targets) for name, o in decided.items()}


def running(owner, *cpus, on=None, namespace="shop"):
    """A Deployment's pods with these requests, on the nodes numbered `on`, or one on each."""
    controller = {"kind": "ReplicaSet", "name": f"{owner}-abc", "controller": True}
    metadata = {"namespace": namespace, "ownerReferences": [controller]}
    return [
        {
            "kind": "Pod",
            "metadata": metadata | {"name": f"{owner}-{i}", "labels": {"pod-template-hash": "abc"}},
            "spec": {
                "nodeName": f"n{on[i] if on else i}",
                "containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}],
            },
        }
        for i, cpu in enumerate(cpus)
    ]


def with_budgets(world, **namespaces):
    """Each namespace may have a `cpu` limit, and a `guaranteed` number of CPUs."""
    budgets = []
    for namespace, terms in namespaces.items():
        guaranteed = {"moorage/guaranteed": json.dumps({"cpu": terms.get("guaranteed", 0)})}
        metadata = {"name": "team", "namespace": namespace, "annotations": guaranteed}
        spec = {"overall": {"cpu": terms.get("cpu", 1000)}}
        budgets.append(Budget.parse({"kind": BUDGET_KIND, "metadata": metadata, "spec": spec}))
    return replace(world, budgets=by_namespace(budgets))
