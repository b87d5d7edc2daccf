"""Devices as resources of their nodes.

A *selection* is the devices that pass a class's selectors and a request's own. Each is a resource,
and a plain request takes from every selection that contains its own. While selections nest, those
sums say exactly whether all requests can be met.

Any other claim (for all devices, with alternatives or constraints, or on selections that cross)
gets a resource of its own, counted by allocating. Its *rivals* are the resources that stand for
some of the same devices, and a node is never held for rivals at once.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from moorage.api.member.devices import (
    Device,
    DeviceClaim,
    DeviceClass,
    Option,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    SliceSpec,
)
from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.pods.claims import DEVICE_CLAIMS, DEVICES, DeviceNeeds
from moorage.estimate.report.claims.allocator import MOST_DEVICES, Offer, Offers, Requests, Way
from moorage.estimate.report.claims.findings import ALL, belongs_to_a_pod, digest
from moorage.estimate.report.claims.objects import Objects

MOST_CLAIMS = 256
"""Distinct ones in a member, since each may add a resource to every node."""

DeviceName = tuple[str, str, str]
"""Its driver, pool and name."""


@dataclass(frozen=True, slots=True)
class NodeDevices:
    names: list[DeviceName] = field(default_factory=list)
    offers: Offers = ()
    errors: dict[str, str] = field(default_factory=dict)
    """Why a selection fails on some device."""
    unmodelled: frozenset[str] = frozenset()
    """The selections with a device that is not one whole device of one node."""


def headings(obj: object) -> Iterator[Hashable]:
    if isinstance(obj, ResourceSlice):
        yield from (ALL, ("on", obj.spec.node_name), (obj.spec.driver, obj.spec.pool.name))
    elif isinstance(obj, ResourceClaim):
        if not belongs_to_a_pod(obj.metadata):
            yield ALL
        if obj.status.allocation:
            yield from ((r.driver, r.pool) for r in obj.status.allocation.devices.results)
    else:
        yield ALL


def name_of(claim: DeviceClaim) -> str:
    """Claims that ask for the same have one name."""
    return digest(claim.model_dump(mode="json"))


def charges(claim: DeviceClaim) -> Amounts:
    """Quotas charge for the most that a request could be given."""
    total = {"count/resourceclaims.resource.k8s.io": 1}
    for request in claim.requests:
        most: Amounts = {}
        for option in request.options:
            key = f"{option.device_class_name}.deviceclass.resource.k8s.io/devices"
            most[key] = max(most.get(key, 0), _wanted(option) or MOST_DEVICES)
        add_to(total, most)
    return total


def claims(objects: Objects) -> dict[str, DeviceClaim]:
    """What workloads can name."""
    found = [t.spec.spec.devices for t in objects.under(ResourceClaimTemplate, ALL)]
    found += [claim.spec.devices for claim in objects.under(ResourceClaim, ALL)]
    return dict(list({name_of(claim): claim for claim in found}.items())[:MOST_CLAIMS])


def selections(objects: Objects) -> dict[str, tuple[str, ...]]:
    """Each one's expressions. A class always has one, which bounds what is held of it."""
    classes = {
        known.metadata.name: tuple(selector.cel.expression for selector in known.spec.selectors)
        for known in objects.under(DeviceClass, ALL)
    }
    return {DEVICES + name: expressions for name, expressions in classes.items()} | {
        _selection(option): (*classes[option.device_class_name], *_expressions(option))
        for claim in objects.value(claims).values()
        for option in _options(claim)
        if option.device_class_name in classes
    }


def on_node(objects: Objects, node: str) -> NodeDevices:
    """With no name, the devices that belong to no one node."""
    names, offers, errors, unmodelled = [], [], dict[str, str](), set[str]()
    for spec in (found.spec for found in objects.under(ResourceSlice, ("on", node))):
        pool = [s.spec.pool for s in objects.under(ResourceSlice, (spec.driver, spec.pool.name))]
        if any(other.generation > spec.pool.generation for other in pool):
            continue
        whole = sum(p.generation == spec.pool.generation for p in pool)
        for device in spec.devices:
            passed = frozenset(_passed(objects, spec, device, errors))
            if not node or device.consumes_counters or device.allow_multiple_allocations:
                unmodelled |= passed
            elif not any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.taints):
                names.append((spec.driver, spec.pool.name, device.name))
                compared = _compared(objects, spec.driver, device)
                offers.append(Offer(passed, compared, whole == spec.pool.resource_slice_count))
    return NodeDevices(names, tuple(offers), errors, frozenset(unmodelled))


def on_all_nodes(objects: Objects) -> NodeDevices:
    """One device of each sort."""
    nodes = sorted({found.spec.node_name for found in objects.under(ResourceSlice, ALL)})
    each = [objects.value(on_node, node) for node in nodes]
    sorts = sorted({offer.selections for one in each for offer in one.offers}, key=sorted)
    return NodeDevices(
        offers=tuple(Offer(sort, frozenset(), True) for sort in sorts),
        errors={name: error for one in each for name, error in one.errors.items()},
        unmodelled=frozenset().union(*(one.unmodelled for one in each)),
    )


def requests_of(claim: DeviceClaim) -> Requests:
    def way(request: str, option: Option) -> Way:
        names = {request, f"{request}/{option.name}"}
        matching = frozenset(
            (number, constraint.match_attribute)
            for number, constraint in enumerate(claim.constraints)
            if not constraint.requests or names.intersection(constraint.requests)
        )
        return Way(_selection(option), _wanted(option), matching)

    return tuple(tuple(way(r.name, option) for option in r.options) for r in claim.requests)


def needs(objects: Objects) -> dict[str, DeviceNeeds]:
    """What each claim takes from a node."""
    everywhere = objects.value(on_all_nodes)
    sorts = {
        name: {offer for offer in everywhere.offers if name in offer.selections}
        for name in objects.value(selections)
    }
    found, sizes, reach = {}, {}, dict(sorts)
    for name, claim in objects.value(claims).items():
        if uncounted := _uncounted(claim, sorts, everywhere):
            found[name] = uncounted
        elif (size := _sums(claim, sorts)) is not None:
            sizes[name] = size
        else:
            sizes[name] = {DEVICE_CLAIMS + name: 1}
            reach[DEVICE_CLAIMS + name] = _reach(claim, sorts)
    for name, size in sizes.items():
        own, is_plain = _reach(objects.value(claims)[name], sorts), size.keys() <= sorts.keys()
        others = reach.keys() - size.keys() - (sorts.keys() if is_plain else set())
        found[name] = DeviceNeeds(size=size, rivals=sorted(r for r in others if reach[r] & own))
    return found


def _uncounted(
    claim: DeviceClaim, sorts: dict[str, set[Offer]], everywhere: NodeDevices
) -> DeviceNeeds | None:
    for option in _options(claim):
        name = _selection(option)
        if name not in sorts:
            return DeviceNeeds(refusal=f"there is no DeviceClass named {option.device_class_name}")
        if name in everywhere.errors:
            return DeviceNeeds(refusal=f"a selector fails on {everywhere.errors[name]}")
        if option.admin_access:
            return DeviceNeeds(unchecked="it asks for admin access")
        if name in everywhere.unmodelled:
            return DeviceNeeds(unchecked="some devices are partitioned, shared or on no one node")
    if not all(request.options for request in claim.requests):
        return DeviceNeeds(unchecked="it has a request of an unknown form")
    if not all(constraint.match_attribute for constraint in claim.constraints):
        return DeviceNeeds(unchecked="it has a constraint other than matchAttribute")
    return None


def _sums(claim: DeviceClaim, sorts: dict[str, set[Offer]]) -> Amounts | None:
    """What a plain claim takes from each selection."""
    size: Amounts = {}
    for ways in requests_of(claim):
        (name, wanted, matching), own = ways[0], sorts[ways[0].selection]
        crosses = any(
            own & other and not (own <= other or other <= own) for other in sorts.values()
        )
        if len(ways) > 1 or wanted is None or matching or crosses:
            return None
        add_to(size, {name: wanted} | {r: wanted for r in sorts if own and own <= sorts[r]})
    # One of its requests could take, by going first, what a later pod's other request needs.
    chosen = {frozenset(sorts[_selection(option)]) for option in _options(claim)}
    apart = sum(map(len, chosen)) == len(_reach(claim, sorts))
    return (
        size if apart and sum(option.count for option in _options(claim)) <= MOST_DEVICES else None
    )


def _reach(claim: DeviceClaim, sorts: dict[str, set[Offer]]) -> set[Offer]:
    return {sort for option in _options(claim) for sort in sorts[_selection(option)]}


def _passed(
    objects: Objects, spec: SliceSpec, device: Device, errors: dict[str, str]
) -> Iterator[str]:
    from moorage.estimate.report.claims import cel  # It takes a fifth of a second to load.

    for name, expressions in objects.value(selections).items():
        try:
            if all(cel.selects(expression, spec.driver, device) for expression in expressions):
                yield name
        except cel.SelectorError as error:
            errors.setdefault(name, f"device {spec.pool.name}/{device.name}: {error}")


def _compared(objects: Objects, driver: str, device: Device) -> frozenset[tuple[str, str]]:
    wanted = objects.value(_compared_names)
    named = ((n if "/" in n else f"{driver}/{n}", v) for n, v in device.attributes.items())
    return frozenset((name, repr(value)) for name, value in named if name in wanted)


def _compared_names(objects: Objects) -> set[str]:
    return {
        c.match_attribute for claim in objects.value(claims).values() for c in claim.constraints
    }


def _options(claim: DeviceClaim) -> list[Option]:
    return [option for request in claim.requests for option in request.options]


def _expressions(option: Option) -> list[str]:
    return [selector.cel.expression for selector in option.selectors]


def _selection(option: Option) -> str:
    own = f"#{digest(_expressions(option))}" if option.selectors else ""
    return DEVICES + option.device_class_name + own


def _wanted(option: Option) -> int | None:
    return None if option.allocation_mode == "All" else option.count or 1
