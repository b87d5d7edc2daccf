"""A binding, with all that the scheduler remembers of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple, TypedDict

import orjson

from moorage.api.base import Json, to_seconds
from moorage.api.binding import MOVE, Binding
from moorage.api.events import stream_order
from moorage.api.quantity import Amounts
from moorage.api.workload import Workload
from moorage.place.inputs.demand import is_non_workload
from moorage.schedule.arrival import Sizing
from moorage.schedule.document import Document

AVOID_SECONDS = 600

_SEQUENCE_BITS = 20
_YOUNGEST = 2**63
"""The age of a binding from a file, which has neither a creation time nor an event."""


class State(StrEnum):
    DUE = "due"
    """It is to be looked at."""
    WAITING = "waiting"
    """For room or for its budget."""
    DEFERRED = "deferred"
    """For a timer, or for a change in its workload groups."""
    SETTLED = "settled"
    FINISHED = "finished"


class Order(NamedTuple):
    """The least is served first."""

    urgency: int
    """The priority, negated."""
    age: int
    namespace: str
    key: str


class Run(TypedDict):
    """What has been seen of a job's pods in one member."""

    nodes: dict[str, int]
    """By account, where they last ran."""
    succeeded: list[int]
    """How many of each part the member shows to have succeeded."""
    ended: list[int]
    """How many of each part have succeeded in this run, even if they have been deleted since."""
    idle_since: float | None
    """Since when it has had no pod at all."""


@dataclass(slots=True)
class Record:
    """It is replaced, and never changed. Its plain fields spare parsing the binding."""

    binding_document: Document[Binding]
    workload_document: Document[Workload]
    key: str
    namespace: str = ""
    priority: int = 0
    age: int = _YOUNGEST
    uid: str = ""
    generation: int | None = None
    targets: Sequence[str] = ()
    """Where it runs. One that has finished runs nowhere."""
    evicted: Sequence[str] = ()
    """Where it still runs under an eviction task, or until a move ends."""
    moving_since: float | None = None
    policy: str = ""
    groups: Sequence[str] = ()
    runs_pods: bool = False
    owner: str = ""
    """The workload that its pods belong to, once it is known to have some."""

    state: State = State.DUE
    queued_at: float = 0
    """When it became due."""
    event: str = "0-0"
    """Its newest event."""
    answered: str = ""
    """The newest event that a result covers."""
    reason: str = ""
    """The heading that its last outcome is counted under."""
    attempts: int = 0
    """Failed decisions in a row."""
    likeness: str = ""
    """Equal among waiting bindings for which one failure stands. Empty if it has no like."""
    short_since: float | None = None
    """Since when it has lacked room."""
    keeps_room: bool = False
    """It lacks room under `moorage/keep-room`."""
    follows_fleet: bool = False
    fleet: str | None = None
    """The version of the fleet when it was last looked at."""

    size: str = ""
    """The `size_digest` of what was last placed, if that is known."""
    requests: Amounts = field(default_factory=dict)
    """What one unit of that asked for."""
    before_resize: Json = field(default_factory=dict)
    """Its `targets`, `size` and `requests`, until its source has taken a resize's move in."""
    held_in: Sequence[str] = ()
    """At least the members where it has a hold."""
    use: Amounts | None = None
    """What its namespace's budget counts for it. `None` until it has been sized."""
    has_pods_left: bool = False
    """Its use counts pods that it no longer asks for, until they go."""
    classes: Sequence[str] = ()
    """The names of its PriorityClasses."""
    preemptible: bool = False
    never_preempts: bool = False
    preempted_by: str = ""
    """The binding that took its room, until it is placed again."""
    preempted_generation: int | None = None
    stuck: Mapping[str, int] = field(default_factory=dict)
    """Replicas that cannot start, by cluster."""
    avoids: Mapping[str, float] = field(default_factory=dict)
    """Until when it gets no more in each cluster where replicas could not start."""
    stays: str = ""
    """Why a move that is due has not been made."""
    delayed: bool = False
    """That move waits only for the limit on moves."""
    able_since: Mapping[str, float] = field(default_factory=dict)
    """For `moorage/failback`: since when each earlier affinity term could take it."""
    statuses: Mapping[str, int] = field(default_factory=dict)
    """A digest of what each cluster last reported of its pods."""
    healthy: Sequence[str] = ()
    domains: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By cluster, the node labels of the topology domains that its pods were given."""

    is_job: bool = False
    limit: int | None = None
    """Its time limit, with its grace period."""
    ends_at: float | None = None
    backfilled: bool = False
    """It was given kept room, since it would end before its keeper could start."""
    overdue: bool = False
    """It was backfilled and has not ended in time."""
    runs: Mapping[str, Run] = field(default_factory=dict)
    """By member, once one of its pods has had a node there."""
    finished_at: float | None = None
    history: str = ""
    sizing: Sizing | None = None
    """From its event, until it is first decided. It is not stored."""

    @staticmethod
    def of(binding: Binding, workload: Workload | None = None, **remembered: Any) -> "Record":
        documents = Document(Binding, binding), Document(Workload, workload)
        return Record(*documents, binding.key, **_derived(binding) | remembered)

    def with_binding(self, binding: Binding, **changes: Any) -> "Record":
        derived = _derived(binding)
        derived["runs_pods"] |= self.runs_pods  # Its workload may have pods that it does not list.
        return self.but(binding_document=Document(Binding, binding), **derived | changes)

    def avoiding(self, clusters: Iterable[str], now: float) -> "Record":
        return self.but(avoids={**self.avoids, **dict.fromkeys(clusters, now + AVOID_SECONDS)})

    def but(self, **changes: Any) -> "Record":
        """As `dataclasses.replace`, in a fifth of the time."""
        other = Record(*_values(self))
        for name, value in changes.items():
            setattr(other, name, value)
        return other

    @property
    def binding(self) -> Binding:
        return self.binding_document.model

    @property
    def workload(self) -> Workload | None:
        document = self.workload_document
        return None if document.is_empty else document.model

    @property
    def order(self) -> Order:
        return Order(-self.priority, self.age, self.namespace, self.key)

    @property
    def is_queued(self) -> bool:
        return self.state in (State.DUE, State.WAITING)

    def indexes(self) -> Iterator[str]:
        """The sets by which commands find it."""
        yield from (f"targets:{name}" for name in self.targets)
        yield from (f"evicted:{name}" for name in self.evicted)
        if self.targets:
            yield from (f"peers:{group}" for group in self.groups)
            yield from ["preemptible"] * self.preemptible
            yield from ["timed"] * (self.ends_at is not None)
        if self.is_queued:
            yield "queued"

    def state_json(self) -> bytes:
        values = zip(_DEFAULTS.items(), _state(self), strict=True)
        return orjson.dumps({name: value for (name, default), value in values if value != default})

    def objects_json(self) -> bytes:
        """Lines: the binding, its workload, and then its history."""
        texts = self.binding_document.text, self.workload_document.text, self.history.encode()
        return b"\n".join(texts)

    @staticmethod
    def from_json(state: bytes, objects: bytes | Callable[[], bytes]) -> "Record":
        """Given a function, it has no history, and its objects are read when they are needed."""
        data = _DEFAULTS | orjson.loads(state) | {"history": "", "sizing": None}
        data["state"] = State(data["state"])
        if callable(objects):
            binding = Document(Binding, text=lambda: objects().split(b"\n")[0])
            workload = Document(Workload, text=lambda: objects().split(b"\n")[1])
        else:
            first, second, history = objects.split(b"\n", 2)
            binding, workload = Document(Binding, text=first), Document(Workload, text=second)
            data["history"] = history.decode()
        # By position, since Python is slow to match so many keywords that were read from text.
        return Record(binding, workload, *data.values())


_DEFAULTS = {
    each.name: each.default if each.default_factory is MISSING else each.default_factory()
    for each in fields(Record)
    if each.name not in ("binding_document", "workload_document", "history", "sizing")
}
_state, _values = attrgetter(*_DEFAULTS), attrgetter(*(each.name for each in fields(Record)))


def arrival_of(event_id: str) -> int:
    """The age of a binding that has no `creationTimestamp`, by its first event."""
    return _age(*stream_order(event_id))


def _age(milliseconds: int, sequence: int) -> int:
    age = max(milliseconds, 0) << _SEQUENCE_BITS | min(sequence, 2**_SEQUENCE_BITS - 1)
    return min(age, _YOUNGEST - 1)


def _derived(binding: Binding) -> Json:
    metadata, spec, live = binding.metadata, binding.spec, not binding.is_finished
    found: Json = {
        "namespace": binding.namespace,
        "priority": binding.priority,
        "uid": metadata.uid,
        "generation": metadata.generation,
        "targets": tuple(sorted(binding.targets)) if live else (),
        "evicted": tuple(task.from_cluster for task in spec.graceful_eviction_tasks if live),
        "moving_since": None,
        "policy": binding.policy,
        "groups": tuple(binding.groups.values()) if live else (),
        "runs_pods": not is_non_workload(binding),
    }
    if live and MOVE in metadata.annotations and (overlap := binding.overlap):
        found["evicted"] += tuple(name for name in overlap.old if name not in found["targets"])
        found["moving_since"] = to_seconds(overlap.since)
    if metadata.creation_timestamp:
        found["age"] = _age(int(to_seconds(metadata.creation_timestamp)) * 1000, 0)
    return found
