"""Which nodes to hold: the emptiest, one pod at a time, as kube-scheduler would choose."""

from dataclasses import replace

import numpy as np

from moorage.api.quantity import CPU, MEMORY
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import FloatArray, IntArray
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.room.node_fit import NodeFit, count_pods
from moorage.estimate.rules.pod_affinity import has_peers

# Up to here pods are placed in turn. More are poured in at once.
_FEW_PODS = 64
# Keeps pods that request nothing from all going to one node.
_LEAST_STEP = 1e-9


def choose(space: FreeRoom, pod: AdmittedPod, wanted: int) -> dict[str, int]:
    """Up to `wanted` pods that fit, by the account that they would be held on."""
    if wanted <= 0:
        return {}
    if space.layout.summary:
        pods = min(wanted, count_pods(space, pod))
        return {SUMMARY: pods} if pods else {}
    columns = None
    if wanted <= _FEW_PODS and not has_peers(space, pod):
        columns = _emptiest_if_they_fit(space, pod, wanted)
    if columns is None:
        prospect = NodeFit(space, pod)
        wanted = min(wanted, prospect.count())
        place = _in_turn if prospect.rules or wanted <= _FEW_PODS else _poured
        columns = place(prospect, space.scores(), _steps(space, pod), wanted)
    return {space.nodes.accounts[column]: pods for column, pods in sorted(columns.items())}


def _emptiest_if_they_fit(space: FreeRoom, pod: AdmittedPod, wanted: int) -> dict[int, int] | None:
    """The usual case, which spares working out what fits on every node."""
    nodes, size = space.nodes, pod.size
    if not len(nodes) or not size.keys() <= nodes.rows.keys():
        return None
    scores = space.scores()
    if (eligible := nodes.eligible(pod.claim)) is not None:
        scores = np.where(eligible, scores, -np.inf)
    elif wanted > 1:
        scores = scores.copy()
    placed: dict[int, int] = {}
    for left in reversed(range(wanted)):
        column = int(scores.argmax())
        pods = placed[column] = placed.get(column, 0) + 1
        free = space.free[:, column].tolist()
        if any(free[nodes.rows[resource]] < value * pods for resource, value in size.items()):
            return None
        if eligible is not None and not eligible[column]:
            return None
        if left:
            cpu, memory = nodes.shares[:, column].tolist()
            scores[column] -= size.get(CPU, 0) * cpu + size.get(MEMORY, 0) * memory + _LEAST_STEP
    return placed


def _steps(space: FreeRoom, pod: AdmittedPod) -> FloatArray:
    """How far one pod lowers each node's score."""
    cpu, memory = space.nodes.shares
    steps: FloatArray = pod.size.get(CPU, 0) * cpu + pod.size.get(MEMORY, 0) * memory
    return steps + _LEAST_STEP


def _in_turn(
    prospect: NodeFit, scores: FloatArray, steps: FloatArray, wanted: int
) -> dict[int, int]:
    scores = np.where(prospect.caps > 0, scores, -np.inf)
    rules = [replace(rule, pods=rule.pods.copy()) for rule in prospect.rules]
    placed: dict[int, int] = {}
    for _ in range(wanted):
        open_scores = scores
        for rule in rules:
            open_scores = np.where(rule.open_nodes(), open_scores, -np.inf)
        column = int(open_scores.argmax())
        placed[column] = placed.get(column, 0) + 1
        scores[column] -= steps[column] if placed[column] < prospect.caps[column] else np.inf
        for rule in rules:
            rule.pods[rule.codes[column]] += 1
    return placed


def _poured(
    prospect: NodeFit, scores: FloatArray, steps: FloatArray, wanted: int
) -> dict[int, int]:
    """Find the score down to which every node is filled. Ties go to the first nodes."""
    columns = np.flatnonzero(prospect.caps)
    if len(columns) > wanted:
        columns = columns[scores[columns] >= np.partition(scores[columns], -wanted)[-wanted]]
    caps, scores, steps = prospect.caps[columns], scores[columns], steps[columns]

    def down_to(level: float) -> IntArray:
        pods: FloatArray = np.clip(np.floor((scores - level) / steps) + 1, 0, caps)
        return pods.astype(np.int64)

    low, high = float((scores - steps * caps).min()) - 1, float(scores.max()) + 1
    for _ in range(32):
        middle = (low + high) / 2
        low, high = (middle, high) if down_to(middle).sum() >= wanted else (low, middle)
    placed = down_to(high)
    tied = down_to(low) - placed
    placed += np.clip(wanted - placed.sum() - (tied.cumsum() - tied), 0, tied)
    return dict(zip(columns[placed > 0].tolist(), placed[placed > 0].tolist(), strict=True))
