"""The placed bindings that others in a wave may preempt."""

from collections.abc import Hashable, Sequence
from functools import partial

from moorage.api.kinds.table import kind_of
from moorage.api.quantity import CPU, MEMORY, PODS
from moorage.place.inputs.demand import is_divided, units
from moorage.place.inputs.placement import Strategy, is_one_cluster, strategy_of
from moorage.place.queue.order import serving_order
from moorage.place.steps.victims import Piece
from moorage.place.wave.budgets import Budgets, use_of
from moorage.place.wave.jobs import Job, prepare
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.snapshot import Snapshot


class Candidates:
    """A wave changes a binding once at most, so one that it has changed is a candidate no more."""

    def __init__(self, snapshot: Snapshot, budgets: Budgets) -> None:
        self._snapshot, self._budgets = snapshot, budgets
        self._own: Sequence[Job] = ()
        self.jobs: dict[str, Job] = {}
        self._pieces: list[Piece] = []
        self._read_up_to: int | None = None
        self._changed: list[Job] = []
        self._in_vain: set[Hashable] = set()
        self._taken: set[str] = set()
        self._first_victim: tuple[int, str, str, str] | None = None

    def add(self, jobs: Sequence[Job]) -> None:
        """The wave's own jobs, which are newer than what the snapshot has of them."""
        self._own = jobs
        self.jobs |= {job.entry.binding.key: job for job in jobs if _can_lose(job)}

    def is_taken(self, job: Job) -> bool:
        return bool(self._taken) and job.entry.binding.key in self._taken

    def is_behind_a_victim(self, job: Job) -> bool:
        """A victim keeps its place in the queue, and only the next wave can decide it."""
        return bool(self._first_victim and job.due and _order(job) > self._first_victim)

    def __contains__(self, job: Job) -> bool:
        return bool(self.jobs) and job.entry.binding.key in self.jobs

    def of(self, winner: Job) -> list[Piece]:
        """What it may take."""
        highest = winner.entry.binding.priority - (not self._budgets.is_owed(winner))
        if self._read_up_to is None or highest > self._read_up_to:
            self._read_up_to = highest
            stored = self._snapshot.preemptible(highest)
            known = {job.entry.binding.key for job in self._own} if stored else set()
            for entry in stored:
                if not any(entry.binding.key in keys for keys in (known, self.jobs, self._taken)):
                    job = prepare(entry, self._snapshot.fleet, self._snapshot.rules)
                    self.jobs.update({entry.binding.key: job} if _can_lose(job) else {})
            oldest_first = sorted(self.jobs.values(), key=lambda job: _order(job)[1:])
            self._pieces = [
                p for youth, job in enumerate(oldest_first) for p in _pieces(job, youth)
            ]
        if not self.jobs or _likeness(winner) in self._in_vain:
            return []
        left = (piece for piece in self._pieces if piece.key in self.jobs)
        if highest < winner.entry.binding.priority:
            return [piece for piece in left if piece.priority <= highest]
        allowed = (piece for piece in left if _yields_to(self.jobs[piece.key], winner, highest))
        return [piece for piece in allowed if piece.priority < highest or self._is_lent(piece)]

    def _is_lent(self, piece: Piece) -> bool:
        """Whether its namespace would keep its guarantee if the piece lost the least it can."""
        job = self.jobs[piece.key]
        binding = job.entry.binding
        least = {name: 1 if piece.divisible else binding.targets[name] for name in piece.clusters}
        return self._budgets.can_spare(binding.namespace, use_of(job, least))

    def were_in_vain_for(self, winner: Job) -> None:
        """Room only falls within a wave, so they would not do for another like it."""
        if self.jobs:
            self._in_vain.add(_likeness(winner))

    def are_pending_for(self, winner: Job) -> bool:
        """Whether the next wave will have candidates for it that this one has changed."""
        highest = winner.entry.binding.priority - (not self._budgets.is_owed(winner))
        return any(_yields_to(job, winner, highest) for job in self._changed)

    def note(self, outcome: Outcome) -> None:
        for victim in outcome.victims:
            self._taken.add(victim.binding.key)
            self._first_victim = min(self._first_victim or _order(victim.job), _order(victim.job))
        for each in (*outcome.victims, outcome):
            moved = (
                each.job.is_preemptible and each.binding.targets != each.job.entry.binding.targets
            )
            if moved and not each.job.entry.passenger:
                self.jobs.pop(each.binding.key, None)
                self._changed += [each.job] * bool(each.binding.spec.clusters)


def _order(job: Job) -> tuple[int, str, str, str]:
    return serving_order(job.entry.binding, job.entry.arrival)


def _pieces(job: Job, youth: int) -> list[Piece]:
    binding, resource = job.entry.binding, job.entry.binding.spec.resource
    targets, use = units(binding, binding.targets), use_of(job, binding.targets)
    if not (pods := use.get(PODS)):
        return []
    # Devices are what is scarce, where there are any.
    devices = sum(amount for name, amount in use.items() if "/" in name)
    size = (devices * 2**40 + use.get(CPU, 0) + use.get(MEMORY, 0) / 2**22) / pods
    piece = partial(Piece, binding.key, binding.priority, youth=youth, size=size)
    kind = kind_of(resource.api_version, resource.kind)
    if (
        (kind and kind.finished)
        or not is_divided(binding)
        or is_one_cluster(binding.spec.placement)
    ):
        return [piece(tuple(targets), True, pods, False)]
    divisible = strategy_of(binding.spec.placement) is not Strategy.DUPLICATED
    return [piece((name,), False, count, divisible) for name, count in targets.items()]


def _likeness(job: Job) -> Hashable:
    binding, spec = job.entry.binding, job.entry.binding.spec
    if spec.clusters or spec.graceful_eviction_tasks or binding.groups or job.overridden.demands:
        return binding.key
    asked = job.demand, spec.replicas, spec.placement and spec.placement.text, repr(job.options)
    return binding.priority, tuple(job.clusters), *asked


def _can_lose(job: Job) -> bool:
    return job.is_preemptible and bool(job.entry.binding.spec.clusters) and not job.entry.passenger


def _yields_to(job: Job, winner: Job, highest: int) -> bool:
    ours, theirs = winner.entry.binding, job.entry.binding
    if theirs.priority == ours.priority and theirs.namespace == ours.namespace:
        return False
    return theirs.priority <= highest
