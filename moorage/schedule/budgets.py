"""What each namespace uses over all clusters, and what it may use."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from moorage.api.base import MAX_COUNT
from moorage.api.binding import Reason
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.api.quantity import Amounts, format_amount
from moorage.estimate.facts import add_to, exceeds
from moorage.place.decision import Decision, Situation
from moorage.place.inputs.demand import is_divided
from moorage.place.inputs.placement import Strategy, strategy_of
from moorage.place.steps.decide import decide
from moorage.schedule.attempt import Attempt
from moorage.schedule.snapshot import Snapshot
from moorage.schedule.use import use_of

_NONE: Mapping[str, int] = {}


def dominant_share(use: Mapping[str, int], total: Mapping[str, int], weight: float = 1) -> float:
    """The greatest part of any of the fleet's resources that is in use, for the weight."""
    parts = (amount / total[resource] for resource, amount in use.items() if total.get(resource))
    return max(parts, default=0) / weight


def weight_of(budgets: Iterable[Budget]) -> float:
    return min((budget.weight for budget in budgets if budget.weight), default=1)


class Budgets:
    def __init__(self, snapshot: Callable[[], Snapshot], total: Callable[[], Amounts]) -> None:
        self.limits = {name: list(budgets) for name, budgets in snapshot().budgets.items()}
        """By namespace."""
        self.use = {name: dict(amounts) for name, amounts in snapshot().use.items()}
        self._snapshot, self._count_total = snapshot, total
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

    def use_of(self, attempt: Attempt, targets: Mapping[str, int]) -> Amounts:
        return use_of(attempt, targets, self._snapshot())

    def more_for(self, attempt: Attempt, targets: Mapping[str, int]) -> Amounts:
        """What these targets would add to its use."""
        more = self.use_of(attempt, targets)
        add_to(more, attempt.record.use or {}, -1)
        return {name: amount for name, amount in more.items() if amount > 0}

    def need_of(self, attempt: Attempt, failure: Decision) -> Amounts:
        """What it would add to its use if it were given what it lacks."""
        if failure.refused or not failure.wanted:
            return self.more_for(attempt, failure.refused)
        has, name = attempt.binding.targets, failure.wanted[0]
        lacks = max(attempt.binding.spec.replicas - sum(has.values()), 0) or failure.shortfall
        return self.more_for(attempt, has | {name: has.get(name, 0) + lacks})

    def owed(self, namespace: str, short: Iterable[str], more: Amounts) -> list[str]:
        """The short resources that it has a guarantee of, if `more` keeps it within all those."""
        guaranteed, use = self._guaranteed(namespace), self._use_in(namespace)
        named = sorted(guaranteed.keys() & short)
        return named if all(use.get(r, 0) + more.get(r, 0) <= guaranteed[r] for r in named) else []

    def borrows(self, namespace: str, resources: Iterable[str], lost: Mapping[str, int]) -> bool:
        """Whether it is above its guarantee in all of these, even once it has `lost` so much."""
        guaranteed, use = self._guaranteed(namespace), self._use_in(namespace)
        return all(use.get(r, 0) - lost.get(r, 0) > guaranteed.get(r, 0) for r in resources)

    def allows(self, namespace: str, more: Amounts, beside: Mapping[str, int]) -> bool:
        return not any(self._overruns(namespace, more, beside))

    def could_ever_allow(self, attempt: Attempt, more: Amounts) -> bool:
        namespace, others = attempt.binding.namespace, dict(attempt.record.use or {})
        add_to(others, self._use_in(namespace), -1)
        return self.allows(namespace, more, others)

    def _guaranteed(self, namespace: str) -> Amounts:
        most: Amounts = {}
        for budget in self.limits.get(namespace, ()):
            most |= {name: max(n, most.get(name, 0)) for name, n in budget.guaranteed.items()}
        return most

    def objection(
        self, attempt: Attempt, targets: Mapping[str, int] | None, beside: Mapping[str, int] = _NONE
    ) -> str:
        """Why the namespace cannot afford these targets, or "". Using less is always allowed.

        `beside` is what others keep of its budget, or with a minus what they would give up.
        """
        if not targets or (namespace := attempt.binding.namespace) not in self.limits:
            return ""
        more = self.more_for(attempt, targets)
        for budget, name, _ in self._overruns(namespace, more, beside):
            # Figures that other bindings change are left out, or each retry would publish.
            limit = f"{name} {format_amount(name, budget.limits[name])}"
            why = ", beside what those ahead of it keep" * self.allows(namespace, more, _NONE)
            return f"it would exceed the {limit} that {BUDGET_KIND} {budget.key} allows{why}."
        return ""

    def remedy(self, attempt: Attempt, targets: Mapping[str, int] | None) -> str:
        more = self.more_for(attempt, targets or {})
        raises = [
            f"{name} in {budget.key} from {format_amount(name, budget.limits[name])} "
            f"to {format_amount(name, total)}"
            for budget, name, total in self._overruns(attempt.binding.namespace, more, _NONE)
        ]
        if not raises:
            return "Wait for those ahead of it, or give it a higher priority: the budget is kept."
        if not self.could_ever_allow(attempt, more):
            return f"Ask for less, or raise {' and '.join(raises)}."
        return f"Have its namespace use less, or raise {' and '.join(raises)}."

    def _overruns(
        self, namespace: str, more: Amounts, beside: Mapping[str, int]
    ) -> Iterator[tuple[Budget, str, int]]:
        """Each limit that `more` would raise use past, with what the use would be."""
        use = self._use_in(namespace)
        for budget in self.limits.get(namespace, ()):
            for name, limit in sorted(budget.limits.items()):
                if (
                    name in more
                    and (n := use.get(name, 0) + more[name] + beside.get(name, 0)) > limit
                ):
                    yield budget, name, n

    def within(
        self, attempt: Attempt, situation: Situation, decision: Decision, kept: Amounts
    ) -> Decision:
        """The decision if the namespace can afford it. Else, with `partial`, as much as it can."""
        if not (self.limits and (objection := self.objection(attempt, decision.targets, kept))):
            return decision
        binding, fleet = attempt.binding, self._snapshot().fleet
        refusal = Decision(Reason.QUOTA_EXCEEDED, objection, refused=decision.targets or {})
        assert attempt.options is not None
        copies = strategy_of(binding.spec.placement) is Strategy.DUPLICATED
        if not attempt.options.partial or copies or not is_divided(binding):
            return refusal
        affordable = self._affordable(attempt, kept)
        spec = binding.spec.model_copy(update={"replicas": affordable})
        smaller = binding.model_copy(update={"spec": spec})
        fewer = decide(smaller, fleet, situation, attempt.options)
        if fewer.reason is not Reason.SUCCESS or not spec.replicas:
            return refusal
        placed = f"Placed {spec.replicas} of {binding.spec.replicas} replicas."
        return replace(fewer, reason=refusal.reason, message=f"{objection} {placed}")

    def _affordable(self, attempt: Attempt, kept: Amounts) -> int:
        assert attempt.demand is not None
        namespace, has, most = attempt.binding.namespace, attempt.record.use or {}, MAX_COUNT
        sizes = [self.use_of(attempt, {name: 1}) for name in attempt.clusters]
        for budget in self.limits[namespace]:
            for name, each in (pair for unit in sizes for pair in unit.items()):
                if name in budget.limits:
                    taken = self._use_in(namespace).get(name, 0) + kept.get(name, 0)
                    left = max(budget.limits[name] - taken, 0)
                    most = min(most, (left + has.get(name, 0)) // each)
        return most
