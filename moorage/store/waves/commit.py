"""Turning a wave's outcomes into the instructions of `commit.lua`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from moorage.api.base import Json
from moorage.api.binding import Binding, Reason
from moorage.api.events import ResultType
from moorage.place.standing import SKIPPED
from moorage.place.steps.due import follows_fleet
from moorage.place.wave.deciding import Outcome, Wave
from moorage.place.wave.jobs import size_digest
from moorage.store import backoff
from moorage.store.bindings.records import Record, split
from moorage.store.connection import Blobs, Store

# A larger script would keep Redis from everyone else for tens of milliseconds.
_BATCH = 100


@dataclass
class Commit:
    store: Store
    wave_id: str
    records: Mapping[str, Record]
    offsets: Mapping[str, int]
    """How far each member's log had got when the wave read it."""
    stamps: dict[str, str]
    """Each workload group's stamp, as the next binding of the wave expects to find it."""
    fleet_moved: bool
    """The fleet changed after the estimates, which may be why a binding failed."""
    estimates_broke: bool
    """In a way that a binding of the wave may have caused."""

    def run(self, wave: Wave, outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, str]]:
        """Commit the outcomes, and yield each with what became of it, in `commit.lua`'s words."""
        settings = self.store.settings
        for first in range(0, max(len(outcomes), 1), _BATCH):
            batch, blobs = outcomes[first : first + _BATCH], Blobs()
            words = self.store.run(
                "waves/commit",
                blobs,
                wave=self.wave_id,
                items=[self._item(outcome, blobs) for outcome in batch],
                size=len(outcomes),
                offsets=self.offsets,
                last=first + _BATCH >= len(outcomes),
                reserved=wave.reserved,
                hopeless=wave.hopeless,
                lease=settings.lease_seconds,
                reserve_seconds=settings.reserve_seconds,
                max_results=settings.max_results,
            )
            # No words at all mean that the lease ran out, and other waves have the bindings.
            for outcome, word in zip(batch, words or [b"superseded"] * len(batch), strict=True):
                yield outcome, word.decode()

    def _item(self, outcome: Outcome, blobs: Blobs) -> Json:
        record, decision = self.records[outcome.binding.key], outcome.decision
        item: Json = {"key": outcome.binding.key, "reason": _standing(outcome)}
        if outcome.holds:
            holds = outcome.holds.items()
            item["holds"] = {name: blobs.add(h.to_json()) if h else 0 for name, h in holds}
        if decision and decision.reason is Reason.SCHEDULER_ERROR and not outcome.job.fault:
            if self.estimates_broke:
                return item | {"suspect": True}
            if self.fleet_moved:
                return item | {"again": True}
        item |= _next_steps(outcome, record)
        if decision:
            item |= self._placement(outcome, record.binding)
        pieces: dict[str, Any] = {}
        if record.answered != record.event_id or _summary(outcome.binding) != _summary(
            record.binding
        ):
            data = outcome.binding.to_dict()
            item |= {"type": _result_type(outcome), "result": blobs.add(orjson.dumps(data))}
            pieces = split(data)
        if outcome.job.demand and (decision is None or decision.targets is not None):
            pieces["size"] = size_digest(outcome.job.demand)
        before = record.binding.targets
        if any(name in before for name in outcome.holds):
            # A late `Healthy` is of the replicas that it had, so it must not pass for news.
            pieces["healthy"] = orjson.dumps(list(before))
        item["fields"] = {name: blobs.add(piece) for name, piece in pieces.items()}
        return item

    def _placement(self, outcome: Outcome, before: Binding) -> Json:
        assert outcome.decision is not None
        item: Json = {"must_fit": outcome.decision.respects_room}
        groups = before.groups.values()
        if groups:
            item["groups"] = {group: self.stamps[group] for group in groups}
        targets = outcome.decision.targets
        if targets is not None and targets.keys() != before.targets.keys():
            item["targets"] = sorted(targets)
            self.stamps.update(dict.fromkeys(groups, f"{self.wave_id}/{before.key}"))
        return item


def _next_steps(outcome: Outcome, record: Record) -> Json:
    """What is to wake the binding: a timer, freed room, or a change to the fleet or its groups."""
    if outcome.skipped:
        return {"skipped": True}
    decision = outcome.decision
    reason = decision.reason if decision else Reason.SUCCESS
    steps: Json = {"follows": reason is Reason.NO_CLUSTER_FIT or follows_fleet(outcome.binding)}
    if decision is None or reason is Reason.SUCCESS:
        return steps
    steps |= {"failed": True, "crashed": record.crashed, "claims": decision.shortfall > 0}
    steps["waits"] = reason is Reason.UNSCHEDULABLE or decision.shortfall > 0
    if reason is not Reason.NO_CLUSTER_FIT:
        slow = reason is Reason.UNSCHEDULABLE or record.crashed
        steps["retry_in"] = backoff.delay(
            backoff.SLOW if slow else backoff.QUICK, record.attempts + 1
        )
    return steps


def _summary(binding: Binding) -> tuple[object, ...]:
    """What must differ for a retry to be worth a result."""
    condition = binding.scheduled
    outcome = (condition.reason, condition.message) if condition else None
    return binding.targets, outcome, binding.status.scheduler_observing_affinity_name


def _standing(outcome: Outcome) -> str:
    """The heading under which `status` counts the binding."""
    if outcome.skipped:
        return SKIPPED
    return outcome.decision.reason if outcome.decision else Reason.SUCCESS


def _result_type(outcome: Outcome) -> ResultType:
    if outcome.skipped:
        return ResultType.SKIPPED
    return ResultType.DECIDED if outcome.decision else ResultType.UNCHANGED
