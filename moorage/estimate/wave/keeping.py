"""Keeps room for a waiting binding from the rest of its wave, in the clusters where it can run."""

from collections.abc import Mapping

from moorage.estimate.holds.kept_room import nearness, reserve
from moorage.estimate.holds.making import RoomRequest, promise
from moorage.estimate.limit import Limit
from moorage.estimate.room.counting import RoomCounter, admit_unit
from moorage.estimate.wave.wave_counts import WaveCounts


def keep_room(
    counter: RoomCounter,
    counts: WaveCounts,
    requests: Mapping[int, RoomRequest],
    missing: int,
    in_one: bool,
) -> bool:
    """`requests` has the binding's request in each member that it may use."""
    able = {}
    for member, request in requests.items():
        most = counter.count(counts.room(member).emptied(), request.demand)
        more = most - request.current.get(counts.names[member], 0)
        if more >= (missing if in_one else 1):
            able[member] = more
    if sum(able.values()) < missing:
        return False
    fitting = {m: counter.count(counts.room(m), requests[m].demand) for m in able}

    def near(member: int) -> float:
        room = counts.room(member)
        unit = admit_unit(room.facts, requests[member].demand)
        pods = [] if isinstance(unit, Limit) else unit
        return min((nearness(room, pod) for pod, _ in pods), default=0)

    if in_one and able:
        best = max(able, key=lambda member: (fitting[member], near(member)))
        able = {best: able[best]}
    for member in able:
        if units := min(missing, fitting[member]):
            _keep(counter, counts, member, requests[member], units, "fitting")
            able[member] -= units
            missing -= units
    for member in sorted(able, key=near, reverse=True) if missing else ():
        if (units := min(missing, able[member])) > 0:
            _keep(counter, counts, member, requests[member], units, "waiting")
            missing -= units
    return True


def _keep(
    counter: RoomCounter,
    counts: WaveCounts,
    member: int,
    request: RoomRequest,
    units: int,
    why: str,
) -> None:
    """Hold what fits of the units, and whatever is free of the room for the rest."""
    room, key = counts.room(member), f"/{why}/{request.binding}"
    hold, _ = promise(counter, room, RoomRequest(key, "", request.demand, {}), 0, units)
    counts.set_hold(member, key, hold)
    unit = admit_unit(room.facts, request.demand)
    for part, (pod, each) in enumerate([] if isinstance(unit, Limit) else unit):
        if rest := units * each - (hold.parts[part].pods if hold else 0):
            counts.set_hold(member, f"/{part}{key}", reserve(room, pod, rest, counter.holds_quotas))
