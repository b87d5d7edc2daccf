"""The placed bindings that may be preempted."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from moorage.api.quantity import CPU, MEMORY, PODS
from moorage.place.inputs.demand import is_divided, is_job, units
from moorage.place.inputs.placement import Strategy, is_one_cluster, strategy_of
from moorage.place.steps.victims import Piece
from moorage.schedule.attempt import Attempt
from moorage.schedule.budgets import Budgets, use_of
from moorage.schedule.record import Record


class Candidates:
    def __init__(self, budgets: Budgets, prepare: Callable[[Record], Attempt]) -> None:
        self._budgets, self._prepare = budgets, prepare
        self._records: dict[str, dict[int, dict[str, Record]]] = defaultdict(dict)
        """By cluster, then by priority."""
        self.attempts: dict[str, Attempt] = {}
        """Of those that have been looked at."""
        self._pieces: dict[str, list[Piece]] = {}

    def add(self, record: Record) -> None:
        for name in record.targets if record.preemptible else ():
            self._records[name].setdefault(record.priority, {})[record.key] = record

    def remove(self, record: Record) -> None:
        self.attempts.pop(record.key, None)
        self._pieces.pop(record.key, None)
        for name in record.targets if record.preemptible else ():
            equals = self._records[name][record.priority]
            del equals[record.key]
            if not equals:
                del self._records[name][record.priority]

    def forget_sizes(self) -> None:
        """They depend on the fleet's override policies."""
        self.attempts, self._pieces = {}, {}

    def any_in(self, name: str, highest: int) -> bool:
        return any(priority <= highest for priority in self._records.get(name, ()))

    def of(self, winner: Attempt, clusters: Collection[str]) -> list[Piece]:
        """What it may take in these clusters."""
        if not any(map(self._records.get, clusters)):
            return []
        ours = winner.record
        highest = ours.priority - (not self._budgets.is_owed(winner))
        records = {
            key: record
            for name in clusters
            for priority, equals in self._records.get(name, {}).items()
            for key, record in (equals.items() if priority <= highest else ())
            if (priority, record.namespace) != (ours.priority, ours.namespace)
        }
        oldest_first = sorted(records.values(), key=lambda record: record.order[1:])
        return [
            replace(piece, youth=youth)
            for youth, record in enumerate(oldest_first)
            for piece in self._pieces_of(record)
            if piece.priority < ours.priority or self._is_lent(piece)
        ]

    def _pieces_of(self, record: Record) -> list[Piece]:
        if record.key not in self._pieces:
            attempt = self.attempts[record.key] = self._prepare(record)
            self._pieces[record.key] = _pieces(attempt) if attempt.is_preemptible else []
        return self._pieces[record.key]

    def _is_lent(self, piece: Piece) -> bool:
        """Whether its namespace would keep its guarantee if the piece lost the least it can."""
        attempt = self.attempts[piece.key]
        binding = attempt.binding
        least = {name: 1 if piece.divisible else binding.targets[name] for name in piece.clusters}
        return self._budgets.can_spare(binding.namespace, use_of(attempt, least))


def _pieces(attempt: Attempt) -> list[Piece]:
    binding = attempt.binding
    targets, use = units(binding, binding.targets), use_of(attempt, binding.targets)
    if not (pods := use.get(PODS)):
        return []
    # Devices are what is scarce, where there are any.
    devices = sum(amount for name, amount in use.items() if "/" in name)
    size = (devices * 2**40 + use.get(CPU, 0) + use.get(MEMORY, 0) / 2**22) / pods
    piece = partial(Piece, binding.key, binding.priority, youth=0, size=size)
    if is_job(binding) or not is_divided(binding) or is_one_cluster(binding.spec.placement):
        return [piece(tuple(targets), True, pods, False)]
    divisible = strategy_of(binding.spec.placement) is not Strategy.DUPLICATED
    return [piece((name,), False, count, divisible) for name, count in targets.items()]
