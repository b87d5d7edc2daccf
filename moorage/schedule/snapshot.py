"""The world around the bindings. `plan`, `explain`, the shadow and the scheduler each have one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.member import PriorityClass
from moorage.api.policies.budget import Budget
from moorage.api.quantity import Amounts
from moorage.estimate.estimator import Estimator
from moorage.estimate.facts import PRIORITY_CLASS
from moorage.estimate.holds.held_member import Member
from moorage.estimate.member.cluster_facts import cluster_facts
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.place.decision import Groups, Rules
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.priority_classes import ClassAnnotations, class_annotations
from moorage.schedule.record import Record


@dataclass(frozen=True, slots=True)
class Snapshot:
    fleet: Fleet
    member: Callable[[str], Member]
    """A cluster's nodes or summary, with its holds. It may be read only when first asked for."""
    rules: Rules
    estimator: Estimator
    now: float
    groups: Groups = field(default_factory=dict)
    budgets: Mapping[str, Sequence[Budget]] = field(default_factory=dict)
    """By namespace."""
    use: Mapping[str, Amounts] = field(default_factory=dict)
    """What each namespace's placed bindings request."""
    classes: ClassAnnotations = field(default_factory=dict)
    """Of the members' PriorityClasses."""
    others: Sequence[Record] = ()
    """The stored bindings. A plan needs only the waiting, the preemptible and the timed."""
    moves_left: int | None = None
    """How many more bindings may lose replicas within this minute, if there is a limit."""
    next_move_at: float = 0
    """When one more may, once those have."""

    @staticmethod
    def of(
        fleet: Fleet,
        members: Mapping[str, Member],
        rules: Rules,
        estimator: Estimator,
        now: float,
        peers: Iterable[Binding] = (),
    ) -> "Snapshot":
        """From objects at hand. `peers` are the placed bindings of its workload groups."""
        snapshot = Snapshot(fleet, members.__getitem__, rules, estimator, now)
        return replace(snapshot, classes=classes_in(members.values())).beside(peers)

    def facts_of(self, name: str) -> ParsedFacts | None:
        """`None` for a cluster that is not in the fleet."""
        return self.member(name).facts if name in self.fleet.clusters else None

    def beside(self, peers: Iterable[Binding]) -> "Snapshot":
        """With these bindings in their workload groups too."""
        groups = {group: dict(placed) for group, placed in self.groups.items()}
        for peer in peers:
            for group in () if peer.is_finished else peer.groups.values():
                groups.setdefault(group, {})[peer.key] = set(peer.targets)
        return replace(self, groups=groups)


def members_of(
    clusters: Iterable[Cluster], facts: Mapping[str, Mapping[str, bytes]]
) -> dict[str, Member]:
    """Each cluster as a member: its summary, and its nodes and pods where `facts` has them."""
    members = {}
    for cluster in clusters:
        member = members[cluster.name] = Member(cluster.name)
        member.apply({**facts.get(cluster.name, {}), **cluster_facts(cluster)})
    return members


def classes_in(members: Iterable[Member]) -> ClassAnnotations:
    facts = {fact for each in members for fact in each.facts.of_kind(PRIORITY_CLASS).values()}
    return class_annotations(map(_priority_class, facts))


@lru_cache(maxsize=4096)
def _priority_class(fact: bytes) -> PriorityClass:
    return PriorityClass.model_validate_json(fact)


def by_namespace(budgets: Iterable[Budget]) -> dict[str, list[Budget]]:
    grouped: dict[str, list[Budget]] = {}
    for budget in sorted(budgets, key=lambda budget: budget.key):
        grouped.setdefault(budget.namespace, []).append(budget)
    return grouped
