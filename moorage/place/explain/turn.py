"""A binding's turn in the queue, played through: what those ahead keep, and what it would do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from moorage.api.base import MAX_COUNT
from moorage.api.quantity import Amounts
from moorage.place.decision import Situation
from moorage.place.wave.deciding import Wave
from moorage.place.wave.jobs import Job, prepare, room_request
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.plan import counted_room
from moorage.place.wave.rooms import rooms_of
from moorage.place.wave.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Kept:
    """Room that a waiting binding keeps in one cluster."""

    binding: str
    cluster: str
    resources: Amounts
    from_equals: bool
    """From every binding behind it, and not only from those of lower priority."""


@dataclass(slots=True)
class Turn:
    wave: Wave
    outcome: Outcome
    situation: Situation
    """With the room that is left to it."""
    free: Mapping[str, int]
    """Its room if nobody kept any."""
    kept_from_it: list[Kept] = field(default_factory=list)
    kept_by_it: list[Kept] = field(default_factory=list)


def turn_of(job: Job, snapshot: Snapshot) -> Turn:
    binding = job.entry.binding
    others = [other for other in _keepers(snapshot) if other.entry.binding.key != binding.key]
    room = counted_room([*others, replace(job, due="asked")], snapshot)
    request = room_request(job, binding) if job.demand else None
    resized = bool(
        request and (job.resized or (job.resized is None and room.runs_another_shape(request)))
    )

    def rooms() -> dict[str, int]:
        if request is None:
            return {}
        plain = replace(request, replacing=resized)
        grown = room.with_new_nodes(plain, snapshot.fleet.with_pools, MAX_COUNT)
        return rooms_of(job, grown or plain, room, exact=True)

    wave, free = Wave(snapshot, room), rooms()
    found: list[tuple[Situation, list[Kept]]] = []

    def is_behind(other: Job) -> bool:
        if other is not job:
            return bool(found)
        wave.keepers.keep_from(job)
        found.append((Situation(rooms(), snapshot.groups, resized), list(_kept(wave))))
        return False

    (outcome,) = wave.run([*others, job], is_behind)
    wave.keepers.keep_from(None)
    own = [kept for kept in _kept(wave) if kept.binding == binding.key]
    return Turn(wave, outcome, found[0][0], free, found[0][1], own)


def kept_room(snapshot: Snapshot) -> list[Kept]:
    """All that the waiting bindings keep, in the order in which they are served."""
    keepers = _keepers(snapshot)
    wave = Wave(snapshot, counted_room(keepers, snapshot))
    list(wave.run(keepers))
    wave.keepers.keep_from(None)
    return list(_kept(wave))


def _keepers(snapshot: Snapshot) -> list[Job]:
    entries = (replace(entry, passenger=True) for entry in snapshot.keepers())
    return [prepare(entry, snapshot.fleet, snapshot.rules) for entry in entries]


def _kept(wave: Wave) -> Iterator[Kept]:
    for keeper in wave.keepers.waiting:
        for cluster, resources in (keeper.kept or {}).items():
            yield Kept(keeper.outcome.binding.key, cluster, resources, keeper.from_equals)
