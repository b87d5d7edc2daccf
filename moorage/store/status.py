"""How an installation is doing, for `moorage status` and the metrics."""

from dataclasses import dataclass
from typing import Literal

import orjson

from moorage.place.standing import UNDECIDED
from moorage.store.connection import Store
from moorage.store.workers import live_workers


@dataclass(frozen=True, slots=True)
class Backlog:
    events: int
    """Published, and not yet read by a worker."""
    pending: int
    in_waves: int
    age_seconds: float
    """How long the oldest has waited. Of a long queue only the two ends are looked at."""

    @property
    def size(self) -> int:
        return self.events + self.pending + self.in_waves


@dataclass(frozen=True, slots=True)
class MemberStatus:
    name: str
    source: Literal["watch", "snapshot", "summary", "none"]
    age_seconds: float | None
    stale: bool
    candidate: bool
    """False once its `Cluster` is deleted, or under a bridge that does not list it."""
    cordon: str | None
    """`cordoned`, `draining`, or `emptied` once no workload is left to drain."""
    bindings: int
    """Those that have it among their targets, or still run there under an eviction task."""
    holds: int
    unseen_holds: int
    """Holds in a row that expired with no pod seen: the member is not receiving its work."""


@dataclass(frozen=True, slots=True)
class Status:
    workers: dict[str, int]
    """Each live worker's number of pool processes."""
    paused_seconds: float | None
    """For how long it has been paused."""
    backlog: Backlog
    outcomes: dict[str, int]
    """Stored bindings, by their last outcome."""
    retries: int
    next_retry_seconds: float | None
    dead_letters: int
    members: list[MemberStatus]


def read_status(store: Store) -> Status:
    data = orjson.loads(store.run("status"))
    outcomes = data["outcomes"]
    if undecided := data["bindings"] - sum(outcomes.values()):
        outcomes[UNDECIDED] = undecided
    limit = store.settings.stale_seconds
    return Status(
        workers=live_workers(store),
        paused_seconds=data["paused_seconds"],
        backlog=Backlog(**data["backlog"]),
        outcomes=dict(sorted(outcomes.items(), key=lambda item: (-item[1], item[0]))),
        retries=data["retries"],
        next_retry_seconds=data["next_retry_seconds"],
        dead_letters=data["dead_letters"],
        members=[
            MemberStatus(name, stale=m["source"] == "watch" and m["age_seconds"] > limit, **m)
            for name, m in sorted(data["members"].items())
        ],
    )
