"""The facts of resource quotas: each one's terms, less what the known objects are charged."""

from collections.abc import Mapping
from dataclasses import dataclass

from moorage.api.member import ResourceQuota
from moorage.api.quantity import MAX_AMOUNT, Amounts
from moorage.estimate.facts import add_to, less, without_empty
from moorage.estimate.pods.quota_usage import Usage, charge, hard, reported_use
from moorage.estimate.report.sheet import Sheet, count_in


@dataclass(slots=True)
class _Quota:
    source: ResourceQuota
    charged: Amounts


class Quotas:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._usages: dict[str, dict[Usage, int]] = {}
        self._quotas: dict[str, dict[str, _Quota]] = {}

    def count(self, namespace: str, usage: Usage, change: int) -> None:
        count_in(self._usages, namespace, usage, change)
        for key, quota in self._quotas.get(namespace, {}).items():
            add_to(quota.charged, charge(usage, quota.source), change)
            self._sheet.write_later(key, self._fact)

    def set(self, key: str, source: ResourceQuota | None) -> bool:
        """True if its terms changed."""
        namespace = namespace_of(key)
        quotas = self._quotas.setdefault(namespace, {})
        old = quotas.pop(key, None)
        self._sheet.write_later(key, self._fact)
        if old and source and _terms(old.source) == _terms(source):
            quotas[key] = _Quota(source, old.charged)
            return False
        if source:
            quotas[key] = _Quota(source, _charged(self._usages.get(namespace, {}), source))
        elif not quotas:
            del self._quotas[namespace]
        return True

    def charged(self, namespace: str, usages: Mapping[Usage, int]) -> dict[str, Amounts]:
        """What these pods take from each account."""
        return {
            account: {k: min(n, MAX_AMOUNT) for k, n in _charged(usages, quota.source).items()}
            for account, quota in self._quotas.get(namespace, {}).items()
        }

    def _fact(self, key: str) -> object:
        quota = self._quotas.get(namespace_of(key), {}).get(key)
        if quota is None:
            return None
        # A pod and its charge are reported apart, in either order: believe whichever is more.
        bounds, reported = hard(quota.source), reported_use(quota.source)
        used = {k: max(reported.get(k, 0), quota.charged.get(k, 0)) for k in bounds}
        return {
            "free": less(bounds, used),
            "ahead": without_empty(**less(used, quota.charged)),
            "quota": _terms(quota.source),
        }


def namespace_of(key: str) -> str:
    return key.split("/")[1]


def _terms(quota: ResourceQuota) -> object:
    """The quota without its use."""
    return {
        "metadata": {"name": quota.metadata.name},
        "spec": quota.spec.model_dump(mode="json", exclude_defaults=True),
        "status": {"hard": quota.status.hard},
    }


def _charged(usages: Mapping[Usage, int], quota: ResourceQuota) -> Amounts:
    total: Amounts = {}
    for usage, pods in usages.items():
        add_to(total, charge(usage, quota), pods)
    return total
