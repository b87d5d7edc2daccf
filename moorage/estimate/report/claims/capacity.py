"""What a request takes of a device's capacities."""

import math
from collections.abc import Mapping

from moorage.api.member.devices import Device, DeviceCapacity
from moorage.api.quantity import parse_quantity


def thousandths(quantity: str) -> int:
    return math.ceil(parse_quantity(quantity) * 1000)


def consumed(device: Device, requests: Mapping[str, str]) -> dict[str, int] | None:
    """Of each capacity. `None` if the device could never meet the requests."""
    if requests.keys() - device.capacity.keys():
        return None
    taken = {}
    for name, capacity in device.capacity.items():
        amount = _rounded_up(requests.get(name), capacity)
        if amount is None or amount > thousandths(capacity.value):
            return None
        taken[name] = amount
    return taken


def _rounded_up(request: str | None, capacity: DeviceCapacity) -> int | None:
    policy = capacity.request_policy
    if request is None:
        return thousandths(policy.default or capacity.value)
    asked, bounds = thousandths(request), policy.valid_range
    if policy.valid_values:
        return min((n for n in map(thousandths, policy.valid_values) if n >= asked), default=None)
    least, step = thousandths(bounds.min), thousandths(bounds.step or "0") or 1
    asked = least + -(-max(asked - least, 0) // step) * step
    return None if bounds.max and asked > thousandths(bounds.max) else asked
