"""What a rule is. To add one, subclass `Rule` in a file of its own and list it in `table.py`.

A rule about other pods has to count held pods as well as running ones. It names a *mark* in
`needs`, a word that describes a pod, and its pods' holds then bear that mark. This allows two
critical pods on a node:

    def needs(self, facts, pod):
        return Needs(marks=("tier=critical",))

    def bound(self, fit):
        there = pods_by_node(fit.room, ["tier=critical"], is_critical)
        fit.cap(2 - there, Limit("Critical", "tier", "two critical pods are the most"))

Labels are users' text, so close a node whose label cannot be read, and never raise.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.quantity import Amounts
from moorage.estimate.facts import Debits
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Part
from moorage.estimate.member.nodes import BoolArray, IntArray
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.domains import DomainRule, sum_by, sure_count

_MOST_GROUPS_COMPARED = 32


@dataclass(frozen=True, slots=True)
class Needs:
    """What a pod needs in one member beyond its requests."""

    size: Amounts = field(default_factory=dict)
    """Taken from its node's account. Each name has a colon, as in `attach:ebs.csi.aws.com`."""
    charges: Amounts = field(default_factory=dict)
    """Charged to its namespace's quotas, by a quota's key."""
    notes: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    """Its holds bear these, and are counted against the other pods that do."""


class Cap(NamedTuple):
    most: IntArray
    limit: Limit
    closes: bool


class NodeFit:
    """Where one pod can go in a member. It starts with no bound, and each rule narrows it.

    A limit's message here ends the sentence "on 3 of 5 nodes that could run it, ...".
    """

    def __init__(self, room: FreeRoom, pod: AdmittedPod) -> None:
        self.room, self.pod, self.nodes = room, pod, room.nodes
        self.by_size = room.fits(pod.size)
        """How many each node has the resources for."""
        self.caps: IntArray = np.full(len(room.nodes), MAX_COUNT)
        """The most that each node takes, before `domains`. Replace it; never change it."""
        self.applied: list[Cap] = []
        self.domains: list[DomainRule] = []
        """Bounds that several nodes share, such as those of a zone."""
        self.ceiling: tuple[int, Limit] | None = None

    def close(self, nodes: BoolArray, limit: Limit) -> None:
        """The pod may not run on these nodes. A hold that is on one of them moves."""
        self.cap(np.where(nodes, 0, MAX_COUNT), limit, closes=True)

    def cap(self, most: IntArray, limit: Limit, closes: bool = False) -> None:
        """Each node takes at most so many more of the pod."""
        self.applied.append(Cap(most, limit, closes))
        self.caps = np.minimum(self.caps, np.maximum(most, 0))

    def at_most(self, pods: int, limit: Limit) -> None:
        """All the nodes together take at most so many."""
        if self.ceiling is None or pods < self.ceiling[0]:
            self.ceiling = max(pods, 0), limit

    def keep_together(self, groups: IntArray, limit: Limit) -> None:
        """All pods follow the first into its group of nodes, so count on the worst group.

        Call it after every other bound.
        """
        starts = self.caps > 0
        for rule in self.domains:
            starts &= rule.open_nodes()
        candidates: IntArray = np.unique(groups[starts])
        if not len(candidates):
            return
        if self.domains and len(candidates) <= _MOST_GROUPS_COMPARED:
            caps = (self.caps * (groups == group) for group in candidates)
            room = np.array([sure_count(some, self.domains) for some in caps])
        else:
            room = sum_by(groups, self.caps, 0)[candidates]
            if self.domains:
                self.at_most(1, limit)
        self.cap(self.caps * (groups == candidates[room.argmin()]), limit)

    def count(self) -> int:
        count = sure_count(self.caps, self.domains)
        return min(count, self.ceiling[0]) if self.ceiling else count


class Rule:
    """One reason why a member takes no more of a pod. Override only what the rule needs.

    Counting, picking nodes, sets, holds and the wording of a limit all follow from these methods.
    """

    reads: tuple[str, ...] = ()
    """Prefixes of the facts that it reads with `facts.get` or `facts.of_kind`."""
    checks = ""
    """What to call it in a note, where nodes are unknown and `bound` cannot be called."""

    def concerns(self, pod: AdmittedPod) -> bool:
        """Whether anything else here is to be called for the pod, in any member."""
        return True

    def bound(self, fit: NodeFit) -> None:
        """Close or cap nodes for `fit.pod`, given `fit.room`, which is net of holds."""

    def needs(self, facts: ParsedFacts, pod: AdmittedPod) -> Needs | Limit | None:
        """What to add to the pod, or why it is refused. Kept until `reads` or nodes change."""
        return None

    def charges(self, facts: ParsedFacts, pod: AdmittedPod) -> Debits | Limit:
        """What one pod takes from accounts wherever it runs, from the moment that it exists."""
        return {}

    def once(self, facts: ParsedFacts, pod: AdmittedPod) -> Debits:
        """What its workload takes from accounts, however many pods it has, until one is seen."""
        return {}

    def takes(self, facts: ParsedFacts, pod: AdmittedPod, part: Part) -> Debits:
        """What held pods take that is not the same for each. `bound` must see that it is free."""
        return {}

    def exhausted(self, room: FreeRoom, account: str, charge: Amounts) -> Limit | None:
        """Say that an account of this rule's has no room for another `charge`."""
        return None

    def resource(self, name: str) -> tuple[str, str] | None:
        """The kind of limit, and a phrase, for a resource that `needs` adds."""
        return None

    def goes_unchecked(self, room: FreeRoom, pod: AdmittedPod) -> bool:
        """Whether too little is known of the member to apply the rule to the pod."""
        return bool(self.checks) and not room.source.knows_nodes

    def notes(self, room: FreeRoom, pod: AdmittedPod) -> Iterable[str]:
        """What the count assumes."""
        return ()

    def pattern(self, pod: AdmittedPod) -> Hashable | None:
        """For speed alone: a value that pods share if `bound` does the same for them.

        That need hold only in a member where no other pod concerns them, but whatever is free
        there. `charges` and `once` must then depend on the namespace's policies and quotas alone.
        With `None`, each pod is counted by itself.
        """
        return None
