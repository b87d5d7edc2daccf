"""What `moorage status` finds wrong. Each has a metric and an alert too."""

from collections.abc import Iterator

from moorage.api.binding import Reason
from moorage.cli.render.bars import span
from moorage.store.status import Longest, Status

_OLD_BACKLOG_SECONDS, _LONG_MOVE_SECONDS = 60, 900


def warnings_of(status: Status) -> list[str]:
    return [*_of_redis(status), *_of_roles(status), *_of_members(status), *_of_bindings(status)]


def named(found: Longest) -> str:
    first = ", ".join(f"{key} for {span(seconds)}" for key, seconds in found.seconds.items())
    return first + (f" and {n:,} more" if (n := found.count - len(found.seconds)) else "")


def _of_redis(status: Status) -> Iterator[str]:
    yield from status.redis_warnings
    if status.unprotected:
        yield "Redis is unprotected: no replica has its writes, so a failover would lose them."
    if status.emptied_seconds is not None:
        yield (
            f"Redis was emptied {span(status.emptied_seconds)} ago. Watchers and bridges send "
            "everything again, and other producers must too."
        )


def _of_roles(status: Status) -> Iterator[str]:
    if not status.workers:
        yield "Nothing is decided, since no worker is running. Start one with `moorage worker`."
    if status.paused_seconds is not None:
        paused = f"Scheduling has been paused for {span(status.paused_seconds)}."
        yield f"{paused} Nothing is decided until `moorage resume`."
    elif status.backlog.age_seconds > _OLD_BACKLOG_SECONDS:
        yield f"An event has waited {span(status.backlog.age_seconds)} for its decision."
    for name, worker in status.workers.items():
        if worker.differs:
            differs = f"{name} differs from the scheduler in {', '.join(worker.differs)}."
            yield f"{differs} Its own apply if it takes over."
    for role in status.roles:
        if not role.alive:
            gone = f"{role.name} has not been heard from for {span(role.silent_seconds)}."
            yield f"{gone} Start it, or run `moorage status --forget {role.name}`."
        elif not role.writing:
            yield f"{role.name} is not writing: {role.why or 'none leads'}."


def _of_members(status: Status) -> Iterator[str]:
    for member in status.members:
        if member.candidate and not member.ready:
            yield f"{member.name} is not ready, and has {member.bindings:,} of the bindings."
        if member.candidate and member.stale:
            yield f"{member.name} is stale: its watcher has stopped, or cannot reach it."
        if member.unseen_holds:
            problem = f"{member.unseen_holds:,} of its holds expired with no pod seen"
            yield f"{member.name} is not receiving its work: {problem}."


def _of_bindings(status: Status) -> Iterator[str]:
    if status.moves.longest_seconds > _LONG_MOVE_SECONDS:
        stuck = next(iter(status.moves.seconds))
        yield f"The move of {stuck} is not finishing. See `moorage explain`."
    if status.not_running.count:
        yield f"Placed, and not running: {named(status.not_running)}."
    for reason in (Reason.NO_CLUSTER_FIT, Reason.SCHEDULER_ERROR):
        if count := status.outcomes.get(reason):
            yield f"{count:,} of the bindings: {reason}. See `moorage get --outcome {reason}`."
    if status.dead_letters:
        yield "Some events could not be read. See them with `moorage dead`."
