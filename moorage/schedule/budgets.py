"""What each namespace uses over all clusters, and what it may use."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from moorage.api.base import MAX_COUNT
from moorage.api.binding import Reason
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.api.quantity import MAX_AMOUNT, Amounts, format_amount
from moorage.estimate.facts import add_to, exceeds
from moorage.estimate.pods.shape import requests_of
from moorage.place.decision import Decision, Situation
from moorage.place.inputs.demand import is_divided, units
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.placement import Strategy, strategy_of
from moorage.place.steps.decide import decide
from moorage.schedule.attempt import Attempt
from moorage.schedule.snapshot import Snapshot


def use_of(attempt: Attempt, targets: Mapping[str, int]) -> Amounts:
    """The binding's requests, after overrides, times its replicas, summed over these targets."""
    if attempt.demand is None or not targets:
        return {}
    counts, use = units(attempt.binding, targets), Amounts()
    for cluster, demand in attempt.overridden.demands.items():
        add_to(use, requests_of(demand), counts.pop(cluster, 0))
    add_to(use, requests_of(attempt.demand), sum(counts.values()))
    # Redis and JSON keep 64 bits.
    return {name: min(amount, MAX_AMOUNT) for name, amount in use.items()}


def dominant_share(use: Mapping[str, int], total: Mapping[str, int], weight: float = 1) -> float:
    """The greatest part of any of the fleet's resources that is in use, for the weight."""
    parts = (amount / total[resource] for resource, amount in use.items() if total.get(resource))
    return max(parts, default=0) / weight


def weight_of(budgets: Iterable[Budget]) -> float:
    return min((budget.weight for budget in budgets if budget.weight), default=1)


class Budgets:
    def __init__(self, snapshot: Snapshot, total: Callable[[], Amounts]) -> None:
        self.limits = {name: list(budgets) for name, budgets in snapshot.budgets.items()}
        """By namespace."""
        self.use = {name: dict(amounts) for name, amounts in snapshot.use.items()}
        self._count_total = total
        self._total: Amounts | None = None
        self._shares: dict[str, float] = {}

    def count(self, namespace: str, before: Amounts, after: Amounts) -> bool:
        """One binding's use has changed. Returns whether it has less of anything."""
        use = self.use.setdefault(namespace, {})
        add_to(use, before, -1)
        add_to(use, after)
        if not use:
            del self.use[namespace]
        self._shares.pop(namespace, None)
        return exceeds(before, after)

    def put(self, namespace: str, key: str, budget: Budget | None) -> bool:
        """Store the budget, or with `None` delete it. Returns whether that is a change."""
        before = self.limits.pop(namespace, [])
        after = [each for each in before if each.key != key] + ([budget] if budget else [])
        if after:
            self.limits[namespace] = after = sorted(after, key=lambda each: each.key)
        self._shares.pop(namespace, None)
        return after != before

    def share(self, namespace: str) -> float:
        """Its dominant share of the fleet, for its weight."""
        if namespace not in self._shares:
            if self._total is None:
                self._total = self._count_total()
            weight = weight_of(self.limits.get(namespace, ()))
            self._shares[namespace] = dominant_share(self._use_in(namespace), self._total, weight)
        return self._shares[namespace]

    def forget_total(self) -> None:
        """The fleet may have grown or shrunk."""
        self._total, self._shares = None, {}

    def has_guarantee(self, namespace: str) -> bool:
        return any(self._guaranteed(namespace).values())

    def _use_in(self, namespace: str) -> Amounts:
        return self.use.get(namespace, {})

    def is_owed(self, attempt: Attempt) -> bool:
        """Whether its namespace is below its guarantee in something that the binding needs."""
        namespace = attempt.binding.namespace
        guaranteed, use = self._guaranteed(namespace), self._use_in(namespace)
        needs = requests_of(attempt.demand) if attempt.demand else {}
        return any(use.get(name, 0) < guaranteed.get(name, 0) for name in needs)

    def can_spare(self, namespace: str, lost: Mapping[str, int]) -> bool:
        guaranteed, use = self._guaranteed(namespace), self._use_in(namespace)
        return all(use.get(r, 0) - n >= guaranteed[r] for r, n in lost.items() if r in guaranteed)

    def _guaranteed(self, namespace: str) -> Amounts:
        most: Amounts = {}
        for budget in self.limits.get(namespace, ()):
            most |= {name: max(n, most.get(name, 0)) for name, n in budget.guaranteed.items()}
        return most

    def objection(self, attempt: Attempt, targets: Mapping[str, int] | None) -> str:
        """Why the namespace cannot afford these targets, or "". Using less is always allowed."""
        for budget, name, _ in self._overruns(attempt, targets):
            # Figures that other bindings change are left out, or each retry would publish.
            limit = f"{name} {format_amount(name, budget.limits[name])}"
            return f"it would exceed the {limit} that {BUDGET_KIND} {budget.key} allows."
        return ""

    def remedy(self, attempt: Attempt, targets: Mapping[str, int] | None) -> str:
        raises = (
            f"{name} in {budget.key} from {format_amount(name, budget.limits[name])} "
            f"to {format_amount(name, total)}"
            for budget, name, total in self._overruns(attempt, targets)
        )
        return f"Have its namespace use less, or raise {' and '.join(raises) or 'its budget'}."

    def _overruns(
        self, attempt: Attempt, targets: Mapping[str, int] | None
    ) -> Iterator[tuple[Budget, str, int]]:
        """Each limit that the targets would raise use past, with what the use would be."""
        namespace = attempt.binding.namespace
        if not targets or namespace not in self.limits:
            return
        wanted, has = use_of(attempt, targets), attempt.record.use or {}
        for budget in self.limits[namespace]:
            for name, limit in sorted(budget.limits.items()):
                more = wanted.get(name, 0) - has.get(name, 0)
                if more > 0 and (total := self._use_in(namespace).get(name, 0) + more) > limit:
                    yield budget, name, total

    def within(
        self, attempt: Attempt, fleet: Fleet, situation: Situation, decision: Decision
    ) -> Decision:
        """The decision if the namespace can afford it. Else, with `partial`, as much as it can."""
        if not (self.limits and (objection := self.objection(attempt, decision.targets))):
            return decision
        binding, refusal = attempt.binding, Decision(Reason.QUOTA_EXCEEDED, objection)
        assert attempt.options is not None
        copies = strategy_of(binding.spec.placement) is Strategy.DUPLICATED
        if not attempt.options.partial or copies or not is_divided(binding):
            return refusal
        spec = binding.spec.model_copy(update={"replicas": self._affordable(attempt)})
        smaller = binding.model_copy(update={"spec": spec})
        fewer = decide(smaller, fleet, situation, attempt.options)
        if fewer.reason is not Reason.SUCCESS or not spec.replicas:
            return refusal
        placed = f"Placed {spec.replicas} of {binding.spec.replicas} replicas."
        return replace(fewer, reason=refusal.reason, message=f"{objection} {placed}")

    def _affordable(self, attempt: Attempt) -> int:
        assert attempt.demand is not None
        namespace, has, most = attempt.binding.namespace, attempt.record.use or {}, MAX_COUNT
        sizes = [
            requests_of(demand) for demand in {attempt.demand, *attempt.overridden.demands.values()}
        ]
        for budget in self.limits[namespace]:
            for name, each in (pair for unit in sizes for pair in unit.items()):
                if name in budget.limits:
                    left = max(budget.limits[name] - self._use_in(namespace).get(name, 0), 0)
                    most = min(most, (left + has.get(name, 0)) // each)
        return most
