"""What could change a decision, besides a new event for its binding."""

from dataclasses import dataclass, field
from enum import StrEnum

from moorage.api.quantity import Amounts
from moorage.estimate.pods.shape import Demand, Shape


class Backoff(StrEnum):
    """How soon a failed binding is tried again."""

    QUICK = "quick"
    """After a fault that may pass by itself."""
    SLOW = "slow"
    """While it waits for room, which wakes it anyway."""
    RARE = "rare"
    """After it has ended the scheduler."""


@dataclass(frozen=True, slots=True)
class Shortage:
    """The least room that could let a binding start. Many namespaces' bindings share one."""

    clusters: frozenset[str]
    pods: tuple[tuple[Shape, int], ...] = ()
    """The least that the pods of one unit ask for. With none, any room may help."""
    units: int = 1
    together: bool = False
    """The units must all be in one cluster."""
    preempts_up_to: float = 0
    """The highest priority that it could ever preempt."""


@dataclass(slots=True)
class Wake:
    fleet: bool = False
    """A cluster joining or changing."""
    shortage: Shortage | None = None
    """Room growing."""
    demand: Demand | None = None
    """The binding's own replica, where room for one of it is needed to get any further."""
    budget: bool = False
    """Its namespace using less, or having another budget."""
    keeps: Amounts = field(default_factory=dict)
    """What it lacks of its namespace's budget, or will once it has room."""
    groups: bool = False
    """A binding of its workload groups moving."""
    backoff: Backoff | None = None
    at: float | None = None
    """The time for a failback or a delayed move."""
    behind_kept_room: bool = False
    """Room or budget was kept from it, so it may start once less is."""
