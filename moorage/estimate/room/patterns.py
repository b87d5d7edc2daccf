"""The shortcut that makes counting cheap: what rules do to a pod that no other pod concerns.

Most workloads have no pods yet in most members, and no selector there matches them. Their rules
then depend on the nodes' labels alone, so thousands of pods share a few *patterns*.
"""

from collections.abc import Hashable, MutableMapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from moorage.api.base import MAX_COUNT
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import EVERY_POD
from moorage.estimate.rules.domains import DomainRule
from moorage.estimate.rules.table import node_fit, rules_for

UNBOUNDED = 2**60


class Pattern:
    """A pattern on one member's nodes."""

    def __init__(self, most: IntArray, rule: DomainRule | None = None) -> None:
        self.most = most.astype(np.int32)
        """How many pods each node takes, resources aside."""
        self.rule = rule = rule if len(most) else None
        self.shunned = None if most.all() else np.where(most > 0, 0, -np.inf).astype(np.float32)
        """To add to the nodes' scores, if some nodes take none."""
        self.domain: IntArray = rule.codes if rule else np.broadcast_to(np.int64(0), most.shape)
        """Each node's domain. With no rule there is one for all."""
        self.allowance = rule.allowance(0) if rule else np.array([UNBOUNDED])
        """How far above the floor each domain may go."""
        levelled = rule.levelled if rule else None
        self.levelled = np.zeros(len(self.allowance), bool) if levelled is None else levelled
        """The domains whose least room is the floor. With none the floor is 0."""
        self.is_open = bool(most.any())
        if rule:
            columns = np.flatnonzero(most)
            self._columns = columns[rule.codes[columns].argsort(kind="stable")]
            self._domains, self._starts = np.unique(rule.codes[self._columns], return_index=True)

    def count(self, fits: NDArray[np.int32]) -> IntArray:
        """The room for each row of sizes by nodes. It is `sure_count` for all rows at once."""
        np.minimum(fits, self.most, out=fits)
        if self.rule and self.is_open:
            room = np.zeros((len(fits), len(self.allowance)), np.int64)
            in_order = fits.take(self._columns, axis=1)
            room[:, self._domains] = np.add.reduceat(in_order, self._starts, axis=1, dtype=np.int64)
            levelled = room[:, self.levelled]
            floor = levelled.min(axis=1, keepdims=True) if levelled.size else 0
            fits = np.minimum(room, floor + self.allowance)
        counts: IntArray = fits.sum(axis=1, dtype=np.int64)
        return counts


@lru_cache(maxsize=16384)
def pattern_key(pod: AdmittedPod) -> Hashable | None:
    """`None` if a rule that concerns the pod has no pattern for it."""
    key = tuple((rule, rule.pattern(pod)) for rule in rules_for(pod))
    differs_by_member = rules_for(pod, "needs") or rules_for(pod, "takes")
    return None if differs_by_member or any(part is None for _, part in key) else _shared(key)


@lru_cache(maxsize=4096)
def _shared(key: Hashable) -> object:
    """An object that stands for the key, and is quicker to hash."""
    return object()


def pattern_in(room: FreeRoom, pod: AdmittedPod) -> Pattern | None:
    """The pod's pattern, whether or not it is alone. `None` if it has none that is simple."""
    if (key := pattern_key(pod)) is None:
        return None
    patterns: MutableMapping[Hashable, Pattern | None] = room.nodes.patterns
    try:
        return patterns[key]
    except KeyError:
        return patterns.setdefault(key, _worked_out(room, pod))


def is_alone(room: FreeRoom, pod: AdmittedPod) -> bool:
    """Whether no running or held pod matters to this one for more than the room that it takes."""
    if not room.source.knows_nodes:
        return True
    if pod.watches and room.bears_any(pod.watches):
        return False
    return not (room.has_watchers and room.watched((*pod.marks, EVERY_POD)))


def _worked_out(room: FreeRoom, pod: AdmittedPod) -> Pattern | None:
    """Ask the rules themselves, about a pod of no size on nodes with no pods and endless slots."""
    slots = np.full(len(room.nodes), MAX_COUNT)
    if not room.source.knows_nodes:
        return Pattern(slots)
    empty = room.emptied()
    empty.free = slots[None]
    fit = node_fit(empty, replace(pod, size={}))
    return None if len(fit.domains) > 1 or fit.ceiling else Pattern(fit.caps, *fit.domains)
