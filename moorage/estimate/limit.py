"""Why a count is no higher."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limit:
    """What stops the next unit."""

    kind: str
    """A family of rules, such as `Resource`, `ResourceQuota` or `PodAntiAffinity`."""
    name: str
    """The resource, object or key within that family."""
    message: str
    """A sentence for people, with the numbers."""
