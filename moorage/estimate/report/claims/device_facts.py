"""What is reported of each node, claim, template and pod that has to do with devices."""

from collections import Counter

from moorage.api.member.devices import DeviceClaim, ResourceClaim, ResourceClaimTemplate
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.pods.claims import (
    DEVICE_CLAIM,
    DEVICE_CLAIMS,
    DEVICE_TEMPLATE,
    DeviceNeeds,
    fact_of,
)
from moorage.estimate.report.claims import devices
from moorage.estimate.report.claims.allocator import Requests, allocate, claims_met
from moorage.estimate.report.claims.findings import Claimant, Findings, belongs_to_a_pod
from moorage.estimate.report.claims.objects import Objects

_MOST_USERS = 256
"""Of one claim."""
_TOO_MANY = DeviceNeeds(refusal=f"the member has over {devices.MOST_CLAIMS} distinct device claims")


def on_node(objects: Objects, node: str) -> tuple[Amounts, Amounts]:
    """What the node has, and what is free."""
    here = objects.value(devices.on_node, node)
    if not here.offers:
        return {}, {}
    allocated = {
        (result.driver, result.pool, result.device)
        for pool in {name[:2] for name in here.names}
        for claim in objects.under(ResourceClaim, pool)
        if claim.status.allocation
        for result in claim.status.allocation.devices.results
        if not result.admin_access
    }
    used = frozenset(index for index, name in enumerate(here.names) if name in allocated)
    for awaited in _not_seen_allocated(objects, node):
        used |= allocate(devices.requests_of(awaited), here.offers, used)

    def left(used: frozenset[int]) -> Amounts:
        spare = (offer for index, offer in enumerate(here.offers) if index not in used)
        amounts = dict(Counter(name for offer in spare for name in offer.selections))
        for resource, requests in objects.value(_allocated_to_count).items():
            amounts[resource] = claims_met(requests, here.offers, used)
        return amounts

    return left(frozenset()), left(used)


def of_template(objects: Objects, key: str) -> Findings | None:
    if (template := objects.get(ResourceClaimTemplate, key)) is None:
        return None
    claim = template.spec.spec.devices
    fact = fact_of(_needs(objects, claim), charges=devices.charges(claim))
    return Findings({DEVICE_TEMPLATE + key: fact})


def of_claim(objects: Objects, key: str) -> Findings | None:
    if (claim := objects.get(ResourceClaim, key)) is None:
        return None
    charges = devices.charges(claim.spec.devices)
    if belongs_to_a_pod(claim.metadata):
        return Findings(charges=charges)
    if claim.metadata.deletion_timestamp:
        needs = DeviceNeeds(refusal="it is being deleted")
    elif claim.status.allocation:
        needs = DeviceNeeds(nodes=claim.status.allocation.node_selector)
    else:
        needs = _needs(objects, claim.spec.devices)
    users = sum(bool(pod.node) for pod in objects.under(Claimant, ("uses", key)))
    fact = fact_of(needs, free={PODS: _MOST_USERS - users})
    return Findings({DEVICE_CLAIM + key: fact}, charges=charges)


def of_pod(objects: Objects, pod: Claimant) -> tuple[Amounts, Amounts]:
    """The charges for its claims that are yet to be made, and the devices that are its own."""
    charges: Amounts = {}
    claimed: Amounts = {}
    for claim, name in pod.devices:
        if template := objects.get(ResourceClaimTemplate, name):
            add_to(claimed, _needs(objects, template.spec.spec.devices).size)
            if objects.get(ResourceClaim, claim) is None:
                add_to(charges, devices.charges(template.spec.spec.devices))
    return charges, claimed


def _needs(objects: Objects, claim: DeviceClaim) -> DeviceNeeds:
    return objects.value(devices.needs).get(devices.name_of(claim), _TOO_MANY)


def _allocated_to_count(objects: Objects) -> dict[str, Requests]:
    return {
        DEVICE_CLAIMS + name: devices.requests_of(objects.value(devices.claims)[name])
        for name, needs in objects.value(devices.needs).items()
        if DEVICE_CLAIMS + name in needs.size
    }


def _not_seen_allocated(objects: Objects, node: str) -> list[DeviceClaim]:
    """A pod can be seen bound, which ends its hold, before its claims are seen allocated."""
    awaited: dict[object, DeviceClaim] = {}
    for number, pod in enumerate(objects.under(Claimant, ("on", node))):
        for index, (key, name) in enumerate(pod.devices):
            if claim := objects.get(ResourceClaim, key):
                if not claim.status.allocation:
                    awaited[key] = claim.spec.devices
            elif template := objects.get(ResourceClaimTemplate, name):
                awaited[number, index] = template.spec.spec.devices
    return list(awaited.values())
