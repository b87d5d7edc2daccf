"""The fleets whose answers were recorded from karmada-scheduler."""

import json

from moorage.api.cluster import Cluster
from moorage.api.selectors import Toleration, untolerated
from tests.support.cases import CASES

FLEETS = sorted((CASES / "placement").iterdir())


def _read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def recorded_clusters(folder):
    return _read(folder, "clusters")["items"]


def comparable_bindings(folder):
    """On grades Karmada has no room for any resource but CPU and memory, and Moorage has."""
    summaries = (c["status"].get("resourceSummary", {}) for c in recorded_clusters(folder))
    graded = any(summary.get("allocatableModelings") for summary in summaries)
    bindings = _read(folder, "bindings")["items"]
    return [b for b in bindings if not graded or _requested(b["spec"]) <= {"cpu", "memory"}]


def recorded_answers(folder):
    answers = _read(folder, "expected")
    names = (binding["metadata"]["name"] for binding in comparable_bindings(folder))
    return {name: answers[name] for name in names}


def _requested(spec):
    needs = (part.get("replicaRequirements", {}) for part in (spec, *spec.get("components", ())))
    return {resource for need in needs for resource in need.get("resourceRequest", ())}


def overruled_by(binding, clusters):
    """The safe default that applies to this input, if one does. Karmada's answer plays no part."""
    spec, placement = binding["spec"], binding["spec"]["placement"]
    scheduling = placement.get("replicaScheduling")
    if scheduling is None or scheduling.get("replicaSchedulingType") == "Duplicated":
        return None
    if len(spec.get("components", ())) > 1 or (spec.get("components") and not spec.get("replicas")):
        return "whole"
    tolerations = [Toleration.parse(each) for each in placement.get("clusterTolerations", ())]
    targets = {target["name"] for target in spec.get("clusters", ())}
    if any(untolerated(c.spec.taints, tolerations) for c in clusters if c.name in targets):
        return "tainted"
    by_room = scheduling.get("replicaDivisionPreference") == "Aggregated"
    by_room |= "dynamicWeight" in scheduling.get("weightPreference", {})
    if by_room and any(c.get("minGroups", 0) > 1 for c in placement.get("spreadConstraints", ())):
        return "groups"
    return None


def as_karmada_answers(folder):
    """The names of the comparable bindings that no safe default bears on."""
    clusters, answers = (
        list(map(Cluster.parse, recorded_clusters(folder))),
        recorded_answers(folder),
    )
    return {
        name
        for name, binding in zip(answers, comparable_bindings(folder), strict=True)
        if "no enough resource" not in answers[name]["message"]
        and not (answers[name]["reason"] == "NoClusterFit" and binding["spec"].get("clusters"))
        and not overruled_by(binding, clusters)
    }
