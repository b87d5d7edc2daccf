"""What the schedule has changed since it was last stored."""

from dataclasses import dataclass, field
from typing import NamedTuple

from moorage.api.events import ResultType
from moorage.schedule.record import Record


class Publication(NamedTuple):
    type: ResultType
    key: str
    event: str
    binding: bytes
    preempted_by: str = ""
    """On the one result that takes a victim's replicas."""


class Tombstone(NamedTuple):
    """Of a deleted binding, so that a late echo does not bring it back."""

    uid: str
    generation: int


@dataclass(slots=True)
class Changes:
    records: dict[str, Record | None] = field(default_factory=dict)
    """Each changed binding as it was before."""
    results: list[Publication] = field(default_factory=list)
    """In the order in which they are to be read."""
    first_answered: list[str] = field(default_factory=list)
    """The events that a decision has just answered."""
    namespaces: set[str] = field(default_factory=set)
    """Those whose use has changed."""
    budgets: set[str] = field(default_factory=set)
    """The namespaces whose budgets have."""
    tombstones: dict[str, Tombstone | None] = field(default_factory=dict)
    not_running: set[str] = field(default_factory=set)
    """The bindings that have begun or ceased to be so."""
    has_moved: bool = False
