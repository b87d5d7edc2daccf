"""What a wave made of one binding."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from moorage.api.binding import Binding, Reason
from moorage.api.quantity import Amounts
from moorage.estimate.facts import Debits
from moorage.estimate.member.hold import Hold
from moorage.place.decision import Decision, Wake
from moorage.place.standing import outcome_of
from moorage.place.steps.due import follows_fleet
from moorage.place.steps.moving import NO_MOVE, Move
from moorage.place.steps.record import PREEMPTED_BY, preempted_by
from moorage.place.wave.jobs import Entry, Job

Holds = Mapping[str, Hold | None]

_MOST_NAMED = 3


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
    victims: tuple["Outcome", ...] = ()
    """The bindings that it preempts. They stand or fall with it, and are then decided again."""
    credit: Mapping[str, Debits] = field(default_factory=dict)
    """By member, what the victims' pods take. Its holds may overdraw each account by that much."""
    again_at: float | None = None
    """When to look at it once more, in the light of what this wave has changed."""
    deferred: bool = False
    """It was not looked at, since it is the turn of a binding that this wave cannot decide."""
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
    def preemptible(self) -> bool:
        """Whether another binding may take the room that it then has."""
        return self.job.is_preemptible and bool(self.binding.spec.clusters)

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
        if move.why or self.again_at:
            wake.room_in = tuple(sorted({*wake.room_in, *move.room_in}))
            wake.fleet, wake.at = True, self.again_at or move.at
            wake.budget |= move.over_budget
        return wake

    def entry(self) -> Entry:
        """How the next wave would find the binding."""
        entry = self.job.entry
        if self.deferred:
            return entry
        held_in = [n for n in dict.fromkeys([*entry.held_in, *self.holds]) if self.holds.get(n, n)]
        entry = replace(entry, binding=self.binding, held_in=held_in, use=self.use, stuck={})
        return replace(entry, fleet_changed=bool(self.waiting), new_event=False)

    def remarks(self) -> list[str]:
        """Sentences to follow Karmada's message, before the decision is recorded."""
        job, said = self.job, []
        if targets := self.decision and self.decision.targets:
            said += job.notes(targets)[:_MOST_NAMED]
            before = self.binding.targets if job.entry.stuck else {}
            if left := [n for n in job.entry.stuck if targets.get(n, -1) < before.get(n, -1)]:
                said.append(f"Moved from {', '.join(left)}, where its pods could not start.")
        if self.victims:
            named = [victim.binding.key for victim in self.victims[:_MOST_NAMED]]
            more = f" and {n} more" if (n := len(self.victims) - len(named)) else ""
            said.append(f"It preempted {', '.join(named)}{more}.")
        if winner := preempted_by(self.binding):
            said.append(f"{PREEMPTED_BY}{winner}.")
        return said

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
