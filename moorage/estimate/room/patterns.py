"""The shortcut that makes counting cheap: what rules do to a pod that no other pod concerns.

Most workloads have no pods yet in most members, and no selector there matches them. Their rules
then depend on the nodes' labels alone, so thousands of pods share a few *patterns*.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray, FloatArray, IntArray
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import EVERY_POD
from moorage.estimate.rules.domains import DomainRule
from moorage.estimate.rules.table import node_fit, rules_for

UNBOUNDED = 2**60

# The most numbers that a member's patterns may take, and the fewest patterns that it may keep.
_MOST_CELLS, _FEWEST_KEPT = 200_000, 32


@dataclass(frozen=True, slots=True)
class Pattern:
    """A pattern on one member's nodes."""

    most: IntArray
    """How many pods each node takes, resources aside."""
    open: IntArray
    """The nodes where that is not 0, in the order of their domains."""
    shunned: FloatArray
    """To add to the nodes' scores: minus infinity where `most` is 0."""
    rule: DomainRule | None
    domain: IntArray
    """Each node's domain. With no rule there is one for all."""
    allowance: IntArray
    """How far above the floor each domain may go."""
    levelled: BoolArray
    """The domains whose least room is the floor. With none the floor is 0."""

    @staticmethod
    def of(most: IntArray, rule: DomainRule | None = None) -> "Pattern":
        shunned = np.zeros(1) if most.all() else np.where(most > 0, 0, -np.inf)
        columns = np.flatnonzero(most)
        if rule is None or not len(most):
            one = np.broadcast_to(np.int64(0), most.shape)
            return Pattern(
                most, columns, shunned, None, one, np.array([UNBOUNDED]), np.array([False])
            )
        levelled = np.zeros(len(rule.pods), bool) if rule.levelled is None else rule.levelled
        columns = columns[rule.codes[columns].argsort(kind="stable")]
        return Pattern(most, columns, shunned, rule, rule.codes, rule.allowance(0), levelled)


@lru_cache(maxsize=16384)
def pattern_key(pod: AdmittedPod) -> Hashable | None:
    """`None` if a rule that concerns the pod has no pattern for it."""
    key = tuple((rule, rule.pattern(pod)) for rule in rules_for(pod))
    return None if any(pattern is None for _, pattern in key) else _shared(key)


@lru_cache(maxsize=4096)
def _shared(key: Hashable) -> object:
    """An object that stands for the key, and is quicker to hash."""
    return object()


def pattern_in(room: FreeRoom, pod: AdmittedPod) -> Pattern | None:
    """The pod's pattern, whether or not it is alone. `None` if it has none that is simple."""
    if (key := pattern_key(pod)) is None:
        return None
    patterns: dict[Hashable, Pattern | None] = room.nodes.patterns
    if key not in patterns:
        if len(patterns) >= max(_MOST_CELLS // (len(room.nodes) + 1), _FEWEST_KEPT):
            del patterns[next(iter(patterns))]
        patterns[key] = _worked_out(room, pod)
    return patterns[key]


def is_alone(room: FreeRoom, pod: AdmittedPod) -> bool:
    """Whether no running or held pod matters to this one for more than the room that it takes."""
    if not room.source.knows_nodes:
        return True
    if pod.watches and (EVERY_POD in pod.watches or room.borne(pod.watches)):
        return False
    return not room.watched((*pod.marks, EVERY_POD))


def _worked_out(room: FreeRoom, pod: AdmittedPod) -> Pattern | None:
    """Ask the rules themselves, about a pod of no size on nodes with no pods and endless slots."""
    slots = np.full(len(room.nodes), MAX_COUNT)
    if not room.source.knows_nodes:
        return Pattern.of(slots)
    empty = room.emptied()
    empty.free = slots[None]
    fit = node_fit(empty, replace(pod, size={}))
    return None if len(fit.domains) > 1 or fit.ceiling else Pattern.of(fit.caps, *fit.domains)
