"""Following the jobs that are placed. A job's room is its own until it ends.

When a pod of a job goes and has not succeeded, its room is held again for the pod that replaces it.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from moorage.api.quantity import Amounts
from moorage.estimate.holds.regaining import nodes_of, regain
from moorage.estimate.limit import Limit
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.room.counting import admit_unit
from moorage.estimate.wave.kept_room import Ending
from moorage.schedule.attempt import Attempt, room_request
from moorage.schedule.holds.member_holds import MemberHolds
from moorage.schedule.record import Record, Run
from moorage.schedule.snapshot import Snapshot

# A Job waits up to six minutes between retries, and holds last for five.
_IDLE_HOLD_TIMES = 2


class Runs:
    def __init__(self) -> None:
        self._owners: dict[str, dict[str, str]] = defaultdict(dict)
        """By member and owner, the key of each binding whose pods are followed."""
        self._new: set[tuple[str, str]] = set()
        self._timed: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
        self._deadlines: list[tuple[float, str]] = []

    def add(self, record: Record, before: Record | None = None) -> None:
        followed = set(_followed(before))
        for name in _followed(record):
            self._owners[name][record.owner] = record.key
            if name not in followed:
                self._new.add((name, record.owner))
        for place in _places(record):
            self._timed[place][record.key] = record
        is_known = before and (before.backfilled, before.ends_at) == (True, record.ends_at)
        if record.backfilled and record.ends_at and not (record.overdue or is_known):
            heapq.heappush(self._deadlines, (record.ends_at, record.key))

    def remove(self, record: Record) -> None:
        for name in _followed(record):
            self._owners[name].pop(record.owner, None)
        for place in _places(record):
            del self._timed[place][record.key]

    def endings(self, cluster: str, now: float) -> Iterator[Ending]:
        """Of a job that has overrun its limit, nobody knows when it will end."""
        for record in self._timed.get(("cluster", cluster), {}).values():
            if record.ends_at and record.ends_at > now:
                yield record.ends_at, record.key, record.owner

    def has_time_limits(self) -> bool:
        return any(self._timed.values())

    def budget_freed(self, namespace: str, now: float) -> list[tuple[float, Amounts]]:
        """What each of the namespace's timed jobs uses, the first to end first."""
        records = self._timed.get(("namespace", namespace), {}).values()
        freed = ((each.ends_at, each.use or {}) for each in records if each.ends_at)
        return sorted((each for each in freed if each[0] > now), key=lambda each: each[0])

    def overdue(self, records: Mapping[str, Record], now: float) -> Iterator[Record]:
        """The backfilled jobs whose time has just run out."""
        while self._deadlines and self._deadlines[0][0] <= now:
            at, key = heapq.heappop(self._deadlines)
            if (record := records.get(key)) and record.backfilled and record.ends_at == at:
                yield record

    def changed(self, members: Mapping[str, MemberHolds]) -> list[tuple[str, str]]:
        """Each member and binding whose pods may have changed since the last call."""
        found, self._new = self._new, set()
        for name, holds in members.items():
            owners = holds.member.changed_owners
            if owners is None or owners:
                found.update((name, o) for o in (self._owners[name] if owners is None else owners))
                holds.member.changed_owners = set()
        keys = ((name, self._owners[name].get(owner)) for name, owner in sorted(found))
        return [(name, key) for name, key in keys if key and name in members]


def follow(
    record: Record, holds: MemberHolds, snapshot: Snapshot, prepare: Callable[[Record], Attempt]
) -> Attempt | None:
    """Hold what the job has lost in this member. Returns it with what was seen, if that is news."""
    name, facts = holds.member.name, holds.member.facts
    before, nodes = record.runs.get(name), dict(nodes_of(facts, record.owner))
    pods = facts.owner(record.owner)
    has_started = before or any(bound for _, bound, _ in pods.sizes)
    if not (has_started and record.is_job) or _is_as_before(before, nodes, facts, record):
        return None
    attempt = prepare(record)
    if attempt.demand is None or attempt.resized:
        return None
    succeeded = _succeeded(attempt, name, facts)
    run = Run(nodes=nodes, succeeded=succeeded, ended=[0] * len(succeeded), idle_since=None)
    if before and len(before["ended"]) == len(succeeded):
        counts = zip(before["ended"], succeeded, before["succeeded"], strict=True)
        run["ended"] = [ended + max(now - then, 0) for ended, now, then in counts]
        run["nodes"] = nodes or before["nodes"]
        run["idle_since"] = None if pods.sizes else before["idle_since"] or snapshot.now
    ends_at = snapshot.now + record.limit if record.limit and not record.runs else record.ends_at
    attempt.record = record.but(runs={**record.runs, name: run}, ends_at=ends_at)
    if attempt.binding.spec.resource.kind != "Pod":  # Nothing replaces a bare pod.
        request = room_request(attempt).in_cluster(name)
        wanted = attempt.pods_in(name, request.current.get(name, 0))
        ran_on = before["nodes"] if before else nodes
        hold = regain(snapshot.estimator.counter, holds.member.room, request, wanted, ran_on)
        if hold != holds.member.holds.get(record.key):
            holds.regain(record.key, hold, snapshot.now)
            attempt.record.held_in = list(dict.fromkeys([*record.held_in, name]))
    return attempt


def outlasts_its_hold(record: Record | None, member: str, snapshot: Snapshot) -> bool:
    """A job that has had no pod for long has ended without a word, or has been removed."""
    if record is None or (run := record.runs.get(member)) is None:
        return False
    idle = snapshot.now - (run["idle_since"] or snapshot.now)
    return idle < _IDLE_HOLD_TIMES * snapshot.rules.hold_seconds


def _is_as_before(
    run: Run | None, nodes: Mapping[str, int], facts: ParsedFacts, record: Record
) -> bool:
    """It spares a new scheduler from reading every job."""
    if run is None or (run["idle_since"] is None) != bool(facts.owner(record.owner).sizes):
        return False
    succeeded = sum(pods for _, pods in facts.succeeded(record.owner))
    return run["nodes"] == nodes and sum(run["succeeded"]) == succeeded


def _succeeded(attempt: Attempt, name: str, facts: ParsedFacts) -> list[int]:
    """By part. Among several, a pod counts for the first of its size."""
    sizes, demand = facts.succeeded(attempt.record.owner), attempt.demand_in(name)
    counts = [0 for _, each in demand.parts if each]
    unit = admit_unit(facts, demand)
    if len(counts) == 1 or isinstance(unit, Limit):
        return [sum(pods for _, pods in sizes)] if len(counts) == 1 else counts
    requests = [pod.requests for pod, _ in unit]
    for size, pods in sizes:
        if size in requests:
            counts[requests.index(size)] += pods
    return counts


def _followed(record: Record | None) -> Sequence[str]:
    if record is None or not (record.is_job or record.has_pods_left):
        return ()
    return record.targets or record.held_in


def _places(record: Record) -> list[tuple[str, str]]:
    if record.ends_at is None or not record.targets:
        return []
    return [("namespace", record.namespace), *(("cluster", name) for name in record.targets)]
