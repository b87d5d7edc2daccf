"""What a decision takes and what it gives."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from moorage.api.binding import DEFAULT_SCHEDULER, Reason


@dataclass(frozen=True, slots=True)
class Rules:
    """The installation's settings that bear on decisions."""

    scheduler_names: frozenset[str] = frozenset({DEFAULT_SCHEDULER, "moorage"})
    strict: bool = False
    partial: bool = False
    keep_empty_targets: bool = False


@dataclass(frozen=True, slots=True)
class Situation:
    """The world as one binding finds it, after the decisions before it."""

    rooms: Mapping[str, int]
    """Further units that each cluster takes. A cluster that gave no answer is absent."""
    stale: Set[str] = frozenset()
    """Watched members that have gone quiet: they keep their replicas and get no more."""
    groups: Mapping[str, Mapping[str, Set[str]]] = field(default_factory=dict)
    """Workload group, then binding key, then the clusters that the binding is on."""
    resized: bool = False
    """Its pods changed shape, so `rooms` counts all new replicas, with the old ones gone."""
    stuck: Mapping[str, int] = field(default_factory=dict)
    """Replicas that cannot start in a cluster, to be moved as far as others have room."""


@dataclass(frozen=True, slots=True)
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


class Refusal(Exception):
    """Raised by a step that cannot go on. It becomes a failed `Decision`."""

    def __init__(self, reason: Reason, message: str, shortfall: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.shortfall = shortfall
