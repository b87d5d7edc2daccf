"""What a decision takes and what it gives."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum

from moorage.api.binding import DEFAULT_SCHEDULER, Reason

Groups = Mapping[str, Mapping[str, Set[str]]]
"""Workload group, then binding key, then the clusters that the binding is on."""


@dataclass(frozen=True, slots=True)
class Rules:
    """The installation's settings that bear on decisions."""

    scheduler_names: frozenset[str] = frozenset({DEFAULT_SCHEDULER, "moorage"})
    strict: bool = False
    partial: bool = False
    keep_empty_targets: bool = False
    fair_share: bool = False
    moves_per_minute: int | None = None
    reserve_seconds: float = 300
    hold_seconds: float = 300


@dataclass(slots=True)
class Situation:
    """The world as one binding finds it, after the decisions before it."""

    rooms: Mapping[str, int]
    """Further units that each cluster takes. A cluster that gave no answer is absent."""
    groups: Groups = field(default_factory=dict)
    resized: bool = False
    """Its pods changed shape, so `rooms` counts all new replicas, with the old ones gone."""
    stuck: Mapping[str, int] = field(default_factory=dict)
    """Replicas that cannot start in a cluster, to be moved as far as others have room."""
    avoided: Set[str] = frozenset()
    """Where replicas could not start a short while ago. These get no more."""
    unchecked: Set[str] = frozenset()
    """Members that get only what the others cannot take. They cannot check one of its pods'
    rules, or have no one domain for pods that prefer one."""


@dataclass(slots=True)
class Decision:
    reason: Reason
    message: str
    targets: dict[str, int] | None = None
    """Replicas by cluster, 0 where it goes whole. `None` keeps the targets that it has."""
    affinity_name: str | None = None
    """The term of `clusterAffinities` that succeeded."""
    respects_room: bool = False
    """Whether the targets stand only if all that they add fits."""
    shortfall: int = 0
    """Units beyond its current ones that it still wants, when it failed for lack of room."""
    wanted: tuple[str, ...] = ()
    """The clusters where room would help with the shortfall."""
    silent: bool = False
    """One of those gave no answer."""
    refused: Mapping[str, int] = field(default_factory=dict)
    """The targets that it has room for, and that its budget does not allow."""

    @property
    def is_applied(self) -> bool:
        """Whether its targets follow from the placement, and are not only what is left."""
        return self.targets is not None and not (
            self.reason is Reason.NO_CLUSTER_FIT and self.targets
        )

    @property
    def lacks_room(self) -> bool:
        """Whether it is only waiting for room."""
        return self.shortfall > 0 and not self.silent


class Cause(StrEnum):
    """What a decision was made for."""

    DUE = "Due"
    """A change to the binding, the fleet or the room."""
    DRAIN = "Drain"
    FAILBACK = "Failback"
    STUCK = "Stuck"
    PREEMPTED = "Preempted"
    FINISHED = "Finished"


class Refusal(Exception):
    """Raised by a step that cannot go on. It becomes a failed `Decision`."""

    def __init__(self, reason: Reason, message: str, shortfall: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.shortfall = shortfall
