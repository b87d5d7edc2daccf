"""Which nodes to hold: one pod at a time, as the member's kube-scheduler would choose."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from moorage.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, Amounts, is_extended
from moorage.estimate.facts import PACKING
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import FloatArray, IntArray
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.claims import DEVICES
from moorage.estimate.room.patterns import Pattern, is_alone, pattern_in
from moorage.estimate.rules.rule import NodeFit
from moorage.estimate.rules.table import node_fit

# Up to here pods are placed in turn. More are poured in at once.
_FEW_PODS = 64
# Keeps pods that request nothing from all going to one node.
_LEAST_STEP = 1e-9
# Below the score of any node that exists and has room.
_LAST = 2
_ALWAYS_SCORED = (CPU, MEMORY, EPHEMERAL_STORAGE)


def count_pods(room: FreeRoom, pod: AdmittedPod) -> int:
    """How many more of the pod the nodes take, or whatever stands in for them."""
    most = room.source.most(room.held.get(SUMMARY, {}), pod.size, False)
    return most and min(most, node_fit(room, pod).count())


def choose(room: FreeRoom, pod: AdmittedPod, wanted: int) -> dict[str, int]:
    """Up to `wanted` pods that fit, by the account that they would be held on."""
    if wanted <= 0:
        return {}
    if not room.source.knows_nodes:
        pods = min(wanted, count_pods(room, pod))
        return {SUMMARY: pods} if pods else {}
    columns = None
    spreads = not (room.nodes.future or room.facts.of_kind(PACKING) or pod.spec.dispatched)
    if (
        spreads
        and wanted <= _FEW_PODS
        and (pattern := pattern_in(room, pod))
        and is_alone(room, pod)
    ):
        columns = _emptiest_if_they_fit(room, pod, pattern, wanted)
    if columns is None:
        fit = node_fit(room, pod)
        wanted = min(wanted, fit.count())
        place = _in_turn if fit.domains or wanted <= _FEW_PODS else _poured
        columns = place(fit, *_preference(room, pod), wanted)
    return {room.nodes.accounts[column]: pods for column, pods in sorted(columns.items())}


def _emptiest_if_they_fit(
    room: FreeRoom, pod: AdmittedPod, pattern: Pattern, wanted: int
) -> dict[int, int] | None:
    """The usual case, which spares working out what fits on every node."""
    nodes, size, scores = room.nodes, pod.size, room.scores()
    if not pattern.is_open:
        return None
    if pattern.shunned is not None:
        scores = scores + pattern.shunned
    if wanted == 1:
        column = int(scores.argmax())
        return {column: 1} if _has_room(room, column, size, 1) else None
    scores = scores.copy()
    rule = pattern.rule and replace(pattern.rule, pods=pattern.rule.pods.copy())
    placed: dict[int, int] = {}
    for _ in range(wanted):
        open_scores = np.where(rule.open_nodes(), scores, -np.inf) if rule and placed else scores
        column = int(open_scores.argmax())
        pods = placed[column] = placed.get(column, 0) + 1
        if open_scores.item(column) == -np.inf or not _has_room(room, column, size, pods):
            return None
        cpu, memory = nodes.shares[:, column].tolist()
        step = size.get(CPU, 0) * cpu + size.get(MEMORY, 0) * memory + _LEAST_STEP
        scores[column] -= step if pods < pattern.most.item(column) else np.inf
        if rule:
            rule.pods[rule.codes[column]] += 1
    return placed


def _has_room(room: FreeRoom, column: int, size: Amounts, pods: int) -> bool:
    rows, free = room.nodes.rows, room.free
    for resource, value in size.items():
        if resource not in rows or free.item(rows[resource], column) < value * pods:
            return False
    return True


def _preference(room: FreeRoom, pod: AdmittedPod) -> tuple[FloatArray, FloatArray]:
    """Each node's score, and how far one pod lowers it."""
    if weights := room.facts.get(PACKING) or _devices_to_pack(pod):
        # The fullest node only gets fuller, so the order of the nodes stays as it is.
        fullness = _fullness(room, pod, weights)
        fullness[room.nodes.existing :] = -1
        order = np.argsort(-fullness, kind="stable")
        scores, steps = -order.argsort().astype(float), np.zeros(len(order))
    else:
        cpu, memory = room.nodes.shares
        scores = room.scores().copy()
        steps = pod.size.get(CPU, 0) * cpu + pod.size.get(MEMORY, 0) * memory
    # An autoscaler adds a node only when no other will do, and then as few as it can.
    existing, total = room.nodes.existing, len(room.nodes)
    scores[existing:], steps[existing:] = -_LAST - np.arange(existing, total), 0
    return scores, steps + _LEAST_STEP


def _devices_to_pack(pod: AdmittedPod) -> dict[str, int]:
    """The dispatcher steers its pods, so small GPU jobs can leave whole nodes for large ones."""
    own = pod.size if pod.spec.dispatched else ()
    return {name: 1 for name in own if is_extended(name) or name.startswith(DEVICES)}


def _fullness(room: FreeRoom, pod: AdmittedPod, weights: Mapping[str, int]) -> FloatArray:
    """kube-scheduler's `MostAllocated` score. It skips extended resources that the pod lacks."""
    total, weighed = np.zeros((2, len(room.nodes)))
    for resource, weight in weights.items():
        row = room.nodes.rows.get(resource)
        if row is not None and (resource in pod.size or resource in _ALWAYS_SCORED):
            whole = room.nodes.allocatable[row].astype(float)
            used = whole - room.free[row] + pod.size.get(resource, 0)
            total += weight * (whole > 0) * used / whole.clip(1)
            weighed += weight * (whole > 0)
    fullness: FloatArray = total / weighed.clip(1)
    return fullness


def _in_turn(fit: NodeFit, scores: FloatArray, steps: FloatArray, wanted: int) -> dict[int, int]:
    scores = np.where(fit.caps > 0, scores, -np.inf)
    rules = [replace(rule, pods=rule.pods.copy()) for rule in fit.domains]
    placed: dict[int, int] = {}
    for _ in range(wanted):
        open_scores = scores
        for rule in rules:
            open_scores = np.where(rule.open_nodes(), open_scores, -np.inf)
        column = int(open_scores.argmax())
        placed[column] = placed.get(column, 0) + 1
        scores[column] -= steps[column] if placed[column] < fit.caps[column] else np.inf
        for rule in rules:
            rule.pods[rule.codes[column]] += 1
    return placed


def _poured(fit: NodeFit, scores: FloatArray, steps: FloatArray, wanted: int) -> dict[int, int]:
    """Find the score down to which every node is filled. Ties go to the first nodes."""
    columns = np.flatnonzero(fit.caps)
    if len(columns) > wanted:
        columns = columns[scores[columns] >= np.partition(scores[columns], -wanted)[-wanted]]
    caps, scores, steps = fit.caps[columns], scores[columns], steps[columns]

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
