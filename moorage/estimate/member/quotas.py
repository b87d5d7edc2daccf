"""A ResourceQuota's fact, parsed."""

from dataclasses import dataclass
from functools import lru_cache

import orjson

from moorage.api.base import Json
from moorage.api.member import ResourceQuota
from moorage.api.quantity import Amounts
from moorage.estimate.facts import encode
from moorage.estimate.pods.quota_usage import hard


@dataclass(frozen=True, slots=True, eq=False)
class QuotaTerms:
    """A quota's name, keys and scopes. Quotas that differ only in their numbers share one."""

    source: ResourceQuota


@dataclass(frozen=True, slots=True)
class Quota:
    terms: QuotaTerms
    stated: bytes
    """The ResourceQuota without its use."""
    free: Amounts
    ahead: Amounts
    """Use that the quota reports and that no known pod accounts for."""

    @staticmethod
    def from_fact(fact: bytes) -> "Quota":
        data = orjson.loads(fact)
        quota: Json = data["quota"]
        spec = quota["spec"] | {"hard": dict.fromkeys(data["free"], "0")}
        terms = _terms(encode({"metadata": quota["metadata"], "spec": spec}))
        return Quota(terms, encode(quota), data["free"], data["ahead"])

    @property
    def hard(self) -> Amounts:
        return _hard(self.stated)


@lru_cache(maxsize=4096)
def _terms(text: bytes) -> QuotaTerms:
    return QuotaTerms(ResourceQuota.model_validate_json(text))


@lru_cache(maxsize=4096)
def _hard(stated: bytes) -> Amounts:
    return hard(ResourceQuota.model_validate_json(stated))
