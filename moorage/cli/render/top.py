"""What `moorage top` shows."""

from collections.abc import Iterable

from moorage.api.base import Json
from moorage.api.quantity import CPU, MEMORY, Amounts, format_amount
from moorage.api.selectors import LabelSelector
from moorage.cli.render.bars import share_cell
from moorage.cli.render.live import Page
from moorage.cli.render.terminal import Cell
from moorage.estimate.facts import add_to
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.tenants import fleet_total, read_tenants

_GIB = 2**30


class Top:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._fleet = FleetCache(store)
        self._members = MemberCache(store)

    def clusters(self, labels: LabelSelector) -> Page:
        clusters = self._fleet.read().clusters.values()
        names = [cluster.name for cluster in clusters if labels.matches(cluster.metadata.labels)]
        self._members.keep_only(names)
        usage = {name: copy.member.usage() for name, copy in self._members.read_all(names).items()}
        items: list[Json] = []
        rows: list[list[Cell]] = []
        totals: list[Amounts] = [{}, {}, {}]
        for name, resources in usage.items():
            items.append({"name": name, "resources": {}})
            for resource in _in_order(resources):
                figures = resources[resource]
                named = zip(("allocatable", "used", "held"), figures, strict=True)
                items[-1]["resources"][resource] = dict(named)
                rows.append([name, resource, *_cluster_cells(resource, *figures)])
                for total, amount in zip(totals, figures, strict=True):
                    add_to(total, {resource: amount})
        for resource in _in_order(totals[0]) if len(usage) > 1 else ():
            sums = (total.get(resource, 0) for total in totals)
            rows.append(["(all)", resource, *_cluster_cells(resource, *sums)])
        headers = ["CLUSTER", "RESOURCE", "ALLOCATABLE", "USED", "HELD", "FREE", "TAKEN"]
        return Page(
            {"items": items}, headers, rows, below="" if rows else "No such cluster is known."
        )

    def namespaces(self, only: str | None) -> Page:
        total = fleet_total(self._store, self._fleet)
        items: list[Json] = []
        rows: list[list[Cell]] = []
        for name, tenant in read_tenants(self._store, total).items():
            if only not in (None, name):
                continue
            share = round(tenant.share, 4)
            items.append({"name": name, "share": share, "weight": tenant.weight, "resources": {}})
            for resource in _in_order(tenant.use | tenant.budget):
                used, budget = tenant.use.get(resource, 0), tenant.budget.get(resource)
                items[-1]["resources"][resource] = {"used": used, "budget": budget}
                of_fleet = f"{used / total[resource]:.0%}" if total.get(resource) else "-"
                row: list[Cell] = [name or "(none)", resource, _amount(resource, used), of_fleet]
                if budget is None:
                    rows.append([*row, "", ""])
                else:
                    rows.append([*row, _amount(resource, budget), share_cell(used, budget)])
        headers = ["NAMESPACE", "RESOURCE", "USED", "OF FLEET", "BUDGET", "OF BUDGET"]
        return Page({"items": items}, headers, rows, below="" if rows else "Nothing is placed.")


def _in_order(resources: Iterable[str]) -> list[str]:
    return sorted(resources, key=lambda resource: (resource not in (CPU, MEMORY), resource))


def _cluster_cells(resource: str, allocatable: int, used: int, held: int) -> list[Cell]:
    amounts = allocatable, used, held, max(0, allocatable - used - held)
    return [*(_amount(resource, n) for n in amounts), share_cell(used + held, allocatable)]


def _amount(resource: str, amount: int) -> str:
    """Sums of bytes are seldom round, and nobody reads twelve digits."""
    text = format_amount(resource, amount)
    is_bytes = MEMORY in resource or "storage" in resource
    return f"{amount / _GIB:.1f}Gi" if is_bytes and amount > _GIB and amount % _GIB else text
