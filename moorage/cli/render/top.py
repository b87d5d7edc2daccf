"""What `moorage top` shows."""

from collections.abc import Iterable

from moorage.api.base import Json
from moorage.api.quantity import CPU, MEMORY, Amounts, format_amount
from moorage.api.selectors import LabelSelector
from moorage.cli.render.bars import share_cell
from moorage.cli.render.live import Page
from moorage.cli.render.terminal import Cell
from moorage.estimate.facts import add_to
from moorage.estimate.holds.held_member import Member
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.tenants import fleet_total, read_tenants

_GIB = 2**30
_FIGURES = "allocatable", "used", "held", "unusable", "free"


class Top:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._fleet = FleetCache(store)
        self._members = MemberCache(store)

    def clusters(self, labels: LabelSelector) -> Page:
        fleet = self._fleet.read()
        names = [
            n for n, cluster in fleet.clusters.items() if labels.matches(cluster.metadata.labels)
        ]
        self._members.keep_only(names)
        usage = {
            name: _figures(copy.member, name in fleet.not_ready or name in fleet.cordons)
            for name, copy in self._members.read_all(names).items()
        }
        items: list[Json] = []
        rows: list[list[Cell]] = []
        totals: list[Amounts] = [{} for _ in _FIGURES]
        for name, resources in usage.items():
            items.append({"name": name, "resources": {}})
            for resource in _in_order(resources):
                figures = resources[resource]
                items[-1]["resources"][resource] = dict(zip(_FIGURES, figures, strict=True))
                rows.append([name, resource, *_cluster_cells(resource, *figures)])
                for total, amount in zip(totals, figures, strict=True):
                    add_to(total, {resource: amount})
        for resource in _in_order(totals[0]) if len(usage) > 1 else ():
            sums = (total.get(resource, 0) for total in totals)
            rows.append(["(all)", resource, *_cluster_cells(resource, *sums)])
        headers = ["CLUSTER", "RESOURCE", *map(str.upper, _FIGURES), "TAKEN"]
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


def _figures(member: Member, is_closed: bool) -> dict[str, tuple[int, ...]]:
    """Nothing is free in a cluster that `is_closed`, or on a node that is out of service."""
    found, unusable = {}, member.out_of_service()
    for resource, (allocatable, used, held) in member.usage().items():
        left = max(allocatable - used - held, 0)
        closed = left if is_closed else min(unusable.get(resource, 0), left)
        found[resource] = allocatable, used, held, closed, left - closed
    return dict(found)


def _cluster_cells(resource: str, *amounts: int) -> list[Cell]:
    allocatable, used, held, *_ = amounts
    return [*(_amount(resource, n) for n in amounts), share_cell(used + held, allocatable)]


def _amount(resource: str, amount: int) -> str:
    """Sums of bytes are seldom round, and nobody reads twelve digits."""
    text = format_amount(resource, amount)
    is_bytes = MEMORY in resource or "storage" in resource
    return f"{amount / _GIB:.1f}Gi" if is_bytes and amount > _GIB and amount % _GIB else text
