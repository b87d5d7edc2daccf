"""What Kubernetes adds to CEL: quantities, versions, optionals, and more on text and lists."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import re2
from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.evaluation import CELEvalError, base_functions
from semver import Version

from moorage.api.quantity import parse_quantity

LONGEST = 10_240
"""Of an expression, as in Kubernetes, and of any string or list that it builds."""


class TooCostly(Exception):
    pass


@dataclass(frozen=True, order=True)
class Quantity:
    value: Fraction

    @staticmethod
    def of(given: "str | int | Quantity") -> "Quantity":
        if isinstance(given, Quantity):
            return given
        return Quantity(
            Fraction(parse_quantity(str(int(given) if isinstance(given, int) else given)))
        )


class Optional(celtypes.MapType):
    """A field of one is optional too. The library selects fields only of maps."""

    def __init__(self, *values: Any) -> None:
        super().__init__()
        self.found = values

    def __getitem__(self, key: Any) -> Any:
        return _optional_at(self, key)


@dataclass(frozen=True)
class OptionalKey:
    key: Any


def _optional_at(container: Any, key: Any) -> Optional:
    if isinstance(container, Optional):
        return _optional_at(container.found[0], key) if container.found else container
    has = 0 <= key < len(container) if isinstance(container, list) else key in container
    return Optional(container[key]) if has else Optional()


def _index(container: Any, key: Any) -> Any:
    if isinstance(key, OptionalKey):
        return _optional_at(container, key.key)
    return base_functions["_[_]"](container, key)


def version(text: str, normalize: bool = False) -> Version:
    if normalize:
        text = re2.sub(r"(^|\.)0+(\d)", r"\1\2", str(text).removeprefix("v"))
    return Version.parse(str(text), optional_minor_and_patch=bool(normalize))


def _parses(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            return parse(*arguments) is not None
        except ValueError:
            return False

    return check


def _replace(text: str, old: str, new: str, most: int = -1) -> str:
    if (len(text) + 1) * len(new) > LONGEST:
        raise TooCostly
    return text.replace(old, new, most)


def _position(whole: Any, part: Any, start: int = 0) -> int:
    if isinstance(whole, str):
        return whole.find(part, start)
    return whole.index(part) if part in whole else -1


def _last_position(whole: Any, part: Any) -> int:
    if isinstance(whole, str):
        return whole.rfind(part)
    return max((index for index, item in enumerate(whole) if item == part), default=-1)


def _substring(text: str, start: int, end: int | None = None) -> str:
    if not 0 <= start <= (last := len(text) if end is None else end) <= len(text):
        raise ValueError("out of range")
    return str(text)[int(start) : int(last)]


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    found = [match.group() for match in re2.finditer(str(pattern), str(text))]
    return found if most < 0 else found[: int(most)]


def _split(text: str, by: str, most: int = -1) -> list[str]:
    return text.split(by, max(int(most) - 1, -1)) if by else list(text)


_PLAIN: dict[str, Callable[..., Any]] = {
    "isQuantity": _parses(Quantity.of),
    "isSemver": _parses(version),
    "compareTo": lambda a, b: (a > b) - (a < b),
    "isGreaterThan": operator.gt,
    "isLessThan": operator.lt,
    "isInteger": lambda quantity: quantity.value.denominator == 1,
    "asInteger": lambda quantity: int(quantity.value),
    "asApproximateFloat": lambda quantity: float(quantity.value),
    "sign": lambda quantity: (quantity.value > 0) - (quantity.value < 0),
    "major": operator.attrgetter("major"),
    "minor": operator.attrgetter("minor"),
    "patch": operator.attrgetter("patch"),
    "lowerAscii": lambda text: text.encode().lower().decode(),
    "upperAscii": lambda text: text.encode().upper().decode(),
    "trim": str.strip,
    "replace": _replace,
    "split": _split,
    "join": lambda parts, by="": str(by).join(parts),
    "charAt": lambda text, at: _substring(text, at, min(int(at) + 1, len(text))),
    "substring": _substring,
    "indexOf": _position,
    "lastIndexOf": _last_position,
    "find": lambda text, pattern: next(iter(_find_all(text, pattern, 1)), ""),
    "findAll": _find_all,
    "isSorted": lambda items: list(items) == sorted(items),
    "includes": lambda whole, part: part in whole if isinstance(whole, list) else whole == part,
    "hasValue": lambda optional: bool(optional.found),
}
"""Their results are turned into CEL's types."""


def _in_cel(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        errors = (each for each in arguments if isinstance(each, CELEvalError))
        return next(errors, None) or json_to_cel(function(*arguments))

    return call


def _across_numbers(name: str, compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    """Kubernetes compares an int with a double."""
    kinds = celtypes.IntType, celtypes.UintType, celtypes.DoubleType

    def call(a: Any, b: Any) -> Any:
        if isinstance(a, kinds) and isinstance(b, kinds):
            return celtypes.BoolType(compare(*(Fraction(*n.as_integer_ratio()) for n in (a, b))))
        return base_functions[name](a, b)

    return call


_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}

FUNCTIONS: dict[str, Any] = {
    **{name: _in_cel(function) for name, function in _PLAIN.items()},
    **{f"_{s}_": _across_numbers(f"_{s}_", getattr(operator, n)) for s, n in _COMPARISONS.items()},
    "quantity": Quantity.of,
    "semver": version,
    "add": lambda a, b: Quantity(a.value + Quantity.of(b).value),
    "sub": lambda a, b: Quantity(a.value - Quantity.of(b).value),
    "sum": lambda items: sum(items[1:], items[0]) if items else celtypes.IntType(0),
    "max": max,
    "_[_]": _index,
    "optionalAt": _optional_at,
    "optionalKey": OptionalKey,
    "orValue": lambda optional, other: optional.found[0] if optional.found else other,
    "or": lambda optional, other: optional if optional.found else other,
    "value": lambda optional: optional.found[0],
}
