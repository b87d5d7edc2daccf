"""One look at one binding: whether it is due, what it demands, and where it may go."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import orjson

from moorage.api.binding import Binding
from moorage.api.errors import InvalidInput
from moorage.api.workload import PREEMPTIBLE
from moorage.estimate.pods.shape import Demand
from moorage.estimate.pods.size import pod_requests
from moorage.estimate.room.topology import pinned
from moorage.estimate.wave.wave_room import RoomRequest
from moorage.place.decision import Groups, Situation
from moorage.place.inputs.demand import (
    is_multi_component,
    is_set,
    owner_of,
    units,
    without_requests,
)
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.job import Job
from moorage.place.inputs.options import Options, options_from
from moorage.place.inputs.overrides import Overridden
from moorage.place.inputs.placement import is_one_cluster
from moorage.place.inputs.priority_classes import annotations_for
from moorage.place.inputs.variants import may_vary, variants_of
from moorage.place.steps.ask import is_indivisible, minds_room
from moorage.place.steps.decide import candidates
from moorage.place.steps.due import FLEET_CHANGED, is_left_alone, why_due
from moorage.place.steps.moving import STUCK, may_move
from moorage.place.steps.overlap import CALLED_OFF, Mover
from moorage.place.steps.record import record_suspension
from moorage.schedule.arrival import Sizing
from moorage.schedule.record import Record
from moorage.schedule.snapshot import Snapshot

NOT_OVERRIDDEN = Overridden()
RESIZED = "its pods changed"
NO_PODS = "none"
"""The size of a suspended workload, so that all its pods need room once it resumes."""


@dataclass(slots=True)
class Attempt:
    record: Record
    binding: Binding
    """As the record has it, unless it has just resumed or had its move called off."""
    skipped: bool = False
    fault: str = ""
    crashed: bool = False
    """Looking at it has ended the scheduler or stalled an estimate, so it is seldom retried."""
    due: str = ""
    """Why it is to be decided, if it is."""
    resized: bool | None = False
    """Whether its pods changed size. `None` when only its running pods can tell."""
    options: Options | None = None
    demand: Demand | None = None
    ranked_by: Demand | None = None
    """What its room is counted in, where that is not what it holds."""
    clusters: Sequence[str] = ()
    """Those whose room must be estimated."""
    movable: bool = False
    """Moorage would move it of its own accord, if it has somewhere to go."""
    overridden: Overridden = NOT_OVERRIDDEN
    unsized: str = ""
    """Why the pods that it runs are not counted."""
    is_suspended: bool = False
    classes: Sequence[str] = ()
    job: Job | None = None

    @property
    def is_called_off(self) -> bool:
        """Its record and binding are then as they stood before the move."""
        return self.due == CALLED_OFF

    @property
    def is_counted(self) -> bool:
        return bool(self.demand and (self.due or self.movable or self.resized is not False))

    @property
    def is_preemptible(self) -> bool:
        options = self.options
        return bool(
            options and options.preemptible and self.demand and minds_room(self.binding, options)
        )

    @property
    def demands(self) -> set[Demand]:
        """All that its room is counted in."""
        counted = self.demand, self.ranked_by, *self.overridden.demands.values()
        return set(filter(None, counted)) if self.is_counted else set()

    def demand_in(self, cluster: str) -> Demand:
        assert self.demand is not None, "only what runs pods has room"
        return self.overridden.demands.get(cluster, self.demand)

    def pods_in(self, cluster: str, units: int) -> list[int]:
        """How many pods of each part it runs there, less those that have ended for good."""
        pods = [each * units for _, each in self.demand_in(cluster).parts if each]
        if self.job is None or cluster not in self.record.targets:
            return pods
        run = self.record.runs.get(cluster)
        ended = run["ended"] if run and len(run["ended"]) == len(pods) else [0] * len(pods)
        if len(pods) == len(self.record.targets) == 1:
            ended = [max(ended[0], self.job.ended)]
        fewer = (max(count - self.job.spare, 0) for count in ended)
        return [max(wanted - gone, 0) for wanted, gone in zip(pods, fewer, strict=True)]

    def notes(self, clusters: Iterable[str]) -> list[str]:
        """What is amiss with its size in these clusters."""
        if self.unsized:
            return [f"Its pods are not counted: {self.unsized}."]
        notes = self.overridden.notes
        return (
            [f"In {name}, {note}." for name in clusters for note in notes.get(name, ())]
            if notes
            else []
        )


def prepare(record: Record, snapshot: Snapshot) -> Attempt:
    if is_left_alone(record.binding, snapshot.rules):
        return Attempt(record, record.binding, skipped=True)
    try:
        return _prepare(record, snapshot)
    except Exception as error:  # One binding's fault must not cost the others their decisions.
        return Attempt(record, record.binding, fault=describe_fault(error))


def describe_fault(error: Exception) -> str:
    return str(error) if isinstance(error, InvalidInput) else f"internal fault: {error!r}"


def _prepare(record: Record, snapshot: Snapshot) -> Attempt:
    binding, fleet, rules = record.binding, snapshot.fleet, snapshot.rules
    sizing = record.sizing or Sizing.of(binding, record.workload)
    if sizing.is_suspended:
        return Attempt(record, binding, skipped=True, is_suspended=True)
    demand, unsized, binding = sizing.demand, sizing.unsized, record_suspension(binding, None)
    options = options_from(_annotations(binding, sizing, snapshot), sizing.runs_pods, rules)
    due = ""
    overlap = None if record.moving_since is None else binding.overlap
    if overlap and (
        before := mover_of(record, demand, options, fleet).called_off(binding, overlap)
    ):
        record = record.with_binding(before, size=overlap.size, requests=overlap.requests)
        binding, due = before, CALLED_OFF
    leaves_whole = bool(record.stuck) and is_one_cluster(binding.spec.placement)
    movable = leaves_whole or may_move(binding, fleet, options)
    # Components are always held as a set, though Karmada ranks copies with no regard to requests.
    is_sized = options.strict or movable or is_set(binding) or is_indivisible(binding, options)
    ranked_by = without_requests(binding) if is_multi_component(binding) and not is_sized else None
    due = (
        due
        or why_due(
            binding,
            fleet,
            fleet_changed=record.fleet != fleet.version,
            new_event=record.event != record.answered,
            options=options,
        )
        or (STUCK if record.stuck and not leaves_whole else "")
    )
    if due == FLEET_CHANGED:
        due = fleet.changes_since(record.fleet) or due
    if unsized and due and minds_room(binding, options):
        raise InvalidInput(f"its placement respects room, but {unsized}")
    resized: bool | None = False
    if demand and binding.spec.clusters and minds_room(binding, options):
        resized = record.size != size_digest(demand) if record.size else None
    counted = demand and (due or movable or resized is not False)
    clusters = candidates(binding, fleet, every_term=movable) if counted else ()
    overridden = NOT_OVERRIDDEN
    if demand and may_vary(binding, fleet):
        names = clusters or binding.targets.keys() & fleet.clusters.keys()
        overridden = variants_of(binding, record.workload, names, fleet, snapshot.member)
    if demand and record.domains and not resized:
        overridden = in_their_domains(overridden, demand, record.domains)
    return Attempt(
        record,
        binding,
        due=due,
        resized=resized,
        options=options,
        demand=demand,
        ranked_by=ranked_by,
        clusters=clusters,
        movable=movable,
        overridden=overridden,
        unsized=unsized,
        classes=sizing.classes,
        job=sizing.job,
    )


def _annotations(binding: Binding, sizing: Sizing, snapshot: Snapshot) -> dict[str, str]:
    """What an admin says of its class or its namespace overrules what it says itself."""
    found = sizing.annotations | binding.metadata.annotations
    if snapshot.classes:
        found |= annotations_for(sizing.classes, snapshot.classes)
    if any(budget.is_preemptible for budget in snapshot.budgets.get(binding.namespace, ())):
        found[PREEMPTIBLE] = "true"
    return found


def in_their_domains(
    found: Overridden, demand: Demand, domains: Mapping[str, Mapping[str, str]]
) -> Overridden:
    there = {n: pinned(found.demands.get(n, demand), labels) for n, labels in domains.items()}
    return replace(found, demands=found.demands | there)


def mover_of(record: Record, demand: Demand | None, options: Options, fleet: Fleet) -> Mover:
    return Mover(fleet, options, record.workload, size_digest(demand) if demand else "")


def situation_of(
    attempt: Attempt, rooms: Mapping[str, int], groups: Groups, now: float, resized: bool = False
) -> Situation:
    record = attempt.record
    avoided = {name for name, until in record.avoids.items() if until > now}
    return Situation(rooms, groups, resized, record.stuck, avoided)


def room_request(attempt: Attempt, replacing: bool = False) -> RoomRequest:
    assert attempt.demand is not None
    binding = attempt.binding
    current = units(binding, binding.targets)
    return RoomRequest(
        binding.key,
        owner_of(binding),
        attempt.demand,
        current,
        attempt.record.held_in,
        replacing,
        attempt.overridden.demands,
        old_requests=attempt.record.requests,
    )


@lru_cache(maxsize=4096)
def size_digest(demand: Demand) -> str:
    """Changes with the pods' requests or node claim, and with nothing else."""
    sizes = []
    for shape, pods in demand.parts:
        spec = shape.spec
        affinity = spec.affinity and spec.affinity.node_affinity
        required = affinity.required.to_dict() if affinity and affinity.required else None
        tolerations = [toleration.to_dict() for toleration in spec.tolerations]
        sizes.append([pods, pod_requests(spec), spec.node_selector, required, tolerations])
    text = orjson.dumps(sizes, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(text, digest_size=8).hexdigest()
