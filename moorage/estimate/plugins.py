"""Rules beside the nodes that can only lower a count."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Protocol

from moorage.api.quantity import Amounts
from moorage.estimate.answer import Limit
from moorage.estimate.facts import add_to
from moorage.estimate.quota import KIND, charge, quota_room, refusal, usage_of
from moorage.estimate.sets import Unit
from moorage.estimate.space import Space


class Plugin(Protocol):
    def concerns(self, space: Space, namespace: str) -> bool:
        """Whether it may have an opinion on pods of the namespace. This must be cheap."""

    def room(self, space: Space, unit: Unit) -> tuple[int, Limit] | None:
        """How many more units it allows and what stops the next, or `None` for no opinion."""


class Quotas:
    def concerns(self, space: Space, namespace: str) -> bool:
        return namespace in space.inventory.quotas

    def room(self, space: Space, unit: Unit) -> tuple[int, Limit] | None:
        quotas = space.inventory.quotas
        charges: dict[tuple[str, str], Amounts] = {}
        for pod, pods in unit:
            namespace = pod.traits.namespace
            for account, quota in quotas.get(namespace, {}).items():
                if refused := refusal(pod.admitted, quota.source):
                    return 0, refused
                each = charge(usage_of(pod.admitted), quota.source)
                add_to(charges.setdefault((namespace, account), {}), each, pods)
        opinions = []
        for (namespace, account), total in charges.items():
            quota, free = quotas[namespace][account], space.account_free(account)
            opinions.append(quota_room(quota.source.metadata.name, quota.hard, free, total))
        return min(filter(None, opinions), key=lambda opinion: opinion[0], default=None)


PLUGINS: Mapping[str, Plugin] = MappingProxyType({KIND: Quotas()})
