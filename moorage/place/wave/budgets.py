"""What each namespace uses over all clusters, as one wave changes it, and what it may use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from moorage.api.base import MAX_COUNT
from moorage.api.binding import Reason
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.api.quantity import PODS, Amounts, format_amount
from moorage.estimate.facts import add_to
from moorage.estimate.pods.shape import Demand
from moorage.estimate.pods.size import pod_requests
from moorage.place.decision import Decision, Situation
from moorage.place.inputs.demand import is_divided, units
from moorage.place.inputs.placement import Strategy, strategy_of
from moorage.place.queue.shares import dominant_share
from moorage.place.steps.decide import decide
from moorage.place.wave.jobs import Job
from moorage.place.wave.outcome import Outcome
from moorage.place.wave.snapshot import Snapshot


def use_of(job: Job, targets: Mapping[str, int]) -> Amounts:
    """The job's requests, after overrides, times its replicas, summed over these targets."""
    if job.demand is None or not targets:
        return {}
    counts, use = units(job.entry.binding, targets), Amounts()
    for cluster, demand in job.overridden.demands.items():
        add_to(use, _unit(demand), counts.pop(cluster, 0))
    add_to(use, _unit(job.demand), sum(counts.values()))
    return use


@lru_cache(maxsize=4096)
def _unit(demand: Demand) -> Amounts:
    total: Amounts = {}
    for shape, pods in demand.parts:
        add_to(total, pod_requests(shape.spec) | {PODS: 1}, pods)
    return {name: amount for name, amount in total.items() if amount}


class Budgets:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._use: dict[str, Amounts] = {}
        self._counted: dict[str, Amounts] = {}

    @property
    def use(self) -> Mapping[str, Amounts]:
        """By namespace, after the decisions so far. It is kept only where something reads it."""
        return {**self._snapshot.use, **self._use}

    def _use_in(self, namespace: str) -> Amounts:
        if namespace not in self._use:
            self._use[namespace] = dict(self._snapshot.use.get(namespace, {}))
        return self._use[namespace]

    def count_newcomers(self, jobs: Iterable[Job]) -> None:
        """Replicas that a binding has when it is first seen count, whatever the budget."""
        for job in jobs:
            if job.entry.use is None and (targets := job.entry.binding.targets):
                self._count(job, use_of(job, targets))

    def count(self, outcome: Outcome) -> None:
        for victim in outcome.victims:
            self.count_newcomers([victim.job])
            self.count(victim)
        job, before = outcome.job, self.counted(outcome.job)
        # One that could not be sized goes on using what it did.
        use = use_of(job, outcome.binding.targets) if job.options else before
        outcome.use = use = {} if outcome.binding.is_finished else use
        if use != before:
            placed = bool(outcome.decision and outcome.decision.targets)
            outcome.spends = placed and any(n > before.get(name, 0) for name, n in use.items())
            self._count(job, use)

    def _count(self, job: Job, use: Amounts) -> None:
        namespace = job.entry.binding.namespace
        if namespace in self._snapshot.budgets or self._snapshot.rules.fair_share:
            add_to(self._use_in(namespace), self.counted(job), -1)
            add_to(self._use_in(namespace), use)
        self._counted[job.entry.binding.key] = use

    def share(self, namespace: str) -> float:
        """Its dominant share of the fleet, for its weight."""
        weights = [b.weight for b in self._snapshot.budgets.get(namespace, ()) if b.weight]
        return dominant_share(self._use_in(namespace), self._allocatable, min(weights, default=1))

    @cached_property
    def _allocatable(self) -> Amounts:
        total: Amounts = {}
        for name in self._snapshot.fleet.clusters:
            add_to(total, self._snapshot.member(name).allocatable)
        return total

    def is_owed(self, job: Job) -> bool:
        """Whether its namespace has less than it is guaranteed of something that the job needs."""
        namespace = job.entry.binding.namespace
        guaranteed, use = self._guaranteed(namespace), self._use_in(namespace)
        needs = _unit(job.demand) if job.demand else {}
        return any(use.get(name, 0) < guaranteed.get(name, 0) for name in needs)

    def can_spare(self, namespace: str, lost: Mapping[str, int]) -> bool:
        guaranteed, use = self._guaranteed(namespace), self._use_in(namespace)
        return all(use.get(r, 0) - n >= guaranteed[r] for r, n in lost.items() if r in guaranteed)

    def _guaranteed(self, namespace: str) -> Amounts:
        most: Amounts = {}
        for budget in self._snapshot.budgets.get(namespace, ()):
            most |= {name: max(n, most.get(name, 0)) for name, n in budget.guaranteed.items()}
        return most

    def counted(self, job: Job) -> Amounts:
        return self._counted.get(job.entry.binding.key, job.entry.use or {})

    def objection(self, job: Job, targets: Mapping[str, int] | None) -> str:
        """Why the namespace cannot afford these targets, or "". Using less is always allowed."""
        for budget, name, _ in self._overruns(job, targets):
            # Figures that other bindings change are left out, or each retry would publish.
            limit = f"{name} {format_amount(name, budget.limits[name])}"
            return f"it would exceed the {limit} that {BUDGET_KIND} {budget.key} allows."
        return ""

    def remedy(self, job: Job, targets: Mapping[str, int] | None) -> str:
        raises = (
            f"{name} in {budget.key} from {format_amount(name, budget.limits[name])} "
            f"to {format_amount(name, total)}"
            for budget, name, total in self._overruns(job, targets)
        )
        return f"Have its namespace use less, or raise {' and '.join(raises) or 'its budget'}."

    def _overruns(
        self, job: Job, targets: Mapping[str, int] | None
    ) -> Iterator[tuple[Budget, str, int]]:
        """Each limit that the targets would raise use past, with what the use would be."""
        namespace = job.entry.binding.namespace
        if not targets or namespace not in self._snapshot.budgets:
            return
        wanted, has = use_of(job, targets), self.counted(job)
        for budget in self._snapshot.budgets[namespace]:
            for name, limit in sorted(budget.limits.items()):
                more = wanted.get(name, 0) - has.get(name, 0)
                if more > 0 and (total := self._use_in(namespace).get(name, 0) + more) > limit:
                    yield budget, name, total

    def within(self, job: Job, situation: Situation, decision: Decision) -> Decision:
        """The decision if the namespace can afford it. Else, with `partial`, as much as it can."""
        if not (self._snapshot.budgets and (objection := self.objection(job, decision.targets))):
            return decision
        binding, refusal = job.entry.binding, Decision(Reason.QUOTA_EXCEEDED, objection)
        assert job.options is not None
        copies = strategy_of(binding.spec.placement) is Strategy.DUPLICATED
        if not job.options.partial or copies or not is_divided(binding):
            return refusal
        spec = binding.spec.model_copy(update={"replicas": self._affordable(job)})
        smaller = binding.model_copy(update={"spec": spec})
        fewer = decide(smaller, self._snapshot.fleet, situation, job.options)
        if fewer.reason is not Reason.SUCCESS or not spec.replicas:
            return refusal
        placed = f"Placed {spec.replicas} of {binding.spec.replicas} replicas."
        return replace(fewer, reason=refusal.reason, message=f"{objection} {placed}")

    def _affordable(self, job: Job) -> int:
        assert job.demand is not None
        namespace, has, most = job.entry.binding.namespace, self.counted(job), MAX_COUNT
        sizes = [_unit(demand) for demand in {job.demand, *job.overridden.demands.values()}]
        for budget in self._snapshot.budgets[namespace]:
            for name, each in (pair for unit in sizes for pair in unit.items()):
                if name in budget.limits:
                    left = max(budget.limits[name] - self._use_in(namespace).get(name, 0), 0)
                    most = min(most, (left + has.get(name, 0)) // each)
        return most
