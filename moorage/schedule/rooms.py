"""A binding's room in each cluster, as its decision is to see it."""

from moorage.estimate.wave.vacating import still_leaving
from moorage.estimate.wave.wave_counts import SILENT
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.inputs.options import TIGHTEST
from moorage.place.inputs.placement import group_constraint
from moorage.schedule.attempt import Attempt


def rooms_of(
    attempt: Attempt, request: RoomRequest, room: WaveRoom, exact: bool = False
) -> dict[str, int]:
    """For its clusters that answer. Unless `exact`, a costly demand's figures may be bounds."""
    if attempt.ranked_by:
        request = RoomRequest(request.binding, "", attempt.ranked_by, {})
    exact = exact or _weighs_every_count(attempt)
    if exact and request.demand.is_set:
        room.settle(request, attempt.clusters)
    counts = room.column(request, attempt.clusters, bounded=not exact).tolist()
    rooms = dict(zip(room.names, counts, strict=True))
    if SILENT in counts:
        rooms = {name: count for name, count in rooms.items() if count != SILENT}
    if winner := attempt.record.preempted_by:
        rooms |= dict.fromkeys(still_leaving(room, request, winner, attempt.clusters), 0)
    return rooms


def _weighs_every_count(attempt: Attempt) -> bool:
    """Whether less room in a cluster that is not chosen could change the choice."""
    placement, options = attempt.binding.spec.placement, attempt.options
    by_group = placement is not None and group_constraint(placement) is not None
    return by_group or attempt.movable or (options is not None and options.prefer == TIGHTEST)
