"""All bindings, with the queue, budgets, workload groups and holds that follow from them."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from moorage.api.cluster import Cordon
from moorage.api.policies.budget import Budget
from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.member.free_room import FreeRoom
from moorage.place.inputs.demand import units
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.priority_classes import ClassAnnotations
from moorage.schedule.attempt import Attempt, prepare
from moorage.schedule.budgets import Budgets
from moorage.schedule.candidates import Candidates
from moorage.schedule.changes import Changes
from moorage.schedule.holds.member_holds import MemberHolds
from moorage.schedule.not_running import NotRunning
from moorage.schedule.prospects import Prospects
from moorage.schedule.queue import Queue
from moorage.schedule.record import Record, State
from moorage.schedule.runs import Runs, follow, outlasts_its_hold
from moorage.schedule.snapshot import Snapshot
from moorage.schedule.use import with_pods_left
from moorage.schedule.wake import Backoff, Wake

_MINUTE = 60
_FINISHED_SECONDS = 24 * 3600


class Schedule:
    """Every change to a binding goes through `put` or `remove`, which keep the rest in step."""

    def __init__(
        self,
        snapshot: Snapshot,
        holds_in: Callable[[str], MemberHolds] | None = None,
        delay: Callable[[Backoff, int], float] | None = None,
    ) -> None:
        """The snapshot's `use` counts its `others`. Without `delay` nothing is retried."""
        self.snapshot, self.changes = snapshot, Changes()
        self.members: dict[str, MemberHolds] = {}
        self.holds_in = holds_in or self._holds_in
        self.records: dict[str, Record] = {}
        self.groups = {group: dict(placed) for group, placed in snapshot.groups.items()}
        self.budgets = Budgets(lambda: self.snapshot, self._allocatable)
        self.snapshot = replace(snapshot, budgets=self.budgets.limits)
        self.runs = Runs()
        share_of = self.budgets.share if snapshot.rules.fair_share else None
        self.queue = Queue(snapshot.rules.reserve_seconds, share_of, delay)
        self.queue.tick(snapshot.now)
        self.candidates = Candidates(self.budgets, self.queue, self.prepare)
        self.moves: list[float] = []
        """When each move of the last minute was made."""
        self.unsized: set[str] = set()
        """The placed ones whose use, or whether they are preemptible, is yet to be worked out."""
        self.not_running = NotRunning(lambda key: self.changes.not_running.add(key))
        self._occupants = Counter[tuple[str, str | None]]()
        self._finished: list[tuple[float, str]] = []
        for record in sorted(snapshot.others, key=lambda record: record.order):
            self._index(record)
            self.queue.put(record)

    @property
    def now(self) -> float:
        return self.snapshot.now

    def prepare(self, record: Record) -> Attempt:
        return prepare(record, self.snapshot)

    # Bindings ---------------------------------------------------------------------------------

    def put(self, record: Record, wake: Wake | None = None) -> None:
        before = self._unindex(record.key)
        self._index(record, before)
        self.queue.put(record, wake)
        self._follow(before, record)

    def remove(self, key: str) -> None:
        before = self._unindex(key)
        self.queue.remove(key)
        self._follow(before, None)

    def make_due(self, record: Record) -> None:
        if record.state is not State.FINISHED:
            queued_at = record.queued_at if record.state is State.DUE else self.now
            self.put(record.but(state=State.DUE, queued_at=queued_at))

    def report_stuck(self, key: str, replicas: Mapping[str, int]) -> None:
        if record := self.records.get(key):
            record = record.avoiding(replicas, self.now)
            self.make_due(record.but(stuck={**record.stuck, **replicas}))

    def size(self, attempt: Attempt) -> None:
        """Replicas that a binding has when it is first seen count, whatever the budget."""
        use, has_pods_left = self.use_after(attempt, attempt.binding.targets)
        changes = {"has_pods_left": has_pods_left, "preemptible": attempt.is_preemptible}
        self.put(attempt.record.but(use=use, **changes))

    def use_after(
        self, attempt: Attempt, targets: Mapping[str, int], is_resized: bool = False
    ) -> tuple[Amounts, bool]:
        """Its use with these targets, and whether that counts pods that it no longer asks for.

        New pods count only once a decision has found room for them, and so `is_resized`.
        """
        record = attempt.record
        if attempt.is_suspended or record.state is State.FINISHED or attempt.binding.is_finished:
            asked = Amounts()
        elif attempt.options is None or (
            attempt.resized and not is_resized and record.use is not None
        ):
            is_same = targets == attempt.binding.targets
            return ((record.use or {}) if is_same else self._scaled(attempt, targets)), False
        else:
            asked = self.budgets.use_of(attempt, targets)
            if attempt.job is None:
                return asked, False
        use = with_pods_left(asked, record, targets, self.snapshot)
        return use, use != asked

    def follow_jobs(
        self, members: Mapping[str, MemberHolds], goes_on: Callable[[], object] = tuple
    ) -> None:
        """Call it once the members' reports are taken in, and before their room is given out."""
        for name, key in self.runs.changed(members):
            goes_on()
            record = self.records[key]
            if members[name].member.node_count and (
                attempt := follow(record, members[name], self.snapshot, self.prepare)
            ):
                self.size(attempt)
            elif record.has_pods_left:
                self.size(self.prepare(record))

    def outlasts(self, member: str, key: str) -> bool:
        """Whether the binding's hold stays, however old it is."""
        return outlasts_its_hold(self.records.get(key), member, self.snapshot)

    def _scaled(self, attempt: Attempt, targets: Mapping[str, int]) -> Amounts:
        """What it used, for the targets that are left."""
        binding, had = attempt.binding, attempt.record.use or {}
        has, left = (sum(units(binding, each).values()) for each in (binding.targets, targets))
        return {name: amount * left // has for name, amount in had.items() if left and has}

    def _index(self, record: Record, before: Record | None = None) -> None:
        self.records[record.key] = record
        self.runs.add(record, before)
        self.candidates.add(record)
        self._occupants.update(_occupied(record))
        for group in record.groups:
            self.groups.setdefault(group, {})[record.key] = set(record.targets)
        if record.use is None and record.targets:
            self.unsized.add(record.key)
        # One with a uid has a source that deletes it, and that would bring it back if it expired.
        if record.finished_at is not None and not record.uid:
            heapq.heappush(self._finished, (record.finished_at + _FINISHED_SECONDS, record.key))

    def _unindex(self, key: str) -> Record | None:
        record = self.records.pop(key, None)
        self.changes.records.setdefault(key, record)
        if record:
            self.runs.remove(record)
            self.candidates.remove(record)
            self._occupants.subtract(_occupied(record))
            self.unsized.discard(key)
            for group in set(record.groups):
                del self.groups[group][key]
                if not self.groups[group]:
                    del self.groups[group]
        return record

    def _follow(self, before: Record | None, after: Record | None) -> None:
        """Count the change in use, and wake those that it may help."""
        if (record := after or before) is None:
            return
        if not (after and after.targets):
            self.not_running.note(record.key, True, self.now)
        used, uses = (before and before.use) or {}, (after and after.use) or {}
        if used != uses:
            self.changes.namespaces.add(record.namespace)
            self.queue.shares_changed()
            if self.budgets.count(record.namespace, used, uses):
                self.queue.budget_changed(record.namespace)
        if record.groups or (before and before.groups):
            for group, _ in _memberships(before) ^ _memberships(after):
                self.queue.group_changed(group)
        was_no_victim = before and not (before.preemptible and before.priority <= record.priority)
        if after and after.preemptible and before and before.targets and was_no_victim:
            self.room_grew(after.targets)
            self.queue.budget_changed(record.namespace)

    # The world --------------------------------------------------------------------------------

    def advance(self, now: float) -> None:
        """Move the clock on, and act on the timers that are due."""
        self.moves = [at for at in self.moves if at > now - _MINUTE]
        limit = self.snapshot.rules.moves_per_minute
        self.snapshot = replace(
            self.snapshot,
            now=now,
            moves_left=None if limit is None else max(limit - len(self.moves), 0),
            next_move_at=min(self.moves, default=now) + _MINUTE,
        )
        self.queue.tick(now)
        for overdue in list(self.runs.overdue(self.records, now)):
            self.put(overdue.but(overdue=True))
            self.room_grew(overdue.targets)
            self.queue.budget_changed(overdue.namespace)
        while self._finished and self._finished[0][0] <= now:
            record = self.records.get(heapq.heappop(self._finished)[1])
            if record and not record.uid and now >= (record.finished_at or now) + _FINISHED_SECONDS:
                self.remove(record.key)

    def set_fleet(self, fleet: Fleet) -> None:
        """Have those looked at again that the change may concern."""
        has_new_overrides = fleet.overrides.policies != self.snapshot.fleet.overrides.policies
        flipped = fleet.not_ready ^ self.snapshot.fleet.not_ready
        fleet.follows(self.snapshot.fleet)
        self.snapshot = replace(self.snapshot, fleet=fleet)
        self.budgets.forget_total()
        self.candidates.forget_sizes()
        self.queue.wake_all()
        staying = {n for n in fleet.clusters if not (fleet.is_leaving(n) or fleet.is_draining(n))}
        staying -= flipped
        for record in [r for r in self.records.values() if r.fleet != fleet.version]:
            # An override may tell apart bindings that were alike.
            follows = has_new_overrides if record.likeness else record.follows_fleet
            if record.state is not State.DUE and (
                follows or not staying.issuperset(record.targets)
            ):
                self.make_due(record)

    def emptied(self) -> list[str]:
        """The draining clusters that no workload runs in any more, so that all else may leave."""
        cordons = self.snapshot.fleet.cordons.items()
        draining = (name for name, cordon in cordons if Cordon(cordon).awaits_workloads)
        return [name for name in draining if not self._occupants[name, None]]

    def runs_workloads(self, cluster: str, policy: str) -> bool:
        """Whether a workload of that propagation policy runs there."""
        return self._occupants[cluster, policy] > 0

    def put_budget(self, key: str, budget: Budget | None) -> None:
        namespace = key.partition("/")[0]
        was_marked = self._is_preemptible(namespace)
        if self.budgets.put(namespace, key, budget):
            self.changes.budgets.add(namespace)
            if was_marked != self._is_preemptible(namespace):
                self._look_again(r for r in self.records.values() if r.namespace == namespace)
            self.queue.wake_all()  # A guarantee or a weight bears on other namespaces too.

    def set_classes(self, classes: ClassAnnotations) -> None:
        before, self.snapshot = self.snapshot.classes, replace(self.snapshot, classes=classes)
        changed = {name for name in {*before, *classes} if before.get(name) != classes.get(name)}
        self._look_again(r for r in self.records.values() if not changed.isdisjoint(r.classes))

    def _is_preemptible(self, namespace: str) -> bool:
        return any(budget.is_preemptible for budget in self.budgets.limits.get(namespace, ()))

    def _look_again(self, records: Iterable[Record]) -> None:
        for record in list(records):
            self.make_due(record)
            if record.targets:
                self.unsized.add(record.key)

    def prospects(self, room: Callable[[str], FreeRoom | None] | None = None) -> Prospects:
        counter = self.snapshot.estimator.counter
        return Prospects(counter, room or self._room, self.candidates.any_in)

    def has_work(self) -> bool:
        """Whether any binding is due or could start, kept room aside."""
        could_start = self.prospects().could_start
        return self.queue.first(lambda _: (could_start, False)) is not None

    def room_grew(self, names: Iterable[str], prospects: Prospects | None = None) -> None:
        could_start = (prospects or self.prospects()).could_start
        for name in names:
            self.queue.room_grew(name, could_start)

    def _room(self, name: str) -> FreeRoom | None:
        member = self.snapshot.member(name) if name in self.snapshot.fleet.clusters else None
        return member.room if member and member.answers else None

    def _holds_in(self, name: str) -> MemberHolds:
        if name not in self.members:
            self.members[name] = MemberHolds(self.snapshot.member(name))
        return self.members[name]

    def _allocatable(self) -> Amounts:
        total: Amounts = {}
        for name in self.snapshot.fleet.clusters:
            add_to(total, self.snapshot.member(name).allocatable)
        return total


def _occupied(record: Record) -> list[tuple[str, str | None]]:
    """Each cluster that runs its pods, alone and with its policy."""
    names = (*record.evicted, *record.targets) if record.runs_pods else ()
    policies = (None, record.policy) if record.policy else (None,)
    return [(name, policy) for name in names for policy in policies]


def _memberships(record: Record | None) -> set[tuple[str, str]]:
    return (
        {(group, name) for group in record.groups for name in record.targets} if record else set()
    )
