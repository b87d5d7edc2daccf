"""What a binding counts for in its namespace's budget: what its pods are charged in each target."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from moorage.api.policies.budget import resource_of
from moorage.api.quantity import MAX_AMOUNT, PODS, Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.pods.admitted import AdmittedPod, as_submitted
from moorage.estimate.pods.quota_usage import usage_of
from moorage.estimate.rules.table import admit
from moorage.place.inputs.demand import units
from moorage.schedule.attempt import Attempt
from moorage.schedule.record import Record
from moorage.schedule.snapshot import Snapshot


def use_of(attempt: Attempt, targets: Mapping[str, int], snapshot: Snapshot) -> Amounts:
    """After overrides and each member's admission."""
    use = Amounts()
    for name, count in units(attempt.binding, targets).items() if attempt.demand else ():
        facts = snapshot.facts_of(name)
        shapes = (shape for shape, each in attempt.demand_in(name).parts if each)
        for shape, pods in zip(shapes, attempt.pods_in(name, count), strict=True):
            pod = admit(facts, shape.key) if facts else None
            charged = _charges(pod if isinstance(pod, AdmittedPod) else as_submitted(shape.key))
            add_to(use, charged, pods)
    # Redis and JSON keep 64 bits.
    return {name: min(amount, MAX_AMOUNT) for name, amount in use.items()}


def with_pods_left(
    use: Amounts, before: Record, clusters: Iterable[str], snapshot: Snapshot
) -> Amounts:
    """The use, but no lower than its pods in these clusters still take of what it had."""
    had, taken = before.use or {}, Amounts()
    for facts in filter(None, map(snapshot.facts_of, clusters)) if had != use else ():
        for size, bound, pending in facts.owner(before.owner).sizes:
            add_to(taken, size, bound + pending)
    if not (taken and had.get(PODS)):
        return use
    # Members do not report limits and devices, which go with the requests that they do.
    share = max(min(amount / had[name], 1) for name, amount in taken.items() if name in had)
    left = {n: min(taken[n], most) if n in taken else int(most * share) for n, most in had.items()}
    return use | {name: amount for name, amount in left.items() if amount > use.get(name, 0)}


@lru_cache(maxsize=8192)
def _charges(pod: AdmittedPod) -> Amounts:
    """Do not change it."""
    found = dict(pod.requests)
    for key, amount in (*usage_of(pod.admitted).charges, *pod.charges.items()):
        if resource := resource_of(key):
            found[resource] = max(found.get(resource, 0), amount)
    return found
