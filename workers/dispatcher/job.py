"""All that the dispatcher knows of one job, and the one thing that it is to do for it next."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from moorage.api.base import Json
from moorage.api.events import Event, stream_order
from moorage.api.kinds.expression import dig
from moorage.api.kinds.kind import End, path_of
from moorage.api.kinds.table import end_of, kind_of
from moorage.schedule.record import Record
from moorage.workers.dispatcher.marks import FINALIZER, Name, Phase, Run, is_being_deleted

COPY_DELETED = "Its copy in {} was deleted."


class Refusal(NamedTuple):
    until: float
    why: str


@dataclass(slots=True)
class Job:
    """What the hub, the members and Redis say of it is filled in before each look."""

    name: Name
    hub: Json = field(default_factory=dict)
    run: Run | None = None
    copies: Mapping[str, Json] = field(default_factory=dict)
    record: Record | None = None

    inputs: object = None
    event: Event | None = None
    """Its binding, as made from `inputs`."""
    fault: str = ""
    """Why it has none."""
    sent: str = ""
    """The ID of the last event that was published for it, or `*` while one waits to be."""
    is_current: bool = False
    """Its record answers its binding as it now is."""

    refusals: dict[str, Refusal] = field(default_factory=dict)
    has_lost_its_room: bool = False
    has_carried: bool = False
    is_gone: bool = False
    """A request has confirmed that its member has no copy."""
    status: Json | None = None
    """As last written. The hub may have kept less."""
    is_busy: bool = False
    failures: int = 0

    @property
    def copy(self) -> Json | None:
        return self.copies.get(self.run.member) if self.run else None

    @property
    def targets(self) -> Set[str]:
        return set(self.record.targets) if self.record else set()

    @property
    def is_answered(self) -> bool:
        if not self.sent or self.sent == "*":
            return not self.sent
        return bool(self.record) and stream_order(self.answered) >= stream_order(self.sent)

    @property
    def answered(self) -> str:
        return (self.record and self.record.answered) or "0-0"

    @property
    def is_suspended(self) -> bool:
        kind = kind_of(self.hub["apiVersion"], self.hub["kind"])
        return bool(kind and kind.suspend and dig(self.hub, path_of(kind.suspend)) is True)

    @property
    def end(self) -> End | None:
        """Stopping a copy may fail it, so a failure then says nothing of the job."""
        if end := _end_of(self.hub):
            return end
        if self.run and self.run.phase is Phase.LOST:
            reason = "Succeeded" if _has(self.hub, "SuccessCriteriaMet") else "Failed"
            return End.parse({"reason": reason, "message": COPY_DELETED.format(self.run.member)})
        end = _end_of(self.copy) if self.copy else None
        is_stopping = self.run is not None and self.run.phase is Phase.STOPPING
        return None if end and is_stopping and end.reason != "Succeeded" else end


class Do(Enum):
    CLAIM = auto()
    """Note its run in the hub, if its room is still held."""
    NOTE = auto()
    CREATE = auto()
    DELETE = auto()
    CONFIRM = auto()
    """Ask the member whether the copy is gone, since a watch may be behind."""


class Step(NamedTuple):
    do: Do
    member: str = ""
    run: Run | None = None
    """What to note in the hub."""


def next_step(job: Job, known: Set[str], lost: Set[str]) -> Step | None:
    """`known` are the members whose copies are certain, and `lost` those that were given up."""
    run = job.run
    if run is None:
        return _without_a_run(job, known)
    for member in sorted(known & job.copies.keys() - {run.member}):
        if not is_being_deleted(job.copies[member]):  # A member that was given up has come back.
            return Step(Do.DELETE, member)
    if run.member not in known:
        is_over = job.end is not None and not is_being_deleted(job.hub)
        return Step(Do.NOTE) if run.member in lost and not is_over else None
    if is_being_deleted(job.hub) or (run.phase is Phase.STOPPING and not job.end):
        return _stopping(job, run)
    return None if job.end else _running(job, run, lost)


def _without_a_run(job: Job, known: Set[str]) -> Step | None:
    if found := sorted(known & job.copies.keys()):
        phase = Phase.STOPPING if is_being_deleted(job.copies[found[0]]) else Phase.STARTED
        return Step(Do.NOTE, run=Run(found[0], phase))
    if is_being_deleted(job.hub):
        return Step(Do.NOTE) if FINALIZER in job.hub["metadata"]["finalizers"] else None
    may_start = job.is_current and not (job.end or job.is_suspended or job.has_lost_its_room)
    members = sorted(job.targets & known - job.refusals.keys()) if may_start else ()
    return Step(Do.CLAIM, run=Run(members[0], Phase.STARTING)) if members else None


def _stopping(job: Job, run: Run) -> Step | None:
    """A copy is deleted in the foreground, so it goes only after its pods."""
    if job.copy:
        return None if is_being_deleted(job.copy) else Step(Do.DELETE, run.member)
    return Step(Do.NOTE) if job.is_gone else Step(Do.CONFIRM, run.member)


def _running(job: Job, run: Run, lost: Set[str]) -> Step | None:
    def note(phase: Phase) -> Step:
        return Step(Do.NOTE, run=Run(run.member, phase))

    if job.copy and is_being_deleted(job.copy):
        return note(Phase.LOST)
    if job.copy is None and run.phase is Phase.STARTED:
        return note(Phase.LOST) if job.is_gone else Step(Do.CONFIRM, run.member)
    # A Job may not start again once its end is certain.
    is_ending = _has(job.hub, "FailureTarget") or _has(job.hub, "SuccessCriteriaMet")
    if _must_leave(job, run.member, lost) and not is_ending:
        return note(Phase.STOPPING)
    if run.phase is Phase.STARTED:
        return None
    if job.copy and job.has_carried:
        return note(Phase.STARTED)
    is_placed = job.is_current and run.member in job.targets
    return Step(Do.CREATE, run.member) if job.copy or is_placed else None


def _must_leave(job: Job, member: str, lost: Set[str]) -> bool:
    """Only for a decision. A binding that Redis has merely lost is put back instead."""
    if job.is_suspended or member in job.refusals or member in lost:
        return True
    if job.copy is None and (job.fault or (job.is_current and member not in job.targets)):
        return True
    record = job.record
    is_decided = record is not None and bool(record.targets or record.preempted_by)
    return is_decided and job.is_answered and member not in job.targets


def _end_of(obj: Json) -> End | None:
    return end_of(obj["apiVersion"], obj["kind"], obj.get("status"))


def _has(obj: Json, condition: str) -> bool:
    conditions = dig(obj, ("status", "conditions")) or ()
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)
