"""One node's devices, from its slices, as the allocator takes them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from moorage.api.member.devices import (
    Allocated,
    Device,
    DeviceTaint,
    DeviceTaintRule,
    ResourceSlice,
    SliceSpec,
)
from moorage.estimate.report.claims.allocator import Costs, Offer, Spare, Stock
from moorage.estimate.report.claims.capacity import consumed, thousandths
from moorage.estimate.report.claims.findings import ALL
from moorage.estimate.report.claims.objects import Objects
from moorage.estimate.report.claims.selections import compared_attributes, selections

DeviceName = tuple[str, str, str]
"""Its driver, pool and name."""
_Amount = tuple[str, ...]
"""Names a counter, or a capacity of a shared device."""


@dataclass(slots=True)
class NodeDevices:
    stock: Stock = field(default_factory=Stock)
    indexes: dict[DeviceName, int] = field(default_factory=dict)
    amounts: dict[_Amount, int] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """Why a selection fails on some device, as it would in kube-scheduler."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why some devices that may be in a selection are not counted."""

    @property
    def unused(self) -> Spare:
        return Spare(frozenset(), tuple(self.amounts.values()))

    def after(self, spare: Spare, results: Iterable[Allocated]) -> Spare:
        for result in results:
            name = result.driver, result.pool, result.device
            if (index := self.indexes.get(name)) is None or result.admin_access:
                continue
            # One that was allocated before the device was shared has all of it.
            own = {key[-1]: n for key, n in self.amounts.items() if key[:-1] == ("of", *name)}
            if result.consumed_capacity is not None:
                own = {key: thousandths(result.consumed_capacity.get(key, "0")) for key in own}
            share = self.costs({("of", *name, key): n for key, n in own.items()})
            spare = spare.without(index, self.stock.offers[index], share)
        return spare

    def costs(self, amounts: dict[_Amount, int]) -> Costs:
        positions = list(self.amounts) if amounts else []
        return tuple((positions.index(key), n) for key, n in amounts.items() if n)


def nodes_of(spec: SliceSpec) -> set[str]:
    """With "" for devices that belong to no one node."""
    return {spec.node_name or device.node_name for device in spec.devices} or {spec.node_name}


def on_node(objects: Objects, node: str) -> NodeDevices:
    """With no name, the devices that belong to no one node."""
    found, offers, barred = NodeDevices(), list[Offer](), set[str]()
    slices = objects.under(ResourceSlice, ("on", node))
    for driver, pool in sorted({(each.spec.driver, each.spec.pool.name) for each in slices}):
        if (specs := _whole_pool(objects, driver, pool)) is None:
            barred.update(objects.value(selections))
            continue
        counters = _scarce_counters(specs)
        is_local = len({name for spec in specs if spec.devices for name in nodes_of(spec)}) < 2
        found.amounts |= {(driver, pool, *key): n for key, n in counters.items()}
        for device in (d for s in specs for d in s.devices if (s.node_name or d.node_name) == node):
            name, uses = (driver, pool, device.name), _counters_of(device)
            shares = dict(_selected_by(objects, name, device, found))
            if not node or not (is_local or counters.keys().isdisjoint(uses)):
                found.left_out |= dict.fromkeys(shares, "devices that several nodes share")
                barred.update(shares)
                continue
            tolerated = _tolerating(objects, shares, _taints(objects, name, device))
            barred.update(shares.keys() - tolerated)
            found.indexes[name] = len(offers)
            offer = Offer(
                tolerated,
                _compared(objects, driver, device),
                found.costs({(driver, pool, *k): n for k, n in uses.items() if k in counters}),
            )
            if device.allow_multiple_allocations:
                offer = offer._replace(shares=_shares(found, name, device, shares))
            offers.append(offer)
    found.stock = Stock(tuple(offers), frozenset(barred))
    return found


def _whole_pool(objects: Objects, driver: str, pool: str) -> list[SliceSpec] | None:
    """Its newest slices. kube-scheduler uses none of a pool that is incomplete or invalid."""
    specs = [each.spec for each in objects.under(ResourceSlice, (driver, pool))]
    newest = max(spec.pool.generation for spec in specs)
    specs = [spec for spec in specs if spec.pool.generation == newest]
    devices = [device for spec in specs for device in spec.devices]
    known = _counters_in(specs).keys()
    is_valid = len({device.name for device in devices}) == len(devices) and all(
        _counters_of(device).keys() <= known for device in devices
    )
    return specs if is_valid and len(specs) == specs[0].pool.resource_slice_count else None


def _counters_in(specs: list[SliceSpec]) -> dict[_Amount, int]:
    sets = (each for spec in specs for each in spec.shared_counters)
    return {(s.name, name): thousandths(c.value) for s in sets for name, c in s.counters.items()}


def _counters_of(device: Device) -> dict[_Amount, int]:
    uses = device.consumes_counters
    return {(u.counter_set, n): thousandths(c.value) for u in uses for n, c in u.counters.items()}


def _scarce_counters(specs: list[SliceSpec]) -> dict[_Amount, int]:
    """One that has enough for all devices at once stops none of them."""
    wanted = Counter[_Amount]()
    for device in (device for spec in specs for device in spec.devices):
        wanted.update(_counters_of(device))
    return {key: has for key, has in _counters_in(specs).items() if wanted[key] > has}


def _selected_by(
    objects: Objects, name: DeviceName, device: Device, found: NodeDevices
) -> Iterator[tuple[str, dict[str, int]]]:
    """The selections that it passes, taints aside, each with what it takes of its capacities."""
    from moorage.estimate.report.claims import cel  # It takes a fifth of a second to load.

    for selection, (expressions, option) in objects.value(selections).items():
        try:
            passes = all(cel.selects(expression, name[0], device) for expression in expressions)
            if passes and (taken := consumed(device, option.capacity.requests)) is not None:
                yield selection, taken
        except cel.Unsupported as error:
            found.left_out[selection] = f"devices on which Moorage cannot run a selector ({error})"
        except cel.SelectorError as error:
            found.errors.setdefault(selection, f"device {name[1]}/{name[2]}: {error}")


def _taints(objects: Objects, name: DeviceName, device: Device) -> list[DeviceTaint]:
    taints = list(device.taints)
    for rule in (each.spec for each in objects.under(DeviceTaintRule, ALL)):
        chosen = rule.device_selector
        named = zip((chosen.driver, chosen.pool, chosen.device), name, strict=True)
        taints += [rule.taint] * all(given in ("", own) for given, own in named)
    return [taint for taint in taints if taint.effect in ("NoSchedule", "NoExecute")]


def _tolerating(
    objects: Objects, among: Iterable[str], taints: list[DeviceTaint]
) -> frozenset[str]:
    known = objects.value(selections)
    return frozenset(
        name
        for name in among
        if all(any(t.tolerates(taint) for t in known[name].option.tolerations) for taint in taints)
    )


def _shares(
    found: NodeDevices, name: DeviceName, device: Device, taken: dict[str, dict[str, int]]
) -> tuple[tuple[str, Costs], ...]:
    found.amounts |= {("of", *name, k): thousandths(c.value) for k, c in device.capacity.items()}
    return tuple(
        (selection, found.costs({("of", *name, key): n for key, n in amounts.items()}))
        for selection, amounts in taken.items()
    )


def _compared(objects: Objects, driver: str, device: Device) -> frozenset[tuple[str, str]]:
    """A list of values is left out, so no constraint counts on it."""
    wanted = objects.value(compared_attributes)
    named = ((n if "/" in n else f"{driver}/{n}", v) for n, v in device.attributes.items())
    return frozenset(
        (name, repr(typed))
        for name, typed in named
        if name in wanted and not any(isinstance(value, list) for value in typed.values())
    )
