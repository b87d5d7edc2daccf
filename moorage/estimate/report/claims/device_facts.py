"""What is reported of each node, claim, template and pod that has to do with devices."""

from collections.abc import Iterator

from moorage.api.member.devices import (
    Allocated,
    DeviceClaim,
    ResourceClaim,
    ResourceClaimTemplate,
)
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.pods.claims import (
    DEVICE_CLAIM,
    DEVICE_CLAIMS,
    DEVICE_TEMPLATE,
    DEVICES,
    EXTENDED_RESOURCES,
    DeviceNeeds,
    fact_of,
)
from moorage.estimate.report.claims import devices, node_devices, selections
from moorage.estimate.report.claims.allocator import Requests, Spare, Way, allocate, claims_met
from moorage.estimate.report.claims.findings import Claimant, Findings, NodeLabels, belongs_to_a_pod
from moorage.estimate.report.claims.node_devices import NodeDevices
from moorage.estimate.report.claims.objects import Objects

_MOST_USERS = 256
"""Of one claim."""
_TOO_MANY = DeviceNeeds(
    refusal=f"the member has over {selections.MOST_CLAIMS} distinct device claims"
)


def on_node(objects: Objects, node: str) -> tuple[Amounts, Amounts]:
    """What the node has, and what is free."""
    here = objects.value(node_devices.on_node, node)
    if not here.stock.offers:
        return {}, {}
    pools = sorted({name[:2] for name in here.indexes})
    claims = {id(claim): claim for pool in pools for claim in objects.under(ResourceClaim, pool)}
    spare = here.after(here.unused, (r for claim in claims.values() for r in _results(claim)))
    # A pod can be seen bound, which ends its hold, before its claims are seen allocated.
    pods = objects.under(Claimant, ("on", node))
    awaited = {
        key or (number, index): claim
        for number, pod in enumerate(pods)
        for index, (key, claim, results) in enumerate(_claims_of(objects, pod))
        if not results
    }
    for claim in awaited.values():
        spare = allocate(selections.requests_of(claim), here.stock, spare) or spare
    return _left(objects, node, here, here.unused), _left(objects, node, here, spare)


def of_classes(objects: Objects, _: str) -> Findings:
    served = objects.value(selections.extended_resources)
    return Findings({EXTENDED_RESOURCES: served} if served else {})


def of_template(objects: Objects, key: str) -> Findings | None:
    if (template := objects.get(ResourceClaimTemplate, key)) is None:
        return None
    claim = template.spec.spec.devices
    fact = fact_of(_needs(objects, claim), charges=devices.charges(objects, claim))
    return Findings({DEVICE_TEMPLATE + key: fact})


def of_claim(objects: Objects, key: str) -> Findings | None:
    if (claim := objects.get(ResourceClaim, key)) is None:
        return None
    # A pod is charged itself for the claim that stands for its extended resources.
    is_a_pods_request = bool(objects.under(Claimant, ("requests", key)))
    charges = {} if is_a_pods_request else devices.charges(objects, claim.spec.devices)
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


def of_pod(objects: Objects, pod: Claimant) -> Findings:
    found = Findings()
    for key, name in pod.devices:
        if template := objects.get(ResourceClaimTemplate, name):
            charges = devices.charges(objects, template.spec.spec.devices)
            add_to(found.freed_charges, charges)
            add_to(found.charges, {} if objects.get(ResourceClaim, key) else charges)
    for name, count in _requested(objects, pod).items():
        charges = devices.charges(objects, devices.plain_claim(name, count), as_requests=False)
        add_to(found.freed_charges, charges)
        add_to(found.charges, charges)
    here = objects.value(node_devices.on_node, pod.node) if pod.node else NodeDevices()
    shared = {key for key, template in pod.devices if not template}
    for key, claim, results in _claims_of(objects, pod) if here.stock.offers else ():
        if key not in shared:
            add_to(found.claimed, _freed(objects, pod.node, here, claim, results))
    return found


def _freed(
    objects: Objects, node: str, here: NodeDevices, claim: DeviceClaim, results: list[Allocated]
) -> Amounts:
    """What its devices alone would be enough for. Several claims' then add up."""
    unused = here.unused
    taken = here.after(unused, results)
    if not results:
        taken = allocate(selections.requests_of(claim), here.stock, unused) or unused
    offers = enumerate(here.stock.offers)
    others = frozenset(i for i, offer in offers if i not in taken.in_use and not offer.counters)
    amounts = tuple(had - has for had, has in zip(unused.amounts, taken.amounts, strict=True))
    alone = _left(objects, node, here, Spare(others, amounts))
    idle = _left(objects, node, here, Spare(frozenset(here.indexes.values()), (0,) * len(amounts)))
    return {resource: n for resource, n in alone.items() if n > idle.get(resource, 0)}


def _left(objects: Objects, node: str, here: NodeDevices, spare: Spare) -> Amounts:
    selected = {name for offer in here.stock.offers for name in offer.selections}
    amounts = {name: claims_met(((Way(name, 1),),), here.stock, spare) for name in selected}
    for resource, requests in objects.value(_allocated_to_count).items():
        amounts[resource] = claims_met(requests, here.stock, spare)
    for resource, name in _served_on(objects, node).items():
        amounts[resource] = amounts.get(DEVICES + name, 0)
    return amounts


def _served_on(objects: Objects, node: str) -> dict[str, str]:
    """A device plugin that advertises a resource on the node has the say there."""
    known = objects.get(NodeLabels, node)
    served = objects.value(devices.served_resources).items() if known else ()
    return {r: name for r, name in served if known and r not in known.advertised}


def _requested(objects: Objects, pod: Claimant) -> Amounts:
    """The devices that it gets for its extended resources, by class."""
    served, found = _served_on(objects, pod.node) if pod.extended else {}, Amounts()
    for resource, count in pod.extended.items():
        add_to(found, {served[resource]: count} if resource in served else {})
    return found


def _claims_of(
    objects: Objects, pod: Claimant
) -> Iterator[tuple[str, DeviceClaim, list[Allocated]]]:
    """Each one's key if it has been made, what it asks for, and what it has."""
    for key, name in pod.devices:
        if claim := objects.get(ResourceClaim, key):
            yield key, claim.spec.devices, _results(claim)
        elif template := objects.get(ResourceClaimTemplate, name):
            yield "", template.spec.spec.devices, []
    made = objects.get(ResourceClaim, pod.extended_claim) if pod.extended_claim else None
    if made and made.status.allocation:
        yield pod.extended_claim, made.spec.devices, _results(made)
    else:
        yield from (
            ("", devices.plain_claim(*each), []) for each in _requested(objects, pod).items()
        )


def _results(claim: ResourceClaim) -> list[Allocated]:
    return claim.status.allocation.devices.results if claim.status.allocation else []


def _needs(objects: Objects, claim: DeviceClaim) -> DeviceNeeds:
    return objects.value(devices.needs).get(selections.name_of(claim), _TOO_MANY)


def _allocated_to_count(objects: Objects) -> dict[str, Requests]:
    return {
        DEVICE_CLAIMS + name: selections.requests_of(objects.value(selections.claims)[name])
        for name, needs in objects.value(devices.needs).items()
        if DEVICE_CLAIMS + name in needs.size
    }
