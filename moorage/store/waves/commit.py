"""Turning a wave's outcomes into the instructions of `commit.lua`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import orjson

from moorage.api.base import Json
from moorage.api.binding import Reason
from moorage.estimate.facts import add_to
from moorage.estimate.member.hold import Hold
from moorage.place.wave.deciding import Wave
from moorage.place.wave.outcome import Outcome
from moorage.store.bindings.budgets import storable
from moorage.store.bindings.records import Record
from moorage.store.bindings.settlement import settlement
from moorage.store.connection import Blobs, Store
from moorage.store.waves.rivals import Rivals

WRITTEN = ("published", "kept")

# A larger script would keep Redis from everyone else for tens of milliseconds.
_WRITES_AT_ONCE = 500


@dataclass
class Commit:
    store: Store
    wave_id: str
    records: Mapping[str, Record]
    stamps: dict[str, str]
    """Each workload group's stamp, as the next binding of the wave expects to find it."""
    rivals: Rivals
    fleet_moved: bool
    """The fleet changed after the estimates, which may be why a binding failed."""
    estimates_broke: bool
    """In a way that a binding of the wave may have caused."""
    now: float

    def run(
        self, wave: Wave, outcomes: Sequence[Outcome], put_off: Sequence[str]
    ) -> Iterator[tuple[Outcome, str]]:
        """Commit the outcomes, and yield each with what became of it, in `commit.lua`'s words."""
        settings, batches = self.store.settings, list(_batches(outcomes))
        for batch in batches:
            if len(batches) > 1:
                self.rivals.catch_up()
            blobs = Blobs()
            words, marks = self.store.run(
                "waves/commit",
                blobs,
                wave=self.wave_id,
                items=[self._item(outcome, blobs) for outcome in batch],
                size=len(outcomes),
                read_at=self.rivals.read_at,
                offsets=self.rivals.offsets,
                last=batch is batches[-1],
                put_off=put_off if batch is batches[-1] else (),
                reserved=wave.reserved,
                hopeless=wave.hopeless,
                lease=settings.lease_seconds,
                reserve_seconds=settings.reserve_seconds,
                moves_per_minute=settings.moves_per_minute,
                max_results=settings.max_results,
            )
            # No words at all mean that the lease ran out, and other waves have the bindings.
            words = [word.decode() for word in words] or ["superseded"] * len(batch)
            ends = list(zip(batch, words, strict=True))
            written = (each for o, word in ends if word in WRITTEN for each in (*o.victims, o))
            self.rivals.committed(written, orjson.loads(marks))
            yield from ends

    def _item(self, outcome: Outcome, blobs: Blobs) -> Json:
        key, decision = outcome.binding.key, outcome.decision
        if outcome.deferred:
            return {"key": key, "again": True}
        if decision and decision.reason is Reason.SCHEDULER_ERROR and not outcome.job.fault:
            if self.estimates_broke:
                return {"key": key, "suspect": True}
            if self.fleet_moved:
                return {"key": key, "again": True}
        item = self._settled(outcome, blobs, self.stamps)
        if outcome.victims:
            item["victims"] = [self._victim(victim, blobs) for victim in outcome.victims]
            item["credit"] = outcome.credit
        return item

    def _victim(self, outcome: Outcome, blobs: Blobs) -> Json:
        record = self.records[outcome.binding.key]
        # Leaving a workload group needs no check.
        item = self._settled(outcome, blobs, dict.fromkeys(record.binding.groups.values(), ""))
        # Whatever else it was due is still due.
        item["fields"].pop("size", None)
        if (generation := record.binding.metadata.generation) is not None:
            item["fields"]["preempted_at"] = blobs.add(str(generation))
        return item | {
            "saw_fleet": False,
            "event": record.event_id,
            "decided_in": record.decided_in,
        }

    def _settled(self, outcome: Outcome, blobs: Blobs, stamps: dict[str, str]) -> Json:
        record, decision = self.records[outcome.binding.key], outcome.decision
        item = settlement(outcome, record, blobs, stamps, self.wave_id, self.now)
        if outcome.holds:
            swaps = {name: self._swap(name, hold, blobs) for name, hold in outcome.holds.items()}
            for name in swaps.keys() & record.held_in:
                if (saw := self.rivals.held_for(name, outcome.binding.key)) is not None:
                    swaps[name]["saw"] = saw
            item["holds"] = list(swaps.values())
            item["must_fit"] = decision is not None and decision.respects_room
        if (use := storable(outcome.use)) != record.use:
            item["use"] = blobs.add(orjson.dumps(use))
            item["more_use"], item["spends"] = dict(use), outcome.spends
            add_to(item["more_use"], record.use or {}, -1)
        if outcome.moves:
            item["moves"] = int(outcome.moves)
        if outcome.preemptible:
            item["preemptible_at"] = str(record.binding.priority)
        return item

    def _swap(self, member: str, hold: Hold | None, blobs: Blobs) -> Json:
        if hold is None:
            return {"member": member}
        new = {"debits": hold.debits, "watches": True} if hold.watches else {"debits": hold.debits}
        swap = {"member": member, "new": new, "text": blobs.add(hold.to_json())}
        return swap | {"rival": True} if self.rivals.meet(member, hold) else swap


def _batches(outcomes: Sequence[Outcome]) -> Iterator[list[Outcome]]:
    """At least one, since the last closes the wave."""
    batch: list[Outcome] = []
    writes = 0
    for outcome in outcomes:
        if writes >= _WRITES_AT_ONCE:
            yield batch
            batch, writes = [], 0
        batch.append(outcome)
        for each in (*outcome.victims, outcome):
            writes += 2 + sum(len(hold.debits) if hold else 1 for hold in each.holds.values())
    yield batch
