"""Room that waiting bindings keep from those behind them.

It is worked out only for a binding that would otherwise start, and only from those ahead that
could use the same nodes. So a long queue costs nothing until it stands in someone's way.

A keeper keeps the nodes that will be free soonest, where time limits tell. A job that will have
ended by then may use them meanwhile, which is backfill.
"""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from moorage.api.binding import Reason
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.member.hold import Hold
from moorage.estimate.pods.shape import Demand, Shape
from moorage.estimate.room.least import least_shape, nodes_for
from moorage.estimate.wave.kept_room import KeptRoom
from moorage.estimate.wave.wave_room import RoomRequest, WaveRoom
from moorage.place.inputs.demand import units
from moorage.place.steps.decide import decide
from moorage.schedule.attempt import Attempt, room_request, situation_of
from moorage.schedule.queue import EquivalenceClass, Rank
from moorage.schedule.record import Order, Record
from moorage.schedule.rooms import rooms_of
from moorage.schedule.state import Schedule
from moorage.schedule.wake import Shortage


@dataclass(frozen=True, slots=True)
class Kept:
    """Room that a waiting binding keeps in one cluster."""

    binding: str
    cluster: str
    resources: Amounts
    from_equals: bool
    """From every binding behind it, and not only from those of lower priority."""
    expected_start: float | None = None


class Keepers:
    def __init__(self, schedule: Schedule, room: WaveRoom) -> None:
        self._schedule, self._queue, self._room = schedule, schedule.queue, room
        self._holds = KeptRoom(room, lambda name: schedule.runs.endings(name, schedule.now))
        self.looks_ahead = False
        """Keepers get an expected start even once nothing is free for them to keep."""
        self.kept: list[Kept] = []
        """What is kept on the wave's room at the moment."""
        self._last: dict[Hashable, Record] = {}
        """The last of each kind of keeper. If these keep from a binding, so do all the others."""
        self._reached: dict[EquivalenceClass, Order] = {}
        self._spent: set[str | Shortage] = set()
        """The shapes and shortages of which no further binding would keep anything."""
        self._first_end: dict[str, float] = {}
        """By shape, when the first of its keepers will itself have ended."""
        self._use: dict[str, Amounts] = defaultdict(dict)
        """By namespace, what those that keep room will use."""
        self._attempts: dict[EquivalenceClass, Attempt] = {}
        self._overlaps: dict[Hashable, bool] = {}

    def lift_for(self, record: Record, is_preemptible: bool) -> bool:
        """Let go of room that is not kept from this binding. Returns whether there was any."""
        keeps = partial(self._queue.keeps_from, other=record, is_preemptible=is_preemptible)
        return not all(map(keeps, self._last.values())) and self.lift()

    def lift(self) -> bool:
        was_kept = bool(self.kept)
        self._holds.release()
        self.kept, self._last, self._reached, self._spent = [], {}, {}, set()
        self._first_end, self._use = {}, defaultdict(dict)
        return was_kept

    def has_left(self, key: str, has_taken_room: bool) -> None:
        """Expected starts rest on what runs, so they are worked out again once that changes."""
        if any(k.binding == key or (has_taken_room and k.expected_start) for k in self.kept):
            self.lift()
        elif has_taken_room:
            self._holds.forget_timelines()

    def lend(self, limit: int | None) -> bool:
        """To a job with this time limit, what it would give back in time. True if that is news."""
        end = self._schedule.now + (limit or math.inf)
        later = (kept for kept in self.kept if limit and end <= (kept.expected_start or 0))
        return self._holds.lend({kept.binding for kept in later})

    def is_lent(self, holds: Mapping[str, Hold | None]) -> bool:
        return any(self._holds.is_lent(name, hold) for name, hold in holds.items() if hold)

    def expected_start(self, key: str) -> float | None:
        return next((kept.expected_start for kept in self.kept if kept.binding == key), None)

    def keep_more(self, attempt: Attempt | None, clusters: Collection[str] = ()) -> bool:
        """Have the next of those ahead keep their room, if it is in its way in these clusters.

        Returns whether any did. Without an attempt, every waiting binding is ahead.
        """
        ahead = [
            entry
            for alike in self._competing(attempt, clusters)
            for entry in self._next(alike, attempt)
        ]
        if not ahead:
            return False
        heapq.heapify(ahead)
        self.lend(None)
        # Twice as many each time, since the binding is decided again after each call.
        before = len(self.kept)
        while ahead and len(self.kept) <= 2 * before:
            _, record, alike = heapq.heappop(ahead)
            if self._is_live(alike):
                self._keep(record, alike)
                for entry in self._next(alike, attempt):
                    heapq.heappush(ahead, entry)
        self.lend(attempt.job.limit if attempt and attempt.job else None)
        return len(self.kept) > before

    def if_empty(self, attempt: Attempt, clusters: Collection[str]) -> dict[str, int] | None:
        """Its targets if nothing else ran in these clusters, or `None` if it could never fit."""
        request = room_request(attempt)
        emptied = {name: self._holds.if_empty(request, name) for name in clusters}
        return self._targets(attempt, dict.fromkeys(attempt.clusters, 0) | emptied)

    def keep_for(self, attempt: Attempt, clusters: Collection[str], key: str) -> list[Kept]:
        """Keep what it will have soonest, or else is nearest to having.

        It keeps nothing if that could never be enough, or if its budget would not let it start.
        """
        budgets, use = self._schedule.budgets, self._use[attempt.record.namespace]
        targets = self.if_empty(attempt, clusters)
        if targets is None or budgets.objection(attempt, targets, use):
            return []
        if attempt.record.namespace in budgets.limits:
            add_to(use, budgets.more_for(attempt, targets))
        request = replace(room_request(attempt), binding=key)
        start, targets = self._soonest(attempt, request, clusters)
        nearest = units(attempt.binding, targets or self._nearest(attempt, request, clusters))
        more = {name: count - request.current.get(name, 0) for name, count in nearest.items()}
        answered = {n: u for n, u in more.items() if u > 0 and self._room.find(request, n)}
        if start is None:
            kept = self._holds.keep(request, answered)
        else:
            kept = self._holds.keep_from(
                request, answered, start, attempt.job and attempt.job.limit
            )
        always = bool(attempt.options and attempt.options.keep_room)
        found = [Kept(key, name, resources, always, start) for name, resources in kept.items()]
        self.kept += found
        return found

    def _soonest(
        self, attempt: Attempt, request: RoomRequest, names: Collection[str]
    ) -> tuple[float | None, dict[str, int] | None]:
        """When the jobs with time limits will have left it room, and its targets then."""
        answering = (name for name in sorted(names) if self._room.find(request, name))
        timelines = {name: line for name in answering if (line := self._holds.timeline(name))}
        if not timelines:
            return None, None
        rooms = rooms_of(attempt, request, self._room, exact=True)

        @cache
        def targets_at(at: float) -> dict[str, int] | None:
            then = {n: line.count(at, attempt.demand_in(n)) for n, line in timelines.items()}
            return self._targets(attempt, rooms | then) if any(then.values()) else None

        times = sorted({at for line in timelines.values() for at in line.times})
        first = bisect_left(times, True, key=lambda at: targets_at(at) is not None)
        return (times[first], targets_at(times[first])) if first < len(times) else (None, None)

    def _competing(
        self, attempt: Attempt | None, clusters: Collection[str]
    ) -> Iterator[EquivalenceClass]:
        for shortage, classes in self._queue.keeping(attempt.record if attempt else None):
            if shortage in self._spent:
                continue
            if attempt is None:
                yield from classes
            elif shared := shortage.clusters.intersection(clusters):
                if any(self._shares_nodes(shortage, attempt, name) for name in shared):
                    yield from classes
                elif self._has_quotas(namespace := attempt.record.namespace, shared):
                    yield from (c for c in classes if c.members[0].namespace == namespace)

    def _shares_nodes(self, shortage: Shortage, attempt: Attempt, name: str) -> bool:
        theirs = (shape for shape, _ in shortage.pods)
        ours = [least_shape(shape) for shape, _ in attempt.demand_in(name).parts]
        return not shortage.pods or any(self._overlap(a, b, name) for a in theirs for b in ours)

    def _overlap(self, one: Shape, other: Shape, name: str) -> bool:
        if (key := (one.key, other.key, name)) not in self._overlaps:
            room = self._room.in_cluster(name)
            self._overlaps[key] = room is not None and bool(
                (nodes_for(room, one) & nodes_for(room, other)).any()
            )
        return self._overlaps[key]

    def _has_quotas(self, namespace: str, names: Collection[str]) -> bool:
        return any(namespace in self._schedule.snapshot.member(n).facts.quotas for n in names)

    def _next(
        self, alike: EquivalenceClass, attempt: Attempt | None
    ) -> Iterator[tuple[Rank, Record, EquivalenceClass]]:
        """The class's next keeper, if it keeps room from this binding."""
        place = bisect_right(alike.keepers, self._reached[alike]) if alike in self._reached else 0
        for order in alike.keepers[place : place + 1] if self._is_live(alike) else ():
            keeper = self._queue.records[order.key]
            if not attempt or self._queue.keeps_from(
                keeper, attempt.record, attempt.is_preemptible
            ):
                yield self._queue.rank(order), keeper, alike

    def _is_live(self, alike: EquivalenceClass) -> bool:
        return alike.shape not in self._spent and _shortage(alike) not in self._spent

    def _keep(self, record: Record, alike: EquivalenceClass) -> None:
        if alike not in self._attempts or not record.likeness:
            self._attempts[alike] = self._schedule.prepare(record)
        attempt, shortage = self._attempts[alike], _shortage(alike)
        self._reached[alike] = record.order
        kind = record.namespace, record.priority, record.keeps_room, record.never_preempts
        self._last[kind] = max(self._last.get(kind, record), record, key=lambda r: r.order)
        if attempt.demand is None:
            self._spent.add(alike.shape)
            return
        # Once nothing is free of what they lack most, more of them would keep nothing of use.
        is_near = self._is_near(room_request(attempt), shortage.clusters)
        kept = self.keep_for(attempt, shortage.clusters, record.key)
        if kept and (start := kept[0].expected_start):
            # Nor do those who would only follow one of their own, so the fleet bounds their number.
            first_end = self._first_end.get(alike.shape, math.inf)
            self._first_end[alike.shape] = min(first_end, start + (record.limit or math.inf))
            is_near |= self.looks_ahead
            if start >= first_end and not any(each.resources.keys() - {PODS} for each in kept):
                self._spent.add(alike.shape)
        if not (kept and is_near):
            self._spent.add(alike.shape)
        least = RoomRequest("", "", Demand(shortage.pods), {})
        if not is_near and least.demand.parts and not self._is_near(least, shortage.clusters):
            self._spent.add(shortage)

    def _is_near(self, request: RoomRequest, clusters: Collection[str]) -> bool:
        return any(self._holds.nearness(request, name) > 0 for name in clusters)

    def _nearest(
        self, attempt: Attempt, request: RoomRequest, names: Collection[str]
    ) -> dict[str, int]:
        """Where it would go if the clusters that are nearest to taking it made just enough room."""
        rooms = rooms_of(attempt, request, self._room, exact=True)
        most = {name: self._holds.if_empty(request, name) for name in rooms.keys() & names}
        able = [name for name in sorted(most) if most[name] > rooms[name]]
        able.sort(key=lambda name: (-rooms[name], -self._holds.nearness(request, name)))

        def fits(name: str, room: int) -> bool:
            return bool(self._targets(attempt, rooms | {name: room}))

        for name in able:
            rooms[name] = bisect_left(range(most[name]), True, rooms[name], key=partial(fits, name))
            if targets := self._targets(attempt, rooms):
                return targets
        return self._targets(attempt, rooms) or {}

    def _targets(self, attempt: Attempt, rooms: Mapping[str, int]) -> dict[str, int] | None:
        assert attempt.options is not None
        options, schedule = replace(attempt.options, partial=False), self._schedule
        situation = situation_of(attempt, rooms, schedule.groups, schedule.now)
        decision = decide(attempt.binding, schedule.snapshot.fleet, situation, options)
        return decision.targets if decision.reason is Reason.SUCCESS else None


def _shortage(alike: EquivalenceClass) -> Shortage:
    shortage = alike.wake.shortage if alike.wake else None
    assert shortage is not None, "only a class that lacks room keeps any"
    return shortage
