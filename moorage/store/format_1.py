"""Reading the bindings of stored format 1, which kept each in a hash of its own."""

import re
from collections.abc import Mapping, Sequence

import orjson

from moorage.api.base import Json
from moorage.api.binding import APPLIED_PLACEMENT, FINISHED, Binding, Reason
from moorage.api.events import stream_order
from moorage.api.workload import Workload
from moorage.place.decision import Cause
from moorage.place.steps.record import record_finish
from moorage.schedule.document import Document
from moorage.schedule.record import Record, State, arrival_of
from moorage.store.connection import Store

KEYS = "bindings"
"""The set of those that are still to be migrated."""

_AGE_LENGTH, _SEQUENCE_BITS = 12, 24
_CAUSES = {"drain": Cause.DRAIN, "failback": Cause.FAILBACK, "preempted": Cause.PREEMPTED}


def is_left(store: Store) -> bool:
    return bool(store.run("unmigrated"))


def keys(store: Store) -> list[str]:
    with store.reaching():
        return [key.decode() for key in store.redis.sscan_iter(store.key(KEYS), count=2000)]


def read(store: Store, keys: Sequence[str]) -> list[Record]:
    with store.reaching(), store.redis.pipeline() as pipeline:
        pipeline.hmget(store.key("uses"), keys).hmget(store.key("parked"), keys)
        for key in keys:
            pipeline.hgetall(store.key("binding", key))
        uses, later_events, *hashes = pipeline.execute()
    records = []
    for use, later, stored in zip(uses, later_events, hashes, strict=True):
        if b"object" in stored:
            fields = {name.decode(): value.decode() for name, value in stored.items()}
            fields |= _later_fields(orjson.loads(later), fields) if later else {}
            records.append(_record(fields, orjson.loads(use) if use else None))
    return records


def _later_fields(event: Json, fields: Mapping[str, str]) -> dict[str, str]:
    """Of an event that was taken off the stream, and waited for its binding's wave to end."""
    if stream_order(event["id"]) < stream_order(fields["event"]):
        return {}
    later: dict[str, str] = {name: event[name] for name in ("uid", "generation") if name in event}
    later |= {"event": event["id"], **(event.get("pieces") or {})}
    if "generation" in event and event["generation"] == fields.get("preempted_at"):
        later.pop("clusters", None)
    return later


def _record(fields: Mapping[str, str], use: dict[str, int] | None) -> Record:
    binding, reason = _binding(fields), fields.get("reason", "")
    record = Record.of(
        binding,
        event=fields["event"],
        answered=fields.get("answered", ""),
        reason=reason,
        attempts=int(fields.get("attempts", 0)),
        short_since=float(fields["since"]) if "since" in fields else None,
        fleet=fields.get("fleet"),
        size=fields.get("size", ""),
        held_in=orjson.loads(fields.get("held_in", "[]")),
        use=use,
        preempted_by=_preempted_by(binding),
        preempted_generation=int(fields["preempted_at"]) if "preempted_at" in fields else None,
        stuck=orjson.loads(fields.get("stuck", "{}")),
        stays=fields.get("stays", ""),
        able_since=orjson.loads(fields.get("able_since", "{}")),
        statuses=orjson.loads(fields.get("statuses", "{}")),
        healthy=orjson.loads(fields.get("healthy", "[]")),
        finished_at=float(fields["finished"]) if "finished" in fields else None,
        history="\n".join(map(_with_cause, filter(None, fields.get("history", "").split("\n")))),
    )
    if not binding.metadata.creation_timestamp:
        record.age = _age(fields["rank"][:_AGE_LENGTH])
    if record.answered != record.event:
        state = State.DUE
    elif record.finished_at is not None:
        state, reason = State.FINISHED, FINISHED
    elif record.short_since is not None or reason == Reason.QUOTA_EXCEEDED:
        state = State.WAITING
    else:
        state = State.SETTLED
    workload = Document(Workload, text=fields.get("workload", "").encode())
    return record.but(workload_document=workload, state=state, reason=reason)


def _binding(fields: Mapping[str, str]) -> Binding:
    """It was kept in pieces, since an event may leave out those that Moorage writes."""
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
    binding = Binding.model_validate(data)
    return record_finish(binding, float(fields["finished"])) if "finished" in fields else binding


def _age(text: str) -> int:
    """Six bits to a character. Digits are of d31480c, whose bindings went before all others."""
    if text.isdigit():
        return 0
    number = sum(ord(c) - ord(":") << 6 * place for place, c in enumerate(reversed(text)))
    return arrival_of(f"{number >> _SEQUENCE_BITS}-{number % 2**_SEQUENCE_BITS}")


def _preempted_by(binding: Binding) -> str:
    """Format 1 had this only in the message."""
    last = binding.scheduled
    found = (
        last and last.reason != Reason.SUCCESS and re.search(r" Preempted by (.*)\.$", last.message)
    )
    return found[1] if found else ""


def _with_cause(line: str) -> str:
    *change, why = orjson.loads(line)
    return orjson.dumps([*change, why, _CAUSES.get(why.partition(" ")[0], Cause.DUE)]).decode()
