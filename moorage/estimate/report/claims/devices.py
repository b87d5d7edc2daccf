"""Devices as resources of their nodes.

A *selection* is the devices that pass a class's selectors and a request's own. Each is a resource,
and a plain request takes from every selection that contains its own. While selections nest, those
sums say exactly whether all requests can be met.

Any other claim (for all devices, with alternatives or constraints, on selections that cross, or on
partitioned or shared devices) gets a resource of its own, counted by allocating. Resources that
stand for some of the same devices are *rivals*, and a node is never held for rivals at once.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from moorage.api.member.devices import (
    DeviceClaim,
    DeviceRequest,
    Option,
    ResourceClaim,
    ResourceSlice,
)
from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.pods.claims import (
    DEVICE_CLAIMS,
    DEVICES,
    IMPLICIT_RESOURCE,
    DeviceNeeds,
    class_key,
)
from moorage.estimate.report.claims.allocator import MOST_DEVICES
from moorage.estimate.report.claims.findings import ALL, belongs_to_a_pod
from moorage.estimate.report.claims.node_devices import nodes_of, on_node
from moorage.estimate.report.claims.objects import Objects
from moorage.estimate.report.claims.selections import (
    claims,
    extended_resources,
    options_of,
    requests_of,
    selection_of,
    selections,
    wanted_by,
)


class Sort(NamedTuple):
    """Devices that no request tells apart."""

    selections: frozenset[str]
    is_whole: bool


_OVERLAPPING = Sort(frozenset(), False)
"""Stands for the counters that any two partitions may share."""

_Sorts = dict[str, set[Sort]]


@dataclass(frozen=True, slots=True)
class MemberDevices:
    sorts: _Sorts
    """By selection."""
    errors: dict[str, str]
    left_out: dict[str, str]


def headings(obj: object) -> Iterator[Hashable]:
    if isinstance(obj, ResourceSlice):
        yield from (ALL, (obj.spec.driver, obj.spec.pool.name))
        yield from (("on", node) for node in nodes_of(obj.spec))
    elif isinstance(obj, ResourceClaim):
        if not belongs_to_a_pod(obj.metadata):
            yield ALL
        if obj.status.allocation:
            yield from ((r.driver, r.pool) for r in obj.status.allocation.devices.results)
    else:
        yield ALL


def plain_claim(device_class: str, count: int) -> DeviceClaim:
    """What kube-scheduler makes of a request for an extended resource."""
    option = Option(device_class_name=device_class, count=count)
    return DeviceClaim(requests=[DeviceRequest(name="", exactly=option)])


def charges(objects: Objects, claim: DeviceClaim, as_requests: bool = True) -> Amounts:
    """Quotas charge for the most that a request could be given, under each name of its class."""
    total = {"count/resourceclaims.resource.k8s.io": 1}
    named = objects.value(extended_resources).items() if as_requests else ()
    for name, most in _most_by_class(claim).items():
        total[class_key(name)] = most
        total |= {f"requests.{resource}": most for resource, of in named if of == name}
    return total


def in_member(objects: Objects) -> MemberDevices:
    nodes = {node for each in objects.under(ResourceSlice, ALL) for node in nodes_of(each.spec)}
    each = [objects.value(on_node, node) for node in sorted(nodes)]
    found = {Sort(offer.selections, offer.is_whole) for one in each for offer in one.stock.offers}
    return MemberDevices(
        {name: {s for s in found if name in s.selections} for name in objects.value(selections)},
        {name: error for one in each for name, error in one.errors.items()},
        {name: why for one in each for name, why in one.left_out.items()},
    )


def served_resources(objects: Objects) -> dict[str, str]:
    """The extended resources that nodes get from their devices, each with its class.

    A class's implicit name is left out where claims do not add up, since holds would overdraw it.
    """
    sorts = objects.value(in_member).sorts

    def adds_up(own: set[Sort]) -> bool:
        is_widest = all(other <= own for other in sorts.values() if other & own)
        return is_widest and all(sort.is_whole for sort in own)

    return {
        resource: name
        for resource, name in objects.value(extended_resources).items()
        if not resource.startswith(IMPLICIT_RESOURCE) or adds_up(sorts.get(DEVICES + name, set()))
    }


def needs(objects: Objects) -> dict[str, DeviceNeeds]:
    """What each claim takes from a node."""
    member, known = objects.value(in_member), objects.value(claims)
    found, sizes, sorts = {}, {}, member.sorts
    reach = {name: _with_counters(some) for name, some in sorts.items()}
    for name, claim in known.items():
        if refusal := _refusal(claim, member):
            found[name] = DeviceNeeds(refusal=refusal)
        elif (size := sums(claim, sorts)) is not None:
            sizes[name] = size
        else:
            sizes[name] = {DEVICE_CLAIMS + name: 1}
            reach[DEVICE_CLAIMS + name] = _reach(claim, sorts)
    for name, size in sizes.items():
        claim = known[name]
        own, is_plain = _reach(claim, sorts), size.keys() <= sorts.keys()
        others = reach.keys() - size.keys() - (sorts.keys() if is_plain else set())
        left_out = (member.left_out.get(selection_of(option)) for option in options_of(claim))
        most, served = sum(_most_by_class(claim).values()), objects.value(served_resources).items()
        shared = {resource: DEVICES + of for resource, of in served if reach[DEVICES + of] & own}
        found[name] = DeviceNeeds(
            size=size,
            rivals=sorted(resource for resource in others if reach[resource] & own),
            extended={resource: size.get(of, most) for resource, of in shared.items()},
            extended_rivals=sorted(resource for resource, of in shared.items() if of not in size),
            unchecked=next(filter(None, left_out), ""),
        )
    return found


def sums(claim: DeviceClaim, sorts: _Sorts) -> Amounts | None:
    """What a plain claim takes from each selection."""
    size: Amounts = {}
    for ways in requests_of(claim):
        (name, wanted, constraints, is_admin), own = ways[0], sorts[ways[0].selection]
        crosses = any(
            own & other and not (own <= other or other <= own) for other in sorts.values()
        )
        is_whole = all(sort.is_whole for sort in own)
        if len(ways) > 1 or wanted is None or constraints or is_admin or crosses or not is_whole:
            return None
        add_to(size, {name: wanted} | {r: wanted for r in sorts if own and own <= sorts[r]})
    # One of its requests could take, by going first, what a later pod's other request needs.
    chosen = {frozenset(sorts[selection_of(option)]) for option in options_of(claim)}
    apart = sum(map(len, chosen)) == len(_reach(claim, sorts))
    return size if apart and sum(o.count for o in options_of(claim)) <= MOST_DEVICES else None


def _refusal(claim: DeviceClaim, member: MemberDevices) -> str:
    for option in options_of(claim):
        if (name := selection_of(option)) not in member.sorts:
            return f"there is no DeviceClass named {option.device_class_name}"
        if name in member.errors:
            return f"a selector fails on {member.errors[name]}"
    is_known = (
        all(request.options for request in claim.requests)
        and all(option.allocation_mode in ("All", "ExactCount") for option in options_of(claim))
        and all(each.match_attribute or each.distinct_attribute for each in claim.constraints)
    )
    return "" if is_known else "it has a request or a constraint that Moorage cannot count"


def _most_by_class(claim: DeviceClaim) -> Amounts:
    total: Amounts = {}
    for request in claim.requests:
        most: Amounts = {}
        for option in request.options:
            name = option.device_class_name
            most[name] = max(most.get(name, 0), wanted_by(option) or MOST_DEVICES)
        add_to(total, most)
    return total


def _reach(claim: DeviceClaim, sorts: _Sorts) -> set[Sort]:
    """The devices that it could take from others."""
    taking = (option for option in options_of(claim) if not option.admin_access)
    return _with_counters({sort for option in taking for sort in sorts[selection_of(option)]})


def _with_counters(sorts: set[Sort]) -> set[Sort]:
    return sorts if all(sort.is_whole for sort in sorts) else sorts | {_OVERLAPPING}
