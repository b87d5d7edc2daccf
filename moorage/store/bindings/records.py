"""Stored bindings.

A binding is kept in pieces, since an event may leave out the ones that Moorage writes and they
must then carry on: its targets, status, generation and applied placement.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from moorage.api.base import Json, to_timestamp
from moorage.api.binding import APPLIED_PLACEMENT, FINISHED, Binding
from moorage.api.quantity import Amounts
from moorage.api.workload import Workload
from moorage.place.queue.order import AGE_LENGTH
from moorage.store.connection import Blobs, Store

_PAGE = 500


@dataclass(frozen=True, slots=True)
class Record:
    """A stored binding and the state of the work on it."""

    binding: Binding
    workload: Workload | None
    event_id: str
    """Its newest event."""
    answered: str
    """The newest event that a result covers."""
    arrival: str
    """Its age in the queue, which without a `creationTimestamp` is that of its first event."""
    wave: str
    decided_in: str
    """The wave that last settled it."""
    fleet: str | None
    """The version of the fleet when it was last looked at."""
    size: str
    """A digest of the size of the pods that were last placed."""
    held_in: list[str]
    attempts: int
    """Failed decisions in a row."""
    losses: int
    """Commits lost in a row, the last of them over `lost_on`."""
    lost_on: str
    crashed: bool
    """Its waves keep ending with no commit, even when it is alone."""
    claiming: bool
    """It keeps freed room from lower priorities."""
    stuck: dict[str, int]
    use: Amounts | None
    """What its namespace's budget counts for it. `None` until a wave has sized it."""
    history: str
    stays: str
    """Why a move that is due has not been made."""
    able_since: dict[str, float]
    more_behind: bool
    """Its wave had no place for the next binding of its namespace."""


def split(data: Json) -> dict[str, bytes]:
    """Take the pieces that Moorage writes out of a binding's JSON, where it has them."""
    pieces = {}
    if (clusters := data["spec"].pop("clusters", None)) is not None:
        pieces["clusters"] = orjson.dumps(clusters)
    if (status := data.pop("status", None)) is not None:
        pieces["status"] = orjson.dumps(status)
    annotations = data["metadata"].get("annotations", {})
    if (applied := annotations.pop(APPLIED_PLACEMENT, None)) is not None:
        pieces["applied"] = applied.encode()
    return pieces


def _join(fields: Mapping[str, Any]) -> Binding:
    data = orjson.loads(fields["object"])
    if "clusters" in fields:
        data["spec"]["clusters"] = orjson.loads(fields["clusters"])
    if "status" in fields:
        data["status"] = orjson.loads(fields["status"])
    if fields.get("applied"):
        data["metadata"].setdefault("annotations", {})[APPLIED_PLACEMENT] = fields["applied"]
    if "generation" in fields:
        data["metadata"]["generation"] = int(fields["generation"])
    if "uid" in fields:
        data["metadata"]["uid"] = fields["uid"]
    if "finished" in fields:
        _add_finished(data.setdefault("status", {}), float(fields["finished"]))
    return Binding.model_validate(data)


def _add_finished(status: Json, when: float) -> None:
    others = [each for each in status.get("conditions", ()) if each["type"] != FINISHED]
    condition = {"type": FINISHED, "status": "True", "reason": FINISHED}
    status["conditions"] = [*others, condition | {"lastTransitionTime": to_timestamp(when)}]


def _record(fields: Mapping[str, Any]) -> Record:
    workload = fields.get("workload")
    return Record(
        binding=_join(fields),
        workload=Workload.model_validate_json(workload) if workload else None,
        event_id=fields["event"],
        answered=fields.get("answered", "0-0"),
        arrival=fields["rank"][:AGE_LENGTH],
        wave=fields.get("wave", ""),
        decided_in=fields.get("decided_in", ""),
        fleet=fields.get("fleet"),
        size=fields.get("size", ""),
        held_in=orjson.loads(fields.get("held_in", "[]")),
        attempts=int(fields.get("attempts", 0)),
        losses=int(fields.get("losses", 0)),
        lost_on=fields.get("lost_on", ""),
        crashed="crashed" in fields,
        claiming="claiming" in fields,
        stuck=orjson.loads(fields.get("stuck", "{}")),
        use=orjson.loads(fields.get("use", "null")),
        history=fields.get("history", ""),
        stays=fields.get("stays", ""),
        able_since=orjson.loads(fields.get("able_since", "{}")),
        more_behind="wave" in fields and fields.get("last_in") == fields["wave"],
    )


def read_records(store: Store, keys: Sequence[str]) -> list[Record]:
    """Those of the bindings that exist, in the order given."""
    records: list[Record] = []
    first = 0
    while first < len(keys):
        through, text = store.run("bindings/read", keys=keys[first : first + _PAGE])
        records += map(_record, orjson.loads(text))
        first += through
    return records


def all_keys(store: Store) -> list[str]:
    with store.reaching():
        return sorted(
            {k.decode() for k in store.redis.sscan_iter(store.key("bindings"), count=2000)}
        )


def all_records(store: Store) -> Iterator[Record]:
    keys = all_keys(store)
    for first in range(0, len(keys), _PAGE):
        yield from read_records(store, keys[first : first + _PAGE])


def keepers(store: Store) -> list[Record]:
    """The first of the waiting bindings that may keep freed room."""
    most = 64 if store.settings.fair_share else 16
    with store.reaching():
        ranks = store.redis.zrange(store.key("keepers"), 0, most - 1)
        ranks += store.redis.zrange(store.key("claims"), 0, 15)
    return read_records(store, [rank[AGE_LENGTH:].decode() for rank in ranks])


def seconds_to_retry(store: Store, key: str) -> float | None:
    """How long until the binding's next timed retry, if it has one."""
    with store.reaching():
        due = store.redis.zscore(store.key("retries"), key)
        return None if due is None else max(0.0, float(due - store.redis.time()[0]))


def read_group(store: Store, group: str) -> tuple[str, dict[str, set[str]]]:
    """A workload group's stamp, and the targets of each of its placed bindings."""
    with store.reaching():
        fields = store.redis.hgetall(store.key("group", group))
    stamp = fields.pop(b"", b"").decode()
    return stamp, {key.decode(): set(orjson.loads(targets)) for key, targets in fields.items()}


def report_stuck(store: Store, key: str, replicas: Mapping[str, int]) -> None:
    """Have the binding decided again, moving these replicas, by cluster, where they can start."""
    store.run("bindings/nudge", Blobs([orjson.dumps(replicas)]), key=key)
