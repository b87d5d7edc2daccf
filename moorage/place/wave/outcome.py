"""What a wave made of one binding."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from moorage.api.binding import Binding, Reason
from moorage.api.quantity import Amounts
from moorage.estimate.member.hold import Hold
from moorage.place.decision import Decision, Wake
from moorage.place.standing import outcome_of
from moorage.place.steps.due import follows_fleet
from moorage.place.steps.moving import NO_MOVE, Move
from moorage.place.wave.jobs import Job

Holds = Mapping[str, Hold | None]


@dataclass(slots=True)
class Outcome:
    """Each phase of the wave fills in its part."""

    job: Job
    binding: Binding
    """The binding as it then stands."""
    decision: Decision | None = None
    """`None` if no decision was due."""
    holds: Holds = field(default_factory=dict)
    """The holds that change, by member. `None` releases one."""
    cause: str = ""
    """Why it was decided, in a few words."""
    moves: int = 0
    """How many bindings it takes replicas from that their owners did not ask to move."""
    unmade: Move = NO_MOVE
    """A move that is due, and is not made yet."""
    use: Amounts = field(default_factory=dict)
    """What it then requests, over all its targets."""
    keeps_room: bool = False
    """It waits under `moorage/keep-room`, and could fit one day."""
    deferred: bool = False
    """Under fair share it is the turn of a binding outside this wave, so it was not looked at."""
    spends: bool = False
    """The decision raises its use, so it stands only within its namespace's budgets."""

    @property
    def skipped(self) -> bool:
        return self.job.skipped

    @property
    def waiting(self) -> str:
        """Why a move that is due was not made."""
        return self.unmade.why

    @property
    def delayed(self) -> bool:
        """Whether it only waits for the limit on moves."""
        return self.unmade.delayed

    @property
    def able_since(self) -> Mapping[str, float]:
        return self.unmade.able_since

    @property
    def standing(self) -> str:
        """The heading that it is counted under. Waiting for room is no fault, by any reason."""
        if self.decision is None:
            as_before = self.skipped or (self.waiting and self.binding.scheduled)
            return outcome_of(self.binding, self.skipped)[0] if as_before else Reason.SUCCESS
        waits = self.decision.reason is Reason.SCHEDULER_ERROR and self.decision.lacks_room
        return Reason.UNSCHEDULABLE if waits else self.decision.reason

    @property
    def wake(self) -> Wake:
        wake, move = self._wake_to_decide(), self.unmade
        if not move.why:
            return wake
        room_in = tuple(sorted({*wake.room_in, *move.room_in}))
        return replace(
            wake, fleet=True, room_in=room_in, at=move.at, budget=wake.budget or move.over_budget
        )

    def _wake_to_decide(self) -> Wake:
        decision, follows = self.decision, not self.skipped and follows_fleet(self.binding)
        if decision is None or decision.reason is Reason.SUCCESS:
            return Wake(fleet=follows)
        if decision.reason is Reason.NO_CLUSTER_FIT:
            return Wake(True, decision.wanted, decision.shortfall)
        if decision.reason is Reason.QUOTA_EXCEEDED:
            return Wake(fleet=follows, budget=True)
        # A cluster that joins brings room too, and is in no list yet.
        follows = follows or decision.shortfall > 0
        timer: Literal["quick", "slow"] = "slow" if decision.lacks_room else "quick"
        return Wake(follows, decision.wanted, decision.shortfall, timer, self.keeps_room)
