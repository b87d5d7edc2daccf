"""Kubernetes quantities as exact integers: millicores for CPU, whole units for the rest."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

CPU = "cpu"
MEMORY = "memory"
EPHEMERAL_STORAGE = "ephemeral-storage"
PODS = "pods"

MAX_AMOUNT = 2**63 - 1

Amounts = dict[str, int]

_SUFFIXES = {
    **{s: Fraction(1000) ** power for power, s in enumerate([*"num", "", *"kMGTPE"], start=-3)},
    **{f"{s}i": Fraction(1024) ** power for power, s in enumerate("KMGTPE", start=1)},
}
# Digits are bounded so that `1e999999999` is refused rather than computed.
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]?))",
    re.ASCII,
)


@lru_cache(maxsize=16384)
def parse_quantity(text: str) -> Fraction:
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text[:60]!r} is not a quantity; write it like 500m, 2 or 1.5Gi")
    number, exponent, suffix = match.groups()
    value = Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix])
    if value < 0:
        raise ValueError(f"{text!r} is negative")
    if value > MAX_AMOUNT + 1:
        raise ValueError(f"{text!r} is more than 8Ei, the most that Kubernetes counts")
    return value


@lru_cache(maxsize=16384)
def amount(resource: str, text: str) -> int:
    """The quantity in the resource's unit, rounded up. `resource` may be a quota key."""
    scale = 1000 if is_cpu(resource) else 1
    return min(math.ceil(parse_quantity(text) * scale), MAX_AMOUNT)


def amounts(quantities: Mapping[str, str]) -> Amounts:
    return {resource: amount(resource, text) for resource, text in quantities.items()}


def format_amount(resource: str, value: int) -> str:
    """The amount as a quantity that people read easily, and that parses back to itself."""
    if is_cpu(resource):
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and any(word in resource for word in (MEMORY, "storage", "hugepages-")):
        for suffix in ("Ti", "Gi", "Mi", "T", "G", "M", "Ki", "k"):
            if value % _SUFFIXES[suffix] == 0:
                return f"{value // _SUFFIXES[suffix]}{suffix}"
    return str(value)


def is_cpu(resource: str) -> bool:
    return resource in (CPU, "requests.cpu", "limits.cpu")


def is_hugepages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def is_extended(resource: str) -> bool:
    """Whether a third party defines the resource, as with `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource
