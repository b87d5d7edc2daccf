"""Waiting until a replica has a write, so that a failover cannot undo it.

A primary that is cut off from its replicas may be about to be replaced. So a replica that has
stalled or gone is waited for longer than a failover takes, and only then does work go on without.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis.exceptions import NoScriptError

from moorage.api.base import Json
from moorage.api.errors import Unavailable
from moorage.store.connection import Blobs, Store

PATIENCE_SECONDS = 30
_FORGOTTEN_SECONDS = 24 * 3600
"""A replica that has been gone for so long was taken away on purpose."""
_WAIT_MS, _POLL_SECONDS = 1000, 0.02
NOTES = "replicated_as", "replicated_at", "replica_missed_at"
"""Fields of `state`: under which ID a replica last had a write, when, and since when none has."""


@dataclass(frozen=True, slots=True)
class Replication:
    """What Redis says of its replicas, beside what the scheduler has noted."""

    info: Json
    now: float
    replicated_as: str
    replicated_at: float
    missed_at: float | None

    @staticmethod
    def ask(store: Store, pipeline: Any) -> None:
        """Its three replies are for `of`."""
        pipeline.info("replication", "server", "stats").time().hmget(store.key("state"), NOTES)

    @staticmethod
    def of(info: Json, clock: tuple[int, int], notes: list[bytes | None]) -> "Replication":
        under, at, missed = notes
        now = clock[0] + clock[1] / 1e6
        return Replication(
            info, now, (under or b"").decode(), float(at or 0), float(missed) if missed else None
        )

    @staticmethod
    def read(store: Store) -> "Replication":
        with store.reaching(), store.redis.pipeline(transaction=False) as pipeline:
            Replication.ask(store, pipeline)
            return Replication.of(*pipeline.execute())

    @property
    def id(self) -> str:
        """It changes when Redis restarts, fails over or gets its first replica."""
        return str(self.info["master_replid"])

    @property
    def offset(self) -> int:
        return int(self.info["master_repl_offset"])

    @property
    def replicas(self) -> list[Json]:
        """A backup by `redis-cli --rdb` is listed too, but has no port."""
        listed = (self.info.get(f"slave{n}") for n in range(self.info.get("connected_slaves", 0)))
        return [replica for replica in listed if replica and replica["port"]]

    @property
    def has_had_replicas(self) -> bool:
        return bool(self.replicas or self.replicated_as)

    @property
    def is_promoted(self) -> bool:
        """Whether it was the replica that was noted. It has then lost none of its own."""
        was_running = self.info["uptime_in_seconds"] + 1 > self.now - self.replicated_at
        return bool(was_running and self.info.get("master_replid2") == self.replicated_as)

    @property
    def is_awaited(self) -> bool:
        """Whether a write is to wait for a replica."""
        if online := [replica for replica in self.replicas if replica["state"] == "online"]:
            return any(replica["lag"] < PATIENCE_SECONDS for replica in online)
        if self.missed_at is not None:
            return self.now < self.missed_at + PATIENCE_SECONDS
        # A replica of its own may have come and gone between two of the scheduler's notes.
        has_fed = self.info.get("sync_full") or self.info.get("sync_partial_ok")
        return bool(self.replicas or (self.replicated_as and (has_fed or not self.is_promoted)))

    @property
    def is_unprotected(self) -> bool:
        return self.has_had_replicas and not self.is_awaited

    def has_reached(self, offset: int) -> bool:
        return any(r["state"] == "online" and r["offset"] >= offset for r in self.replicas)

    def to_note(self, is_confirmed: bool) -> dict[str, str | float | None]:
        """The `NOTES` that are to change."""
        if is_confirmed:
            return dict(zip(NOTES, (self.id, self.now, None), strict=True))
        if self.missed_at is None and self.is_unprotected:
            return {"replica_missed_at": self.now - PATIENCE_SECONDS}
        is_forgotten = self.missed_at and self.now > self.missed_at + _FORGOTTEN_SECONDS
        return dict.fromkeys(NOTES) if is_forgotten else {}


@dataclass(frozen=True, slots=True)
class Written:
    reply: Any
    replication: Replication
    is_confirmed: bool
    """Whether a replica has it."""


def run_replicated(store: Store, script: str, blobs: Blobs | None = None, /, **given: Any) -> Any:
    """As `Store.run`, but it returns only once a replica has what the script wrote."""
    return write(store, Replication.read(store), store.call(script, blobs, **given)).reply


def write(
    store: Store,
    before: Replication,
    call: tuple[Any, list[Any]],
    waiting: Callable[[Replication], None] = lambda _: None,
) -> Written:
    """`waiting` is called again and again while a replica is late."""
    script, arguments = call
    if not before.is_awaited:
        with store.reaching():
            return Written(script(args=arguments), before, False)
    with store.reaching():
        try:
            reply, replicas, *seen = _write_and_wait(store, script.sha, arguments)
        except NoScriptError:
            store.redis.script_load(script.script)
            reply, replicas, *seen = _write_and_wait(store, script.sha, arguments)
    written = Replication.of(*seen)
    if replicas:
        return Written(reply, written, True)
    found = await_replica(store, written, waiting)
    return Written(reply, found, found.has_reached(written.offset))


def await_replica(
    store: Store, written: Replication, waiting: Callable[[Replication], None] = lambda _: None
) -> Replication:
    """Until one has all that Redis had then, or is waited for no longer.

    It goes by offsets, since WAIT on a connection that has been replaced would know of no write.
    """
    found, give_up = written, time.monotonic() + PATIENCE_SECONDS
    while not (found.has_reached(written.offset) or found.is_unprotected):
        if time.monotonic() > give_up:
            break
        waiting(found)
        time.sleep(_POLL_SECONDS)
        found = Replication.read(store)
        if found.id != written.id or found.info["role"] != "master":
            raise Unavailable("Redis restarted or failed over before a replica had the write")
    return found


def _write_and_wait(store: Store, sha: str, arguments: list[Any]) -> list[Any]:
    with store.redis.pipeline(transaction=False) as pipeline:
        Replication.ask(store, pipeline.evalsha(sha, 0, *arguments).wait(1, _WAIT_MS))
        replies: list[Any] = pipeline.execute(raise_on_error=False)
    for error in (reply for reply in replies if isinstance(reply, Exception)):
        raise error
    return replies
