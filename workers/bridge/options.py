"""What a bridge is told on its command line."""

from dataclasses import dataclass

from moorage.api.binding import DEFAULT_SCHEDULER
from moorage.api.errors import InvalidInput
from moorage.api.policies.placement import PLUGINS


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
    disabled_plugins: frozenset[str] = frozenset()
    enforce_budgets: bool = False
    has_estimators: bool = False
    """Whether karmada-scheduler asks an estimator about every member. Only a shadow minds."""


def disabled_by(plugins: str) -> frozenset[str]:
    """Read `--plugins`: `*` is all, `Name` turns one on, and `-Name` turns one off."""
    words = [word.strip() for word in plugins.split(",")]
    enabled = set(PLUGINS if "*" in words else ())
    for word in words:
        if word in PLUGINS:
            enabled.add(word)
        elif word.startswith("-") and word[1:] in PLUGINS:
            enabled.discard(word[1:])
        elif word != "*":
            raise InvalidInput(f"--plugins: {word!r} is not one of {', '.join(PLUGINS)}")
    if not any(word == "*" or word in PLUGINS for word in words):
        raise InvalidInput(f"--plugins {plugins!r} turns every plugin off; try '*,{plugins}'")
    return frozenset(PLUGINS) - enabled
