"""The placed bindings that may be preempted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import replace
from functools import partial

from moorage.api.quantity import CPU, MEMORY, PODS, Amounts
from moorage.place.inputs.demand import is_divided, is_job, owner_of, units
from moorage.place.inputs.placement import Strategy, is_one_cluster, strategy_of
from moorage.place.steps.victims import Piece
from moorage.schedule.attempt import Attempt
from moorage.schedule.budgets import Budgets
from moorage.schedule.queue import Queue
from moorage.schedule.record import Record

OVERDUE = -(2**32)
"""The priority that a backfilled job counts as once it has overrun, which is below any other."""


class Candidates:
    def __init__(
        self, budgets: Budgets, queue: Queue, prepare: Callable[[Record], Attempt]
    ) -> None:
        self._budgets, self._queue, self._prepare = budgets, queue, prepare
        self._records: dict[str, dict[int, dict[str, Record]]] = defaultdict(dict)
        """By cluster, then by priority."""
        self._by_namespace: dict[str, dict[str, Record]] = defaultdict(dict)
        self.attempts: dict[str, Attempt] = {}
        """Of those that have been looked at."""
        self._pieces: dict[str, list[Piece]] = {}
        self._leaving: dict[str, set[str]] = defaultdict(set)

    def add(self, record: Record) -> None:
        for name in _clusters(record):
            self._records[name].setdefault(_priority(record), {})[record.key] = record
            self._by_namespace[record.namespace][record.key] = record
        for name in self._leaving.keys() & record.targets if self._leaving else ():
            self._leaving[name].discard(record.owner)

    def remove(self, record: Record) -> None:
        self.attempts.pop(record.key, None)
        self._pieces.pop(record.key, None)
        for name in _clusters(record):
            self._by_namespace[record.namespace].pop(record.key, None)
            equals = self._records[name][_priority(record)]
            del equals[record.key]
            if not equals:
                del self._records[name][_priority(record)]

    def note_leaving(self, victim: Record, staying: Collection[str]) -> None:
        for name in set(victim.targets).difference(staying):
            self._leaving[name].add(victim.owner or owner_of(victim.binding))

    def leaving(self, name: str, has_pods: Container[str]) -> set[str]:
        """The owners that have been preempted from the cluster, and still have pods there."""
        if name in self._leaving:
            self._leaving[name] = {owner for owner in self._leaving[name] if owner in has_pods}
        return self._leaving.get(name, set())

    def forget_sizes(self) -> None:
        """They depend on the fleet's override policies."""
        self.attempts, self._pieces = {}, {}

    def any_in(self, name: str, highest: float) -> bool:
        return any(priority <= highest for priority in self._records.get(name, ()))

    def any_of(self, namespace: str) -> bool:
        return bool(self._by_namespace.get(namespace))

    def of(self, winner: Record, clusters: Collection[str], owed: Sequence[str]) -> list[Piece]:
        """What it may take in these clusters, and anywhere for its budget.

        It may take equals for the `owed` resources.
        """
        highest, budgets = winner.priority - (not owed), self._budgets
        records = {
            key: record
            for name in clusters
            for priority, equals in self._records.get(name, {}).items()
            for key, record in (equals.items() if priority <= highest else ())
        }
        if winner.namespace in budgets.limits:
            records |= self._by_namespace.get(winner.namespace, {})

        def gives_way(record: Record) -> bool:
            if record.overdue and self._queue.keeps_from(winner, record, False):
                return True
            if not record.preemptible or record.priority != winner.priority:
                return record.preemptible and record.priority < winner.priority
            is_anothers = bool(owed) and record.namespace != winner.namespace
            return is_anothers and budgets.borrows(record.namespace, owed, {})

        oldest_first = sorted(filter(gives_way, records.values()), key=lambda r: r.order[1:])
        return [
            replace(piece, youth=youth)
            for youth, record in enumerate(oldest_first)
            for piece in self._pieces_of(record)
        ]

    def _pieces_of(self, record: Record) -> list[Piece]:
        if record.key not in self._pieces:
            attempt = self.attempts[record.key] = self._prepare(record)
            use = self._budgets.use_of(attempt, attempt.binding.targets)
            may_go = attempt.is_preemptible or record.overdue
            self._pieces[record.key] = _pieces(attempt, use) if may_go else []
        return self._pieces[record.key]


def _clusters(record: Record) -> Sequence[str]:
    return record.targets if record.preemptible or record.overdue else ()


def _priority(record: Record) -> int:
    return OVERDUE if record.overdue else record.priority


def _pieces(attempt: Attempt, use: Amounts) -> list[Piece]:
    binding = attempt.binding
    targets = units(binding, binding.targets)
    if not (pods := use.get(PODS)):
        return []
    # Devices are what is scarce, where there are any.
    devices = sum(amount for name, amount in use.items() if "/" in name)
    size = (devices * 2**40 + use.get(CPU, 0) + use.get(MEMORY, 0) / 2**22) / pods
    piece = partial(Piece, binding.key, _priority(attempt.record), youth=0, size=size)
    if is_job(binding) or not is_divided(binding) or is_one_cluster(binding.spec.placement):
        return [piece(tuple(targets), True, pods, False)]
    divisible = strategy_of(binding.spec.placement) is not Strategy.DUPLICATED
    return [piece((name,), False, count, divisible) for name, count in targets.items()]
