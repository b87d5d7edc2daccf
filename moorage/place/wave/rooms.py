"""A job's room in each cluster, as its decision is to see it."""

from moorage.estimate.wave.vacating import still_leaving
from moorage.estimate.wave.wave_counts import SILENT
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.inputs.options import TIGHTEST
from moorage.place.inputs.placement import group_constraint
from moorage.place.steps.record import preempted_by
from moorage.place.wave.jobs import Job


def rooms_of(job: Job, request: RoomRequest, room: WaveRoom, exact: bool = False) -> dict[str, int]:
    """For the clusters that answered. Unless `exact`, a set's figure may be an upper bound."""
    if job.ranked_by:
        request = RoomRequest(request.binding, "", job.ranked_by, {})
    if request.demand.is_set and (exact or _weighs_every_count(job)):
        room.settle(request, job.clusters)
    counts = room.column(request).tolist()
    rooms = dict(zip(room.names, counts, strict=True))
    if SILENT in counts:
        rooms = {name: count for name, count in rooms.items() if count != SILENT}
    if winner := preempted_by(job.entry.binding):
        rooms |= dict.fromkeys(still_leaving(room, request, winner, job.clusters), 0)
    return rooms


def _weighs_every_count(job: Job) -> bool:
    """Whether less room in a cluster that is not chosen could change the choice."""
    placement = job.entry.binding.spec.placement
    by_group = placement is not None and group_constraint(placement) is not None
    return by_group or job.movable or (job.options is not None and job.options.prefer == TIGHTEST)
