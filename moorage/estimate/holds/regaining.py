"""Holding room again for the pods that a job has lost, until their replacements have nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from moorage.estimate.holds.making import RoomRequest, blank_parts, is_for
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold, Part
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.room.counting import RoomCounter, admit_unit
from moorage.estimate.room.debits import compose, released, with_more
from moorage.estimate.room.picking import choose
from moorage.estimate.rules.table import node_fit


def nodes_of(facts: ParsedFacts, owner: str) -> Counter[str]:
    """The owner's pods, by the account of their node."""
    found = Counter[str]()
    for group in facts.pods.owned_by(owner):
        found.update(facts.pods.spots(group))
    return found


def regain(
    counter: RoomCounter,
    room: FreeRoom,
    request: RoomRequest,
    wanted: Sequence[int],
    ran_on: Mapping[str, int],
) -> Hold | None:
    """The hold with which it has room for `wanted` pods of each part. It last `ran_on` these."""
    old, unit = room.hold(request.binding), admit_unit(room.facts, request.demand)
    if isinstance(unit, Limit) or (old and (old.replacing or not is_for(old, unit))):
        return old
    sizes = [(pod.size, pods) for (pod, _), pods in zip(unit, wanted, strict=True)]
    seen = room.facts.owner(request.owner).seen(sizes, False)
    vacated, scratch, parts = Counter(ran_on) - nodes_of(room.facts, request.owner), room.fork(), []
    for index, part in enumerate(old.parts if old else blank_parts(unit)):
        pod, target, (bound, existing) = unit[index][0], wanted[index], seen[index]
        part = released(part, target - bound)
        missing = max(target - bound - part.pods, 0)
        spots = _where_they_fit(scratch, pod, missing, vacated)
        # The rest overdraw where it ran, so the member owes them the next room that comes free.
        rest = list(vacated.elements()) or list(ran_on)
        spots.update(rest[n % len(rest)] for n in range(missing - spots.total() if rest else 0))
        uncharged = max(target - existing, 0) * counter.holds_quotas
        parts.append(with_more(part, spots)._replace(target=target, uncharged=uncharged))
    return compose(room.facts, request.owner, parts, stranded=old.stranded if old else ())


def _where_they_fit(
    room: FreeRoom, pod: AdmittedPod, pods: int, vacated: Counter[str]
) -> Counter[str]:
    """First where its pods were. They are taken from the room, and from `vacated`."""
    spots, columns = Counter[str](), room.nodes.columns
    caps = node_fit(room, pod).caps
    for account in sorted(vacated.keys() & columns.keys()):
        spots[account] = min(vacated[account], int(caps[columns[account]]), pods - spots.total())
    vacated -= spots
    _take(room, pod, spots := +spots)
    _take(room, pod, elsewhere := choose(room, pod, pods - spots.total()))
    return spots + Counter(elsewhere)


def _take(room: FreeRoom, pod: AdmittedPod, spots: Mapping[str, int]) -> None:
    if hold := compose(room.facts, "", [Part(pod.shape, pod.size, 0, dict(spots), 0)]):
        room.set_hold(f"/regained/{id(hold)}", hold)
