"""What a wave made of one binding."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.api.binding import Binding, Reason
from moorage.api.events import ResultType
from moorage.api.quantity import Amounts
from moorage.estimate.member.hold import Hold
from moorage.place.decision import Cause, Decision
from moorage.place.inputs.demand import is_divided
from moorage.place.standing import SHORT_OF_ROOM, outcome_of
from moorage.place.steps.moving import NO_MOVE, Move
from moorage.place.steps.record import PREEMPTED_BY
from moorage.schedule.attempt import Attempt
from moorage.schedule.wake import Wake

Holds = Mapping[str, Hold | None]

_MOST_NAMED = 3


@dataclass(slots=True)
class Outcome:
    """Each phase of the wave fills in its part."""

    attempt: Attempt
    binding: Binding
    """The binding as it then stands."""
    decision: Decision | None = None
    """`None` if no decision was due."""
    holds: Holds = field(default_factory=dict)
    """The holds that change, by member. `None` releases one."""
    why: str = ""
    """Why it was decided, in a few words."""
    cause: Cause = Cause.DUE
    moves: int = 0
    """How many bindings it takes replicas from that their owners did not ask to move."""
    unmade: Move = NO_MOVE
    """A move that is due, and is not made yet."""
    victims: tuple["Outcome", ...] = ()
    """The bindings that it preempts. They are then decided again."""
    use: Amounts = field(default_factory=dict)
    """What it then requests, over all its targets."""
    has_pods_left: bool = False
    backfilled: bool = False
    wake: Wake = field(default_factory=Wake)
    likeness: str = ""
    """Of a failure: equal for the bindings that would fail in the same way."""

    @property
    def skipped(self) -> bool:
        return self.attempt.skipped

    @property
    def waiting(self) -> str:
        """Why a move that is due was not made."""
        return self.unmade.why

    @property
    def has_failed(self) -> bool:
        return self.decision is not None and self.decision.reason is not Reason.SUCCESS

    @property
    def standing(self) -> str:
        """The heading that it is counted under."""
        if self.decision is None:
            as_before = self.skipped or (self.waiting and self.binding.scheduled)
            return outcome_of(self.binding, self.skipped)[0] if as_before else Reason.SUCCESS
        return self.decision.reason

    @property
    def result_type(self) -> ResultType:
        if self.skipped:
            return ResultType.SKIPPED
        return ResultType.DECIDED if self.decision else ResultType.UNCHANGED

    def remarks(self, short: Mapping[str, int]) -> list[str]:
        """Sentences to follow Karmada's message. `short` has the units that found no room."""
        attempt, stuck, said = self.attempt, self.attempt.record.stuck, []
        if targets := self.decision and self.decision.targets:
            said += attempt.notes(targets)[:_MOST_NAMED]
            before = self.binding.targets if stuck else {}
            if left := [name for name in stuck if targets.get(name, -1) < before.get(name, -1)]:
                said.append(f"Moved from {', '.join(left)}, where its pods could not start.")
        if short:
            said.append(f"{SHORT_OF_ROOM}{_shortages(short, is_divided(self.binding))}.")
        if self.victims:
            named = [victim.binding.key for victim in self.victims[:_MOST_NAMED]]
            more = f" and {n} more" if (n := len(self.victims) - len(named)) else ""
            said.append(f"It preempted {', '.join(named)}{more}.")
        if winner := attempt.record.preempted_by:
            said.append(f"{PREEMPTED_BY}{winner}.")
        return said


def _shortages(short: Mapping[str, int], are_replicas: bool) -> str:
    named = [
        f"{name} by {units} replica{'s' * (units > 1)}" if are_replicas else f"{name} by its copy"
        for name, units in sorted(short.items())[:_MOST_NAMED]
    ]
    more = f", and {n} more clusters" if (n := len(short) - len(named)) else ""
    return ", ".join(named) + more
