"""How an installation is doing, for `moorage status` and the metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import orjson

from moorage.api.errors import Unavailable
from moorage.api.events import stream_order
from moorage.estimate.facts import NEWER_RELEASE
from moorage.place.standing import UNDECIDED
from moorage.store import format_1
from moorage.store.checks import check_redis
from moorage.store.connection import Store
from moorage.store.replicas import Replication
from moorage.store.roles import Role, read_roles
from moorage.store.rules import stored_rules
from moorage.store.workers import Worker, live_workers

_MOST_NAMED = 5
_NOT_RUNNING_SECONDS, _EMPTIED_SECONDS = 300, 3600


@dataclass(frozen=True, slots=True)
class Backlog:
    events: int
    """Published, and not yet read by a worker."""
    pending: int
    """Bindings that are due."""
    age_seconds: float
    """How long the oldest has waited."""

    @property
    def size(self) -> int:
        return self.events + self.pending


@dataclass(frozen=True, slots=True)
class MemberStatus:
    name: str
    source: Literal["watch", "snapshot", "summary", "none"]
    age_seconds: float | None
    stale: bool
    ready: bool
    """False if its `Cluster` has a `Ready` condition that is not true."""
    candidate: bool
    """False once its `Cluster` is deleted, or under a bridge that does not list it."""
    cordon: str | None
    """A value of `Cordon`."""
    bindings: int
    """Those that have it among their targets, or still run there while they leave."""
    holds: int
    newer_release: str | None
    """Its Kubernetes, if that is newer than the one that Moorage models."""
    unseen_holds: int
    """Holds in a row that expired with no pod seen: the member is not receiving its work."""


@dataclass(frozen=True, slots=True)
class Longest:
    """Bindings that are in some state."""

    count: int
    seconds: dict[str, float]
    """For how long the first few have been, the longest first."""

    @property
    def longest_seconds(self) -> float:
        return max(self.seconds.values(), default=0)


@dataclass(frozen=True, slots=True)
class Status:
    workers: dict[str, Worker]
    paused_seconds: float | None
    """For how long it has been paused."""
    backlog: Backlog
    outcomes: dict[str, int]
    """Stored bindings, by their last outcome."""
    retries: int
    next_retry_seconds: float | None
    dead_letters: int
    moves: Longest
    not_running: Longest
    """Those that are placed, and have not been running for five minutes."""
    members: list[MemberStatus]
    roles: list[Role]
    redis_warnings: list[str]
    """How Redis could lose a write, or why it takes none."""
    unprotected: bool
    """Redis has had replicas, and work goes on without one."""
    emptied_seconds: float | None
    """How long ago Redis was found emptied, if that was within the hour."""


def read_status(store: Store) -> Status:
    stored_rules(store)  # It refuses data of a newer format.
    key, now = store.key, store.now()
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.hgetall(key("state")).hgetall(key("outcomes"))
        pipeline.hlen(key("states")).scard(key(format_1.KEYS))
        pipeline.xlen(key("events")).xrange(key("events"), count=1).xlen(key("dead"))
        pipeline.zrange(key("retries"), 0, 0, withscores=True)
        state, counts, stored, unmigrated, events, first, dead, retry = pipeline.execute()
    outcomes = {reason.decode(): int(count) for reason, count in counts.items()}
    if undecided := stored + unmigrated - sum(outcomes.values()):
        outcomes[UNDECIDED] = undecided
    unread = [stream_order(event.decode())[0] / 1000 for event, _ in first]
    oldest = min([now, float(state.get(b"due_since", now)), *unread])
    retries = int(state.get(b"retries", 0))
    emptied = now - float(state.get(b"emptied_at", 0))
    return Status(
        workers=live_workers(store),
        paused_seconds=now - float(state[b"paused"]) if b"paused" in state else None,
        backlog=Backlog(events, int(state.get(b"due", 0)), now - oldest),
        outcomes=dict(sorted(outcomes.items(), key=lambda item: (-item[1], item[0]))),
        retries=retries,
        next_retry_seconds=max(0, retry[0][1] - now) if retry and retries else None,
        dead_letters=dead,
        moves=_longest(store, "moving", now),
        not_running=_longest(store, "not-running", now, _NOT_RUNNING_SECONDS),
        roles=read_roles(store),
        redis_warnings=_redis_warnings(store),
        unprotected=Replication.read(store).is_unprotected,
        emptied_seconds=emptied if emptied < _EMPTIED_SECONDS else None,
        members=list(_members(store, state.get(b"listed_only") == b"1", now)),
    )


def _redis_warnings(store: Store) -> list[str]:
    try:
        return check_redis(store)
    except Unavailable as error:
        return [f"Redis takes no writes. {error.__cause__ or error}"]


def _longest(store: Store, index: str, now: float, least_seconds: float = 0) -> Longest:
    key, span = store.key(index), ("-inf", now - least_seconds)
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.zcount(key, *span).zrangebyscore(key, *span, 0, _MOST_NAMED, withscores=True)
        count, first = pipeline.execute()
    return Longest(count, {name.decode(): round(now - since, 3) for name, since in first})


def _members(store: Store, listed_only: bool, now: float) -> Iterator[MemberStatus]:
    key = store.key
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.hgetall(key("clusters")).sunion(key("members"), key("reported"))
        listed, reported, removed, cordons = (
            pipeline.smembers(key("removed")).hgetall(key("cordons")).execute()
        )
        names = sorted({*listed, *reported})
        for name in map(bytes.decode, names):
            pipeline.hmget(key("member", name), "source", "reported", "summarised", "unseen")
            pipeline.scard(key("targets", name)).scard(key("evicted", name))
            pipeline.zcard(key("hold-times", name)).hget(key("facts", name), NEWER_RELEASE)
        replies = pipeline.execute()
    for index, name in enumerate(names):
        heard, targets, evicted, holds, release = replies[5 * index : 5 * index + 5]
        source, at, summarised, unseen = heard
        at = at if source else summarised or at
        age = now - float(at) if at else None
        yield MemberStatus(
            name.decode(),
            source.decode() if source else "summary" if at else "none",
            age,
            stale=source == b"watch" and (age or 0) > store.settings.stale_seconds,
            ready=name not in listed or _is_ready(listed[name]),
            candidate=name not in removed and (name in listed or not listed_only),
            cordon=cordons[name].decode() if name in cordons else None,
            bindings=targets + evicted,
            holds=holds,
            newer_release=release and orjson.loads(release),
            unseen_holds=int(unseen or 0),
        )


def _is_ready(cluster: bytes) -> bool:
    """A stored `Cluster` has a condition only if it is not ready."""
    return not orjson.loads(cluster).get("status", {}).get("conditions")
