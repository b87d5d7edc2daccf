"""The queue: which binding is looked at next, and which ones keep room from it.

Bindings that are due stand in line one by one. Those that wait form equivalence classes, and one
failure stands for a class. A class sleeps, filed under what stops it. Once that changes its first
binding stands in line, and then its next for as long as they start.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import TypeVar

from moorage.api.quantity import Amounts
from moorage.estimate.pods.shape import Demand
from moorage.schedule.record import Order, Record, State
from moorage.schedule.wake import Backoff, Shortage, Wake

Rank = tuple[int, float, Order]
CouldStart = Callable[[Shortage, Collection[str], Demand | None], bool]

Prospects = Callable[[Record], tuple[CouldStart, bool]]
"""The test of room as a binding finds it, and whether any room is kept from it."""

_Key = TypeVar("_Key")
_KEPT_ROOM = "kept room"
TIMED = "@"
"""In the name of a class, it stands before the time limit."""


def _anything_could_start(_: Record) -> tuple[CouldStart, bool]:
    return lambda *_: True, False


@dataclass(slots=True, eq=False)
class EquivalenceClass:
    name: str
    members: list[Order] = field(default_factory=list)
    keepers: list[Order] = field(default_factory=list)
    """Those of the members that keep room."""
    wake: Wake | None = None
    """`None` until one of them has been decided by this process."""
    topics: Collection[Hashable] = ()
    is_awake: bool = True
    grown: set[str] | None = None
    """Where room has grown, if it is awake for nothing else."""
    demand: Demand | None = None
    """That of its first member, if that is the one that failed."""
    attempts: int = 0
    retry_at: float | None = None

    @property
    def shape(self) -> str:
        """Equal among classes that differ only in their time limits."""
        return self.name if self.name.startswith("/") else self.name.partition(TIMED)[0]


class Queue:
    def __init__(
        self,
        reserve_seconds: float,
        share_of: Callable[[str], float] | None = None,
        delay: Callable[[Backoff, int], float] | None = None,
    ) -> None:
        """Without `share_of` a namespace there is no fair share, and without `delay` no retry."""
        self._reserve_seconds, self._share_of, self._delay = reserve_seconds, share_of, delay
        self.now = 0.0
        self.records: dict[str, Record] = {}
        self.due: dict[str, Record] = {}
        """The longest due first."""
        self.classes: dict[str, EquivalenceClass] = {}
        self.rearmed: set[str] = set()
        """The classes whose `retry_at` has changed, for the caller to clear."""
        self._lines: dict[str, list[Order]] = {}
        self._short: dict[Shortage, set[EquivalenceClass]] = defaultdict(set)
        self._topics: dict[Hashable, set[EquivalenceClass]] = defaultdict(set)
        self._retries: list[tuple[float, str]] = []
        self._keeping: dict[str, str] = {}
        """The class in which each binding has kept room. One that is due again is still here."""
        self._kinds_of_keeper: Counter[tuple[int, bool]] = Counter()
        self._to_start_keeping: list[tuple[float, str]] = []
        self._to_stop_keeping: list[tuple[float, str]] = []
        self._latest_arrival = float("-inf")
        self._kept_room_may_differ = False

    # Coming and going -------------------------------------------------------------------------

    def put(self, record: Record, wake: Wake | None = None) -> None:
        """File a binding by its state. With `wake` it has just been decided, for its class too."""
        self._take_out(record.key)
        if record.state is State.DUE:
            self.records[record.key] = self.due[record.key] = record
            self._line_up(record.order)
            return
        if record.state in (State.WAITING, State.DEFERRED):
            self.records[record.key] = record
            self._join(record, wake)
        self._note_keeping(record.key)

    def remove(self, key: str) -> None:
        self._take_out(key)
        self._note_keeping(key)

    def class_of(self, record: Record) -> EquivalenceClass:
        return self.classes[class_name(record)]

    def _join(self, record: Record, wake: Wake | None) -> None:
        name, order = class_name(record), record.order
        alike = self.classes.get(name) or self.classes.setdefault(name, EquivalenceClass(name))
        if alike.is_awake and alike.members:
            self._step_out(alike.members[0])
        insort(alike.members, order)
        is_first = alike.members[0] == order
        if wake and is_first:
            alike.attempts = record.attempts
            self._sleep(alike, wake, record)
        elif is_first:
            alike.demand = None
        if alike.is_awake:
            self._line_up(alike.members[0])

    def _take_out(self, key: str) -> None:
        if (record := self.records.pop(key, None)) is None:
            return
        if self.due.pop(key, None):
            self._step_out(record.order)
            return
        alike, order = self.class_of(record), record.order
        self._set_keeping(record, False)
        was_first = alike.members[0] == order
        del alike.members[bisect_left(alike.members, order)]
        if was_first:
            alike.demand = None
            if alike.is_awake:
                self._step_out(order)
                if alike.members:
                    self._line_up(alike.members[0])
        if not alike.members:
            self._unfile(alike)
            self._arm(alike, None)
            del self.classes[alike.name]

    # The line ---------------------------------------------------------------------------------

    def rank(self, order: Order) -> Rank:
        """The least is ahead. Among equal priorities, fair share puts the least share first."""
        return order.urgency, self._share_of(order.namespace) if self._share_of else 0, order

    def first(self, prospects: Prospects = _anything_could_start) -> Record | None:
        """The binding to look at next. A class that its room cannot help goes back to sleep."""
        while self._lines:
            record = self.records[min(self.rank(line[0]) for line in self._lines.values())[2].key]
            if record.state is not State.DUE and self._is_in_vain(record, prospects):
                continue
            if self._kept_room_may_differ:
                self._kept_room_may_differ = False
                self._wake_those_behind_kept_room()
                continue
            self._start_keeping(record.queued_at if record.state is State.DUE else self.now)
            return record
        return None

    def upcoming(self, most: int) -> Iterator[Record]:
        """Those that stand in line, roughly in the order in which they will be served."""
        lines = (((o.urgency, i, o) for i, o in enumerate(line)) for line in self._lines.values())
        return (self.records[order.key] for _, _, order in islice(heapq.merge(*lines), most))

    def _is_in_vain(self, record: Record, prospects: Prospects) -> bool:
        alike = self.class_of(record)
        if alike.grown is None or not (alike.wake and alike.wake.shortage):
            return False
        could_start, is_kept = prospects(record)
        if could_start(alike.wake.shortage, alike.grown, alike.demand):
            return False
        self._step_out(record.order)
        alike.is_awake = False
        (self._topics[_KEPT_ROOM].add if is_kept else self._topics[_KEPT_ROOM].discard)(alike)
        return True

    def _line_up(self, order: Order) -> None:
        insort(self._lines.setdefault(order.namespace if self._share_of else "", []), order)

    def _step_out(self, order: Order) -> None:
        line = self._lines[name := order.namespace if self._share_of else ""]
        del line[bisect_left(line, order)]
        if not line:
            del self._lines[name]

    # Sleeping and waking ----------------------------------------------------------------------

    def room_grew(self, name: str, could_start: CouldStart) -> None:
        """It costs a look at each distinct shortage, and then only the classes that it may help."""
        self._kept_room_may_differ = True  # Other nodes may now be nearer to fitting.
        for shortage, classes in self._short.items():
            if name in shortage.clusters and could_start(shortage, (name,), None):
                for alike in classes:
                    self._awaken(alike, (name,))

    def shares_changed(self) -> None:
        self._kept_room_may_differ |= self._share_of is not None

    def budget_changed(self, namespace: str) -> None:
        self._wake(("budget", namespace))

    def group_changed(self, group: str) -> None:
        self._wake(("group", group))

    def wake_all(self) -> None:
        for alike in self.classes.values():
            self._awaken(alike, None)

    def tick(self, now: float) -> None:
        """Move the clock on, and act on the timers that are due."""
        self.now = now
        while self._retries and self._retries[0][0] <= now:
            at, name = heapq.heappop(self._retries)
            if (alike := self.classes.get(name)) and alike.retry_at == at:
                self._retry(alike)
        while self._to_stop_keeping and self._to_stop_keeping[0][0] <= now:
            self._note_keeping(heapq.heappop(self._to_stop_keeping)[1])

    def _retry(self, alike: EquivalenceClass) -> None:
        wake = alike.wake
        assert wake is not None
        only_lacks_room = wake.backoff is Backoff.SLOW and wake.at is None and alike.demand
        self._awaken(alike, wake.shortage.clusters if wake.shortage and only_lacks_room else None)
        alike.attempts += 1
        self._arm(alike, self._next_retry(alike, wake.backoff))

    def _wake(self, topic: Hashable) -> None:
        for alike in self._topics.get(topic, ()):
            self._awaken(alike, None)

    def _wake_those_behind_kept_room(self) -> None:
        for alike in self._topics.pop(_KEPT_ROOM, ()):
            shortage = alike.wake.shortage if alike.wake else None
            self._awaken(alike, shortage.clusters if shortage else None)

    def _awaken(self, alike: EquivalenceClass, grown: Collection[str] | None) -> None:
        if not alike.is_awake:
            alike.is_awake, alike.grown = True, set()
            self._line_up(alike.members[0])
        if grown is None:
            alike.grown = None
        elif alike.grown is not None:
            alike.grown.update(grown)

    def _sleep(self, alike: EquivalenceClass, wake: Wake, first: Record) -> None:
        self._unfile(alike)
        alike.wake, alike.demand, alike.is_awake = wake, wake.demand, False
        alike.topics = [
            *[("budget", first.namespace)] * wake.budget,
            *[("keeps budget", first.namespace)] * bool(wake.keeps),
            *(("group", group) for group in first.groups if wake.groups),
        ]
        for topic in (*alike.topics, *[_KEPT_ROOM] * wake.behind_kept_room):
            self._topics[topic].add(alike)
        if wake.shortage:
            self._short[wake.shortage].add(alike)
        times = wake.at, self._next_retry(alike, wake.backoff)
        self._arm(alike, min((at for at in times if at is not None), default=None))

    def _unfile(self, alike: EquivalenceClass) -> None:
        for topic in (*alike.topics, _KEPT_ROOM):
            _discard(self._topics, topic, alike)
        if alike.wake and alike.wake.shortage:
            _discard(self._short, alike.wake.shortage, alike)

    def _next_retry(self, alike: EquivalenceClass, backoff: Backoff | None) -> float | None:
        if not (backoff and self._delay):
            return None
        delay = self._delay(backoff, alike.attempts)
        if backoff is not Backoff.SLOW:
            return self.now + delay
        # Classes that come due together share one wave, and one reckoning of the room that is kept.
        step = 2.0 ** math.floor(math.log2(delay))
        return (
            math.floor((self.now + delay) / step) * step
            if step > 1
            else math.ceil(self.now + delay)
        )

    def _arm(self, alike: EquivalenceClass, at: float | None) -> None:
        if at != alike.retry_at:
            alike.retry_at = at
            self.rearmed.add(alike.name)
            if at is not None:
                heapq.heappush(self._retries, (at, alike.name))

    # Keeping room -----------------------------------------------------------------------------

    def keeps_from(self, keeper: Record, other: Record, is_preemptible: bool) -> bool:
        """Whether the other binding may not use the room that this one keeps."""
        if keeper.priority > other.priority:
            # What a preemptible binding borrows can be taken back.
            return keeper.never_preempts or not is_preemptible
        return keeper.keeps_room and self.rank(keeper.order) < self.rank(other.order)

    def is_keeping(self, key: str) -> bool:
        return key in self._keeping and key not in self.due

    def keeping(self, record: Record | None) -> Iterator[tuple[Shortage, set[EquivalenceClass]]]:
        """Classes by what they lack, among which are all that keep room from this binding."""
        kinds = self._kinds_of_keeper
        if kinds and (record is None or any(p + always > record.priority for p, always in kinds)):
            yield from self._short.items()

    def keeping_budget(self, namespace: str) -> list[tuple[Record, Amounts]]:
        """The first of each shape that keeps any, with how much, in the order of the queue."""
        firsts: dict[str, tuple[Order, Amounts]] = {}
        for alike in self._topics.get(("keeps budget", namespace), ()):
            if alike.keepers and alike.wake:
                own = alike.keepers[0], alike.wake.keeps
                firsts[alike.shape] = min(own, firsts.get(alike.shape, own), key=itemgetter(0))
        in_order = sorted(firsts.values(), key=itemgetter(0))
        return [(self.records[order.key], amounts) for order, amounts in in_order]

    def budget_keepers(self) -> set[str]:
        """The namespaces that have any."""
        topics = (topic for topic in self._topics if isinstance(topic, tuple))
        return {name for kind, name in topics if kind == "keeps budget"}

    def _start_keeping(self, arrival: float) -> None:
        """Room is kept for a while only from later arrivals, so a batch is served as one."""
        self._latest_arrival = max(self._latest_arrival, arrival)
        while self._to_start_keeping and self._to_start_keeping[0][0] < arrival:
            self._note_keeping(heapq.heappop(self._to_start_keeping)[1])

    def _note_keeping(self, key: str) -> None:
        if key in self.due:
            return
        before, record = self._keeping.pop(key, None), self.records.get(key)
        if record:
            self._set_keeping(record, keeps := self._keeps_room(record))
            if keeps:
                self._keeping[key] = class_name(record)
        if before not in (None, self._keeping.get(key)):
            self._wake_those_behind_kept_room()

    def _keeps_room(self, record: Record) -> bool:
        since = record.short_since
        if since is None or record.keeps_room:
            return record.keeps_room
        if self.now >= since + self._reserve_seconds:
            return False
        if since >= self._latest_arrival:
            heapq.heappush(self._to_start_keeping, (since, record.key))
            return False
        heapq.heappush(self._to_stop_keeping, (since + self._reserve_seconds, record.key))
        return True

    def _set_keeping(self, record: Record, keeps: bool) -> None:
        keepers, order = self.class_of(record).keepers, record.order
        place = bisect_left(keepers, order)
        if keeps != (keepers[place : place + 1] == [order]):
            keepers[place : place + (not keeps)] = [order] * keeps
            kind = record.priority, record.keeps_room
            self._kinds_of_keeper[kind] += 1 if keeps else -1
            if not self._kinds_of_keeper[kind]:
                del self._kinds_of_keeper[kind]


def class_name(record: Record) -> str:
    return record.likeness or f"/{record.key}"


def _discard(index: dict[_Key, set[EquivalenceClass]], key: _Key, alike: EquivalenceClass) -> None:
    if key in index:
        index[key].discard(alike)
        if not index[key]:
            del index[key]
