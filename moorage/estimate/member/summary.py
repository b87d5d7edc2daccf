"""What a `Cluster` says of its room, for a member whose nodes are not known."""

from dataclasses import dataclass

import orjson

from moorage.api.base import MAX_COUNT
from moorage.api.cluster import Cluster, GradeCount, ResourceModel
from moorage.api.quantity import MAX_AMOUNT, PODS, Amounts, amount, amounts
from moorage.estimate.facts import encode, less

SUMMARY = "summary"

_PODS_ON_A_GRADE_NODE = 110
# Twice what Kubernetes supports in a cluster. Each one is a column in memory.
_MOST_NODES_IN_A_GRADE = 10_000


@dataclass(frozen=True, slots=True)
class Summary:
    allocatable: Amounts
    spare: Amounts
    """Allocatable less allocated and allocating."""
    free: Amounts
    """The account. Of a graded resource it has the grades' sum, which may be above `spare`."""
    grades: list[tuple[Amounts, int]]
    """What each node of a grade has free, and how many there are, from the lowest grade up."""

    @staticmethod
    def from_fact(fact: bytes) -> "Summary":
        return Summary(**orjson.loads(fact))


def summary_fact(cluster: Cluster) -> bytes | None:
    summary = cluster.status.resource_summary if cluster.status else None
    if summary is None:
        return None
    allocatable = amounts(summary.allocatable)
    spare = less(less(allocatable, amounts(summary.allocated)), amounts(summary.allocating))
    spare[PODS] = min(spare.get(PODS, 0), MAX_COUNT)
    grades = _grades(cluster.spec.resource_models, summary.allocatable_modelings)
    free = {**spare, **_sum(grades), PODS: spare[PODS]}
    return encode({"allocatable": allocatable, "spare": spare, "free": free, "grades": grades})


def _grades(models: list[ResourceModel], counts: list[GradeCount]) -> list[tuple[Amounts, int]]:
    if not counts:
        return []
    nodes = {entry.grade: min(entry.count, _MOST_NODES_IN_A_GRADE) for entry in counts}
    return [
        (
            {r.name: amount(r.name, r.min) for r in model.ranges} | {PODS: _PODS_ON_A_GRADE_NODE},
            nodes.get(model.grade, 0),
        )
        for model in sorted(models, key=lambda model: model.grade)
    ]


def _sum(grades: list[tuple[Amounts, int]]) -> Amounts:
    graded = {resource for size, _ in grades for resource in size}
    return {r: min(sum(size.get(r, 0) * n for size, n in grades), MAX_AMOUNT) for r in graded}
