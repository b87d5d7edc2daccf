"""What a binding's hold in one member should be, for it to have a given number of units there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from moorage.api.quantity import Amounts
from moorage.estimate.facts import merge
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold, Part
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.member.workload_pods import Seen
from moorage.estimate.pods.admitted import AdmittedPod, Unit
from moorage.estimate.pods.shape import Demand, requests_of
from moorage.estimate.room.counting import RoomCounter, admit_unit, allowed
from moorage.estimate.room.debits import compose, own_use, released, with_more
from moorage.estimate.room.lone import Lone, lone
from moorage.estimate.room.picking import choose
from moorage.estimate.room.sets.counting import place_one_set
from moorage.estimate.room.topology import in_a_domain, topology_of


@dataclass(frozen=True, slots=True)
class RoomRequest:
    """A binding, as far as room is concerned."""

    binding: str
    owner: str
    demand: Demand
    current: Mapping[str, int]
    """The units that it has now, by cluster: 1 for a set that is placed whole."""
    held_in: Sequence[str] = ()
    """The members where it already has a hold."""
    replacing: bool = False
    """Its pods changed shape: its own pods free their real size, and every unit needs room."""
    overridden: Mapping[str, Demand] = field(default_factory=dict)
    """The demand in each cluster where it is not `demand`."""
    on_new_nodes: Mapping[str, int] = field(default_factory=dict)
    """The units beyond its free room that each cluster may take on nodes that pools could add."""
    old_requests: Amounts = field(default_factory=dict)
    """What one unit asked for when it was last placed, if that is known."""
    running: int = 0
    """When replacing, its units in the one cluster that this is for."""

    def in_cluster(self, name: str) -> "RoomRequest":
        demand, request = self.overridden.get(name), self
        if demand:
            request = replace(self, demand=demand, overridden={})
        if not self.replacing:
            return request
        # What an override sets, or what was not recorded, is taken to be as it was.
        plain, here = requests_of(self.demand), requests_of(request.demand)
        old = (self.old_requests or here) | {r: n for r, n in here.items() if n != plain.get(r)}
        return replace(request, old_requests=old, running=self.current.get(name, 0))


class Promise(NamedTuple):
    hold: Hold | None
    units: int
    """How many of the units asked for are running, held or taken for granted."""


class _Gap(NamedTuple):
    """The pods of one part that are neither held nor seen."""

    pod: AdmittedPod
    have: int
    missing: int
    charged: int
    """How many of the missing exist already, as pending pods that quotas count."""


def promise(
    counter: RoomCounter, room: FreeRoom, request: RoomRequest, current: int, units: int
) -> Promise:
    """As much of `units` as fits. The room is left as it is."""
    old = room.hold(request.binding)
    if topology_of(request.demand):
        free = without_own_pods(room, request) if request.replacing else room
        missing = max(units - current, 1)
        there = in_a_domain(counter.count, free, request.demand, request.owner, missing)
        request = replace(request, demand=there)
    if not old and (found := _newcomer(counter, room, request)):
        return _first_hold(counter, room, request.owner, found, min(current, units), units)
    unit = admit_unit(room.facts, request.demand)
    if isinstance(unit, Limit):
        return _refused(room, request, old, current, units)
    if request.replacing:
        return _replace_pods(counter, room, request, unit, units)
    if old is None or is_for(old, unit):
        return _extend(counter, room, request.owner, old, unit, current, units)
    # The pods that it still awaits will come in the new shape.
    arrived = 0 if request.demand.is_set else old.parts[0].target - old.pods
    scratch = room.fork()
    scratch.set_hold(request.binding, None)
    hold, fitted = _extend(
        counter, scratch, request.owner, None, unit, min(current, arrived), units
    )
    return Promise(hold, max(fitted, min(current, units)))


def is_for(hold: Hold, unit: Unit) -> bool:
    return [(p.shape, p.size) for p in hold.parts] == [(pod.shape, pod.size) for pod, _ in unit]


def without_own_pods(room: FreeRoom, request: RoomRequest) -> FreeRoom:
    scratch = room.fork()
    scratch.set_hold(request.binding, None)
    if room.source.knows_nodes:
        scratch.vacate(*own_use(room.facts, request.owner))
    elif units := _in_the_summary(room, request):
        freed = {resource: amount * units for resource, amount in request.old_requests.items()}
        scratch.vacate((), {SUMMARY: freed}, [(request.old_requests, units)])
    return scratch


def _in_the_summary(room: FreeRoom, request: RoomRequest) -> int:
    """Its units that a summary counts: those that are not held any more."""
    hold = room.hold(request.binding)
    return max(request.running - (hold.pods if hold else 0), 0)


def _refused(
    room: FreeRoom, request: RoomRequest, old: Hold | None, current: int, units: int
) -> Promise:
    """Admission lets no new pod in, but pods that exist already may still be waiting for a node."""
    fitted = 0 if request.replacing else min(current, units)
    if old is None or request.demand.is_set:
        return Promise(old if units else None, fitted)
    parts = [_trimmed(part, units, old.stranded) for part in old.parts]
    return Promise(compose(room.facts, old.owner, parts, old.replacing, old.stranded), fitted)


def _replace_pods(
    counter: RoomCounter, room: FreeRoom, request: RoomRequest, unit: Unit, units: int
) -> Promise:
    scratch = without_own_pods(room, request)
    fitted = min(units, counter.count(scratch, request.demand))
    if not room.source.knows_nodes:
        # A summary goes on counting the old pods, so only what the new ones add is held.
        had, new = _in_the_summary(room, request), requests_of(request.demand)
        covered = min(request.old_requests.get(r, 0) * had // n for r, n in new.items())
        return _extend(counter, scratch, request.owner, None, unit, min(covered, fitted), fitted)
    scratch = room.fork()
    scratch.set_hold(request.binding, None)
    scratch.vacate(*own_use(room.facts, request.owner, [pod.size for pod, _ in unit]))
    blank = Hold(request.owner, {}, blank_parts(unit), replacing=True)
    return Promise(_extend(counter, scratch, request.owner, blank, unit, 0, fitted).hold, fitted)


def _newcomer(counter: RoomCounter, room: FreeRoom, request: RoomRequest) -> Lone | None:
    """The usual case: replicas of a workload that has no pods here, and no rule of rarer kinds."""
    if request.replacing or request.demand.is_set or room.nodes.future:
        return None
    found = None if request.owner in room.facts.owners() else lone(counter, room, request.demand)
    return found if found and found.pattern and not found.unit[0][0].revision_keys else None


def _first_hold(
    counter: RoomCounter, room: FreeRoom, owner: str, found: Lone, have: int, units: int
) -> Promise:
    """What `_extend` gives for a newcomer, in a third of the time."""
    pod, wanted = found.unit[0][0], units - have
    if found.each:
        wanted = min(wanted, allowed(room, found.each))
    if (found.once and not allowed(room, found.once)) or not (spots := choose(room, pod, wanted)):
        return Promise(None, have)
    pods = sum(spots.values())
    part = Part(pod.shape, pod.size, have + pods, spots, pods * counter.holds_quotas)
    debits = part.debits()
    if found.each or found.once:
        merge(debits, found.each, pods)
        merge(debits, found.once)
    return Promise(Hold(owner, debits, [part], tuple(pod.marks), tuple(pod.watches)), part.target)


def _extend(
    counter: RoomCounter,
    room: FreeRoom,
    owner: str,
    old: Hold | None,
    unit: Unit,
    current: int,
    units: int,
) -> Promise:
    replacing, stranded = (old.replacing, old.stranded) if old else (False, ())
    seen = room.facts.owner(owner).seen([(p.size, n * units) for p, n in unit], replacing)
    kept, gaps = [], []
    for (pod, each), part, own in zip(
        unit, old.parts if old else blank_parts(unit), seen, strict=True
    ):
        kept.append(_trimmed(part, units * each, stranded))
        gaps.append(_gap(pod, max(current * each, part.target), units * each, own))
    placed = _place(counter, room, gaps)
    parts, fitted = [], units
    for part, gap, spots, (_, each) in zip(kept, gaps, placed, unit, strict=True):
        pods = sum(spots.values())
        fitted = min(fitted, (gap.have + pods) // each)
        uncharged = part.uncharged + max(pods - gap.charged, 0) * counter.holds_quotas
        if pods:
            spots = with_more(part, spots).spots if part.spots else spots
            part = Part(part.shape, part.size, gap.have + pods, spots, uncharged)
        parts.append(part)
    return Promise(compose(room.facts, owner, parts, replacing, stranded), fitted)


def blank_parts(unit: Unit) -> list[Part]:
    return [Part(pod.shape, pod.size, 0, {}, 0) for pod, _ in unit]


def _trimmed(part: Part, target: int, stranded: Sequence[str]) -> Part:
    """Scaling down takes away the pods that have not arrived first."""
    if (fewer := part.target - target) <= 0:
        return part
    kept = released(part, part.pods - fewer, ((account, part.pods) for account in stranded))
    return kept._replace(target=target, uncharged=max(part.uncharged - fewer, 0))


def _gap(pod: AdmittedPod, granted: int, wanted: int, seen: Seen) -> _Gap:
    have = min(max(granted, seen.bound), wanted)
    return _Gap(pod, have, wanted - have, max(seen.existing - have, 0))


def _place(counter: RoomCounter, room: FreeRoom, gaps: list[_Gap]) -> list[dict[str, int]]:
    """Each part's missing pods that fit, by account."""
    if len(gaps) == 1:
        return [_place_part(counter, room, gaps[0])]
    scratch, placed = room.fork(), []
    for index, gap in enumerate(gaps):
        spots = _place_part(counter, scratch, gap)
        uncharged = max(sum(spots.values()) - gap.charged, 0)
        part = Part(gap.pod.shape, gap.pod.size, 0, spots, uncharged)
        scratch.set_hold(f"/part/{index}", compose(room.facts, "", [part]))
        placed.append(spots)
    if all(sum(spots.values()) == gap.missing for spots, gap in zip(placed, gaps, strict=True)):
        return placed
    uncharged_pods = [(gap.pod, gap.missing - gap.charged) for gap in gaps]
    if not counter.allowed(room, [(pod, pods) for pod, pods in uncharged_pods if pods]):
        return placed
    whole = place_one_set(room, [(gap.pod, gap.missing) for gap in gaps if gap.missing])
    return [whole.pop(0) if gap.missing else {} for gap in gaps] if whole else placed


def _place_part(counter: RoomCounter, room: FreeRoom, gap: _Gap) -> dict[str, int]:
    admitted = gap.charged + counter.allowed(room, [(gap.pod, 1)])
    return choose(room, gap.pod, min(gap.missing, admitted))
