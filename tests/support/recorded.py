"""The fleets whose answers were recorded from karmada-scheduler."""

import json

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
