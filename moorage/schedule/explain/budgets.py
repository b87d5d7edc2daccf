"""What in a budget has no effect."""

from collections.abc import Iterator

from moorage.api.policies.budget import BUDGET_KIND, WEIGHT
from moorage.estimate.facts import POOLS
from moorage.estimate.pods.claims import DEVICES, class_key
from moorage.schedule.snapshot import Snapshot


def budget_notes(snapshot: Snapshot) -> Iterator[str]:
    budgets = [budget for some in snapshot.budgets.values() for budget in some]
    known = _resources(snapshot) if budgets else set()
    for budget in budgets:
        if budget.weight and not snapshot.rules.fair_share:
            yield f"{BUDGET_KIND} {budget.key}: {WEIGHT} has no effect without MOORAGE_FAIR_SHARE."
        named = {key.removeprefix("limits.") for key in (*budget.limits, *budget.guaranteed)}
        for resource in sorted(named - known) if known else ():
            yield f"{BUDGET_KIND} {budget.key}: no member has {resource}, so it limits nothing."


def _resources(snapshot: Snapshot) -> set[str]:
    found: set[str] = set()
    for member in map(snapshot.member, snapshot.fleet.clusters):
        found.update(resource for resource, amount in member.allocatable.items() if amount)
        found.update(name for pool in member.facts.get(POOLS) or () for name in pool["allocatable"])
        on_nodes = (name for name in member.room.nodes.resources if name.startswith(DEVICES))
        found.update(class_key(name.removeprefix(DEVICES)) for name in on_nodes)
    return found
