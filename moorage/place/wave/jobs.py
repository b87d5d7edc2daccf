"""What a wave has to do for each binding, and what it must ask of each cluster first."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from moorage.api.binding import Binding
from moorage.api.errors import InvalidInput
from moorage.api.quantity import Amounts
from moorage.api.workload import Workload
from moorage.estimate.pods.shape import Demand
from moorage.estimate.pods.size import pod_requests
from moorage.estimate.wave.wave_room import RoomRequest
from moorage.place.decision import Rules
from moorage.place.inputs.demand import (
    demand_of,
    is_divided,
    is_multi_component,
    is_set,
    owner_of,
    units,
    without_requests,
)
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import Options, options_of
from moorage.place.inputs.overrides import Overridden
from moorage.place.inputs.placement import BY_ROOM, is_one_cluster, strategy_of
from moorage.place.steps.decide import candidates
from moorage.place.steps.due import is_left_alone, why_due
from moorage.place.steps.moving import STUCK, may_move

NOT_OVERRIDDEN = Overridden()


@dataclass(slots=True)
class Entry:
    """A binding in a wave, with what is remembered of it."""

    binding: Binding
    workload: Workload | None = None
    fleet_changed: bool = True
    new_event: bool = True
    """No result covers its last event yet."""
    arrival: str = ""
    """Its place among the bindings that have no `creationTimestamp`."""
    more_behind: bool = False
    """Its namespace's next binding in the queue did not fit in this wave."""
    held_in: Sequence[str] = ()
    placed_size: str = ""
    """The `size_digest` of what was last placed, if that is known."""
    use: Amounts | None = None
    """What the snapshot counts for it in its namespace's use. `None` if it is not counted yet."""
    stuck: Mapping[str, int] = field(default_factory=dict)
    able_since: Mapping[str, float] = field(default_factory=dict)
    """As the last wave left it, for `moorage/failback`."""
    claiming: bool = False
    """It has been waiting for room, and its time to keep freed room has not run out."""
    passenger: bool = False
    """It is here only to keep room. Whatever is decided for it is not committed."""
    fault: str = ""
    """Why it is to fail without being looked at."""


@dataclass(slots=True)
class Job:
    entry: Entry
    skipped: bool = False
    fault: str = ""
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

    @property
    def is_counted(self) -> bool:
        return bool(self.demand and (self.due or self.movable or self.resized is not False))

    @property
    def is_preemptible(self) -> bool:
        options, binding = self.options, self.entry.binding
        if not (options and options.preemptible and self.demand):
            return False
        by_room = strategy_of(binding.spec.placement) in BY_ROOM
        return options.strict or (by_room and (is_divided(binding) or is_set(binding)))

    def demand_in(self, cluster: str) -> Demand:
        assert self.demand is not None, "only what runs pods has room"
        return self.overridden.demands.get(cluster, self.demand)

    def notes(self, clusters: Iterable[str]) -> list[str]:
        """What is amiss with its overrides in these clusters."""
        notes = self.overridden.notes
        return (
            [f"In {name}, {note}." for name in clusters for note in notes.get(name, ())]
            if notes
            else []
        )


def prepare(entry: Entry, fleet: Fleet, rules: Rules) -> Job:
    if is_left_alone(entry.binding, rules):
        return Job(entry, skipped=True)
    if entry.fault:
        return Job(entry, fault=entry.fault)
    try:
        return _prepare(entry, fleet, rules)
    except Exception as error:  # One binding's fault must not cost the others their decisions.
        return Job(entry, fault=describe_fault(error))


def describe_fault(error: Exception) -> str:
    return str(error) if isinstance(error, InvalidInput) else f"internal fault: {error!r}"


def _prepare(entry: Entry, fleet: Fleet, rules: Rules) -> Job:
    binding = entry.binding
    options = options_of(binding, entry.workload, rules)
    demand = demand_of(binding, entry.workload)
    leaves_whole = bool(entry.stuck) and is_one_cluster(binding.spec.placement)
    movable = leaves_whole or may_move(binding, fleet, options)
    # Components are always held as a set, though Karmada's ranking may ignore their requests.
    unsized = is_multi_component(binding) and not is_set(binding, options.strict or movable)
    ranked_by = without_requests(binding) if unsized else None
    due = why_due(
        binding,
        fleet,
        fleet_changed=entry.fleet_changed,
        new_event=entry.new_event,
        options=options,
    ) or (STUCK if entry.stuck and not leaves_whole else "")
    resized: bool | None = False
    if options.strict and demand and binding.spec.clusters:
        resized = entry.placed_size != size_digest(demand) if entry.placed_size else None
    counted = demand and (due or movable or resized is not False)
    clusters = candidates(binding, fleet, every_term=movable) if counted else ()
    overridden = NOT_OVERRIDDEN
    if fleet.overrides.policies and demand:
        names = clusters or binding.targets.keys() & fleet.clusters.keys()
        overridden = fleet.overrides.demands(binding, entry.workload, names)
    return Job(
        entry, False, "", due, resized, options, demand, ranked_by, clusters, movable, overridden
    )


def room_request(job: Job, binding: Binding, replacing: bool = False) -> RoomRequest:
    """The job's call on room, given the targets of `binding`."""
    assert job.demand is not None
    current = units(binding, binding.targets)
    return RoomRequest(
        binding.key,
        owner_of(binding),
        job.demand,
        current,
        job.entry.held_in,
        replacing,
        job.overridden.demands,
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


@dataclass(frozen=True)
class Questions:
    """A wave's distinct demands, and the indexes of those that each cluster is asked about."""

    demands: Sequence[Demand]
    asked: Mapping[str, Sequence[int]]

    @staticmethod
    def of(jobs: Iterable[Job]) -> "Questions":
        indexes: dict[Demand, int] = {}
        by_candidates: dict[tuple[str, ...], set[int]] = defaultdict(set)
        asked: dict[str, set[int]] = defaultdict(set)
        for job in jobs:
            if job.is_counted:
                wanted = by_candidates[tuple(job.clusters)]
                for demand in filter(None, (job.demand, job.ranked_by)):
                    wanted.add(indexes.setdefault(demand, len(indexes)))
                for cluster, demand in job.overridden.demands.items():
                    asked[cluster].add(indexes.setdefault(demand, len(indexes)))
        for clusters, wanted in by_candidates.items():
            for cluster in clusters:
                asked[cluster] |= wanted
        return Questions(list(indexes), {name: sorted(asked[name]) for name in sorted(asked)})

    def to_json(self) -> bytes:
        return orjson.dumps({"demands": [d.to_dict() for d in self.demands], "asked": self.asked})

    @staticmethod
    def from_json(text: bytes) -> "Questions":
        data = orjson.loads(text)
        return Questions([Demand.from_dict(demand) for demand in data["demands"]], data["asked"])
