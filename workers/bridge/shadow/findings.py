"""What a shadow reports."""

from dataclasses import dataclass

from moorage.api.base import Json
from moorage.api.binding import Reason
from moorage.workers.bridge.objects import scheduled, targets_of


@dataclass(frozen=True, slots=True)
class Verdict:
    reason: str
    clusters: dict[str, int]

    @staticmethod
    def of(binding: Json) -> "Verdict":
        """Targets with no condition stand, which counts as success."""
        reason = scheduled(binding).get("reason", Reason.SUCCESS.value)
        return Verdict(reason, dict(sorted(targets_of(binding).items())))

    def __str__(self) -> str:
        targets = ", ".join(f"{name}:{replicas}" for name, replicas in self.clusters.items())
        return f"{self.reason} {{{targets}}}"


@dataclass(frozen=True, slots=True)
class Difference:
    binding: str
    occasion: str
    """`takeover` for a binding as it stood at the start, else `decision`."""
    karmada: Verdict
    moorage: Verdict
    why: str

    def __str__(self) -> str:
        now = "on takeover" if self.occasion == "takeover" else "would decide"
        both = f"Karmada {self.karmada}, Moorage {now} {self.moorage}"
        return f"{self.binding}: {both}. Why: {self.why}."


@dataclass(frozen=True, slots=True)
class CannotGrow:
    binding: str
    why: str

    def __str__(self) -> str:
        return (
            f"warning: {self.binding} could not grow by one replica, though Karmada's figures "
            f"have room. Why: {self.why}."
        )


@dataclass(frozen=True, slots=True)
class Unwatched:
    member: str

    def __str__(self) -> str:
        return (
            f"warning: {self.member} has a karmada-scheduler-estimator but no watcher, so its "
            "room would be counted from its summary. Run `moorage watch --karmada`."
        )


Finding = Difference | CannotGrow | Unwatched


@dataclass(slots=True)
class Summary:
    same: int = 0
    on_takeover: int = 0
    decided_otherwise: int = 0
    cannot_grow: int = 0
    unwatched: int = 0
    """This and the last are as they stood at the last look."""

    @property
    def different(self) -> int:
        return self.on_takeover + self.decided_otherwise

    @property
    def is_clean(self) -> bool:
        return not (self.different or self.cannot_grow or self.unwatched)

    def __str__(self) -> str:
        return (
            f"Summary: {self.same} the same, {self.on_takeover} changed on takeover, "
            f"{self.decided_otherwise} decided otherwise, {self.cannot_grow} could not grow, "
            f"{self.unwatched} with an estimator but no watcher."
        )
