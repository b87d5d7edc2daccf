"""What a bridge is told on its command line."""

from dataclasses import dataclass

from moorage.api.binding import DEFAULT_SCHEDULER


@dataclass(frozen=True, slots=True)
class BridgeOptions:
    karmada: str
    """`KUBECONFIG[#CONTEXT]` of Karmada's API server."""
    scheduler_name: str = DEFAULT_SCHEDULER
    keep_empty_targets: bool = False
    lease: str | None = None
    """`namespace/name` of a Lease. Nothing is written while it is being renewed."""
    stuck_seconds: float | None = None
    """How long a pod is unschedulable before its replica is moved. `None` moves none."""
