"""Budget that waiting bindings keep from those behind them in their namespace.

Of bindings that ask for the same, only the first keeps any. Otherwise a long line for GPUs would
keep all of its namespace's CPUs.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.schedule.attempt import Attempt
from moorage.schedule.record import Record
from moorage.schedule.state import Schedule


class KeptBudget(NamedTuple):
    keeper: Record
    amounts: Amounts
    is_short: bool
    """The budget is not enough for it yet."""
    enough_at: float | None
    """When it will be, if time limits tell."""


def kept_budgets(schedule: Schedule, namespace: str) -> Iterator[KeptBudget]:
    """In the order of the queue."""
    if not (keepers := schedule.queue.keeping_budget(namespace)):
        return
    budgets, beside, at = schedule.budgets, Amounts(), None
    endings = iter(schedule.runs.budget_freed(namespace, schedule.now))
    for keeper, amounts in keepers:
        while not (is_enough := budgets.allows(namespace, amounts, beside)):
            if (ending := next(endings, None)) is None:
                break
            at = ending[0]
            add_to(beside, ending[1], -1)
        yield KeptBudget(
            keeper, amounts, at is not None or not is_enough, at if is_enough else None
        )
        add_to(beside, amounts)


def kept_from(
    schedule: Schedule, attempt: Attempt, expected_start: Callable[[str], float | None]
) -> Amounts:
    """What it may not use. `expected_start` is that of a keeper which lacks only room."""
    record, total = attempt.record, Amounts()
    limit = attempt.job.limit if attempt.job else None
    for kept in kept_budgets(schedule, record.namespace):
        keeper = kept.keeper
        if keeper.key != record.key and schedule.queue.keeps_from(
            keeper, record, attempt.is_preemptible
        ):
            start = kept.enough_at if kept.is_short else expected_start(keeper.key)
            if not (limit and start and schedule.now + limit <= start):
                add_to(total, kept.amounts)
    return total
