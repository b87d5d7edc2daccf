"""A pod is admitted only while every ResourceQuota of its namespace has room for it."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

from moorage.api.quantity import Amounts
from moorage.estimate.facts import QUOTA, Debits
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.member.quotas import QuotaTerms
from moorage.estimate.pods.admission import Admitted
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.quota_usage import (
    assumption,
    charge,
    claim_usage,
    quota_room,
    refusal,
    usage_of,
)
from moorage.estimate.pods.shape import Shape
from moorage.estimate.rules.rule import Rule


class Quotas(Rule):
    def charges(self, facts: ParsedFacts, pod: AdmittedPod) -> Debits | Limit:
        debits = _unscoped(facts, pod.namespace, pod.charges) if pod.charges else {}
        for account, quota in facts.quotas.get(pod.namespace, {}).items():
            each = _charge(quota.terms, pod.admitted)
            if isinstance(each, Limit):
                return each
            if each:
                debits[account] = each | debits.get(account, {})
        return debits

    def once(self, facts: ParsedFacts, pod: AdmittedPod) -> Debits:
        """A key such as `count/deployments.apps`. A bare pod is charged as any other pod is."""
        resource = Shape.from_key(pod.shape).resource
        if resource in ("", "pods"):
            return {}
        return _unscoped(facts, pod.namespace, {f"count/{resource}": 1})

    def exhausted(self, room: FreeRoom, account: str, charge: Amounts) -> Limit | None:
        if not account.startswith(QUOTA):
            return None
        _, namespace, name = account.split("/", 2)
        hard = room.facts.quotas[namespace][account].hard
        opinion = quota_room(name, hard, room.account_free(account), charge)
        return opinion[1] if opinion else None

    def notes(self, room: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
        quotas = room.facts.quotas.get(pod.namespace, {}).values()
        return filter(None, (assumption(pod.admitted, quota.terms.source) for quota in quotas))

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return ()


def _unscoped(facts: ParsedFacts, namespace: str, use: Amounts) -> Debits:
    """What the namespace's quotas charge for objects that are not pods."""
    debits, usage = {}, claim_usage(use)
    for account, quota in facts.quotas.get(namespace, {}).items():
        if each := {key: n for key, n in charge(usage, quota.terms.source).items() if n}:
            debits[account] = each
    return debits


@lru_cache(maxsize=16384)
def _charge(terms: QuotaTerms, admitted: Admitted) -> Amounts | Limit:
    return refusal(admitted, terms.source) or charge(usage_of(admitted), terms.source)
