"""An outcome as `settle` in `states.lua` takes it: what to store, publish and wait for."""

from collections.abc import Sequence
from typing import Any

import orjson

from moorage.api.base import Json
from moorage.api.binding import FINISHED, Binding, Reason
from moorage.api.events import ResultType
from moorage.place.wave.jobs import size_digest
from moorage.place.wave.outcome import Outcome
from moorage.store import backoff
from moorage.store.bindings import history
from moorage.store.bindings.records import Record, split
from moorage.store.connection import Blobs

# A binding with more candidates than this is woken by room anywhere, to keep its record small.
_MOST_TOPICS = 32


def settlement(
    outcome: Outcome, record: Record, blobs: Blobs, stamps: dict[str, str], wave_id: str, now: float
) -> Json:
    """`stamps` are the workload groups' stamps, and become what the next binding will find."""
    decision, before = outcome.decision, record.binding
    item: Json = {"key": before.key, "reason": outcome.standing}
    if not outcome.skipped:
        # A move that is put off stays due for as long as the fleet counts as unseen.
        item |= {"saw_fleet": not outcome.waiting, **_awaited(outcome, record, blobs)}
    if decision:
        if groups := before.groups.values():
            item["groups"] = {group: stamps[group] for group in groups}
        if decision.targets is not None and decision.targets.keys() != before.targets.keys():
            item["targets"] = sorted(decision.targets)
            stamps.update(dict.fromkeys(groups, f"{wave_id}/{item['key']}"))
    pieces: dict[str, Any] = {}
    if record.answered != record.event_id or _summary(outcome.binding) != _summary(before):
        data = outcome.binding.to_dict()
        item |= {"type": _result_type(outcome), "result": blobs.add(orjson.dumps(data))}
        pieces = split(data)
    if outcome.job.demand and (decision is None or decision.targets is not None):
        pieces["size"] = size_digest(outcome.job.demand)
    if any(name in before.targets for name in outcome.holds):
        # A late `Healthy` is of the replicas that it had, so it must not pass for news.
        pieces["healthy"] = orjson.dumps(list(before.targets))
    if outcome.waiting != record.stays:
        pieces["stays"] = outcome.waiting
    if outcome.able_since != record.able_since:
        pieces["able_since"] = orjson.dumps(outcome.able_since)
    if decision or outcome.standing == FINISHED:
        reason, cause = (decision.reason, outcome.cause) if decision else (FINISHED, "it ended")
        change = history.Change(now, reason, outcome.binding.targets, cause)
        pieces["history"] = history.extended(record.history, change)
    item["fields"] = {name: blobs.add(piece) for name, piece in pieces.items()}
    return item


def _awaited(outcome: Outcome, record: Record, blobs: Blobs) -> Json:
    wake, decision = outcome.wake, outcome.decision
    topics = _room_topics(wake.room_in)
    if wake.budget:
        topics.append(f"budget/{record.binding.namespace}")
    # A change to the fleet signals every topic.
    item: Json = {"waits": blobs.add(orjson.dumps(topics))} if topics else {"follows": wake.fleet}
    if decision and decision.reason is not Reason.SUCCESS:
        item |= {"failed": True, "crashed": record.crashed}
    if wake.shortfall:
        item["keeps"] = "always" if wake.keeps_room else "a while"
    if wake.at:
        item["at"] = wake.at
    if wake.timer:
        curve = backoff.SLOW if wake.timer == "slow" or record.crashed else backoff.QUICK
        item["retry_in"] = backoff.delay(curve, record.attempts + 1)
    return item


def _room_topics(clusters: Sequence[str]) -> list[str]:
    """As `room_grew` in `queues.lua` signals them."""
    return ["room"] if len(clusters) > _MOST_TOPICS else [f"room/{name}" for name in clusters]


def _summary(binding: Binding) -> tuple[object, ...]:
    """What must differ for a retry to be worth a result."""
    condition = binding.scheduled
    outcome = (condition.reason, condition.message) if condition else None
    return binding.targets, outcome, binding.status.scheduler_observing_affinity_name


def _result_type(outcome: Outcome) -> ResultType:
    if outcome.skipped:
        return ResultType.SKIPPED
    return ResultType.DECIDED if outcome.decision else ResultType.UNCHANGED
