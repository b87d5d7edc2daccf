"""What the rules for volumes and devices have in common: claims that a workload's pods share."""

from functools import lru_cache
from typing import TypeVar, cast

import numpy as np

from moorage.api.base import MAX_COUNT, View
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.limit import Limit
from moorage.estimate.member.nodes import BoolArray
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.rules.rule import NodeFit

_Fact = TypeVar("_Fact", bound=View)


def known(facts: ParsedFacts, model: type[_Fact], key: str) -> _Fact | None:
    fact = facts.of_kind(key.partition("/")[0] + "/").get(key)
    return None if fact is None else cast(_Fact, _parsed(model, fact))


def take_once(fit: NodeFit, among: BoolArray, once: Amounts, limit: Limit) -> None:
    """The first pod on each of these nodes takes this much besides its own size."""
    most = np.full(len(among), MAX_COUNT)
    for resource, value in once.items():
        row, each = fit.nodes.rows.get(resource), fit.pod.size.get(resource)
        left = (np.zeros_like(most) if row is None else fit.room.free[row]) - value
        most = np.minimum(most, left // each if each else np.where(left < 0, 0, MAX_COUNT))
    fit.cap(np.where(among, most, MAX_COUNT), limit)


def limit_users(fit: NodeFit, account: str, limit: Limit) -> None:
    fit.at_most(fit.room.account_free(account).get(PODS, 0), limit)


@lru_cache(maxsize=4096)
def _parsed(model: type[View], fact: bytes) -> View:
    return model.model_validate_json(fact)
