"""Rules beside the nodes that can only lower a count."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, reduce
from types import MappingProxyType
from typing import Protocol

import numpy as np

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.limit import Limit
from moorage.estimate.member.fit_matrix import FitMatrix
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.member.parsed_facts import QuotaTerms
from moorage.estimate.pods.admitted import AdmittedPod, Unit
from moorage.estimate.pods.quota_usage import KIND, quota_room, refusal


class Plugin(Protocol):
    """What it allows in one namespace must not depend on the holds of another."""

    def concerns(self, space: FreeRoom, namespace: str) -> bool:
        """Whether it may have an opinion on pods of the namespace. This must be cheap."""

    def room(self, space: FreeRoom, unit: Unit) -> tuple[int, Limit] | None:
        """How many more units it allows and what stops the next, or `None` for no opinion."""

    def rooms(self, space: FreeRoom, namespace: str, pods: tuple[AdmittedPod, ...]) -> IntArray:
        """What `room` allows of each pod alone, in a namespace that concerns it."""


class Quotas:
    def concerns(self, space: FreeRoom, namespace: str) -> bool:
        return namespace in space.inventory.quotas

    def room(self, space: FreeRoom, unit: Unit) -> tuple[int, Limit] | None:
        if not space.inventory.quotas:
            return None
        totals: dict[tuple[str, QuotaTerms], Amounts] = {}
        for pod, pods in unit:
            for account, quota in space.inventory.quotas.get(pod.traits.namespace, {}).items():
                if refused := refusal(pod.admitted, quota.terms.source):
                    return 0, refused
                add_to(totals.setdefault((account, quota.terms), {}), quota.terms.charge(pod), pods)
        opinions = []
        for (account, terms), total in totals.items():
            free = space.account_free(account)
            if opinion := quota_room(terms.source.metadata.name, terms.hard, free, total):
                # Of two that allow as many, the one with less to spare is named first.
                opinions.append((opinion[0], min(free[k] / n for k, n in total.items()), opinion))
        if not opinions:
            return None
        opinions.sort(key=lambda ranked: ranked[:2])
        count, limit = opinions[0][2]
        tied = [other.message for allowed, _, (_, other) in opinions if allowed == count]
        return count, replace(limit, message="; ".join(tied))

    def rooms(self, space: FreeRoom, namespace: str, pods: tuple[AdmittedPod, ...]) -> IntArray:
        rooms: list[IntArray] = []
        for account, quota in space.inventory.quotas[namespace].items():
            free = space.account_free(account)
            rooms.append(_charges(quota.terms, pods).fits([[free[k] for k in quota.terms.hard]])[0])
        least: IntArray = reduce(np.minimum, rooms)
        return least


@lru_cache(maxsize=256)
def _charges(terms: QuotaTerms, pods: tuple[AdmittedPod, ...]) -> FitMatrix:
    sizes = [None if refusal(pod.admitted, terms.source) else terms.charge(pod) for pod in pods]
    return FitMatrix(list(terms.hard), sizes)


PLUGINS: Mapping[str, Plugin] = MappingProxyType({KIND: Quotas()})
