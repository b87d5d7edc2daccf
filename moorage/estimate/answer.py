"""The question put to an estimator, and its answer."""

from dataclasses import dataclass

from moorage.estimate.shape import Demand


@dataclass(frozen=True, slots=True)
class Request:
    demand: Demand
    set_aside: tuple[tuple[Demand, int], ...] = ()
    """Units of other work to place, as far as they fit, before counting."""


@dataclass(frozen=True, slots=True)
class Limit:
    """What stops the next unit."""

    kind: str
    """A family of rules, such as `Resource`, `ResourceQuota` or `PodAntiAffinity`."""
    name: str
    """The resource, object or key within that family."""
    message: str
    """A sentence for people, with the numbers."""


@dataclass(frozen=True, slots=True)
class Estimate:
    count: int
    limited_by: Limit
    notes: tuple[str, ...] = ()
    """What the count assumes, such as a feature of the pod that is not modelled."""
