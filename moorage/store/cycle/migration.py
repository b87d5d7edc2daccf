"""From stored format 1 to 2. Each step is one fenced write, so another worker can go on."""

import logging
from collections.abc import Callable
from contextlib import suppress

import orjson
from redis import ResponseError

from moorage.schedule.record import State
from moorage.store import format_1
from moorage.store.connection import FORMAT, Store
from moorage.store.cycle.saving import save_records
from moorage.store.cycle.write import Writer
from moorage.store.workers import live_workers

log = logging.getLogger(__name__)

_PAGE = 200
_QUEUES = (
    *("staged", "pending", "woken", "suspects", "turns", "waiting", "retries", "followers"),
    *("claims", "claim-ends", "keepers", "alarms", "finished", "signals", "fanouts", "sweep"),
    *("tenants", "waves", "preemptible", "moves", "upgrade"),
    "celery:waves\x06\x161",  # Tasks of a lower priority, which no worker takes any more.
)
_STATE_FIELDS = (
    *("changes", "checked", "swept", "swept_at", "freed", "tended_at", "expired_at", "wave"),
    *("upgraded_at", "background_at", "unfinished", "lost_races", "all_counted", "fair_share"),
)


def older_workers(store: Store) -> list[str]:
    """Those that still work on data of an earlier format, and so hold up its migration."""
    if _stored_format(store) == FORMAT:
        return []
    return [name for name, worker in live_workers(store).items() if worker.differs is None]


def migrate(store: Store, writer: Writer, progress: Callable[[], None]) -> None:
    if _stored_format(store) < FORMAT:
        log.info("Migrating the stored data to format %d", FORMAT, extra={"action": "migrate"})
        _begin(store, writer)
    while True:
        progress()
        with store.reaching():
            keys = [
                key.decode() for key in store.redis.srandmember(store.key(format_1.KEYS), _PAGE)
            ]
        if not keys:
            return
        # Each is looked at once, which files it under what it waits for.
        records = [
            record if record.state is State.FINISHED else record.but(state=State.DUE)
            for record in format_1.read(store, keys)
        ]
        save_records(writer, ((record.key, None, record) for record in records))
        for group in {group for record in records for group in record.groups}:
            writer.add("UNLINK", f"group:{group}")
            writer.add("UNLINK", f"group-waiters:{group}")
        for key in keys:
            writer.add("DEL", f"binding:{key}")
        for command, key in (("SREM", format_1.KEYS), ("HDEL", "uses"), ("HDEL", "parked")):
            writer.add(command, key, *keys)
        writer.send()


def _begin(store: Store, writer: Writer) -> None:
    """From here on, programs of earlier releases refuse the data."""
    redis, key = store.redis, store.key
    with store.reaching():
        tenants = [name.decode().removeprefix(key("")) for name in redis.smembers(key("tenants"))]
        waves = [wave.decode() for wave in redis.zrange(key("waves"), 0, -1)]
        members = {*redis.hkeys(key("clusters")), *redis.sunion(key("members"), key("removed"))}
        moves = [at for _, at in redis.zrange(key("moves"), 0, -1, withscores=True)]
    writer.set_fields("state", {"format": FORMAT, "moves": orjson.dumps(moves)})
    writer.add("HDEL", "state", *_STATE_FIELDS)
    of_waves = (f"{kind}:{wave}" for wave in waves for kind in ("wave", "answers"))
    # The indexes by cluster are made again from the records.
    kinds = "held", "targets", "evicted"
    of_members = (f"{kind}:{name.decode()}" for name in members for kind in kinds)
    for name in (*_QUEUES, *tenants, *of_waves, *of_members):
        writer.add("UNLINK", name)
    writer.send()
    with store.reaching(), suppress(ResponseError):  # No event was ever published.
        redis.xgroup_destroy(key("events"), "intake")


def _stored_format(store: Store) -> int:
    with store.reaching():
        return int(store.redis.hget(store.key("state"), "format") or FORMAT)
