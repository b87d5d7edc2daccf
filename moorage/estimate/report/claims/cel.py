"""Device selectors: CEL with the functions that Kubernetes adds, and a bound on its cost."""

import operator
import re
from collections.abc import Callable, Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import celpy
import orjson
from celpy import celtypes
from celpy.celparser import CELParseError
from celpy.evaluation import Activation, Evaluator

from moorage.api.member.devices import Device
from moorage.api.quantity import parse_quantity

MOST_STEPS = 10_000
_LONGEST = 10_240
"""Of an expression, as in Kubernetes, and of any string or list that it builds."""

_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)
# Without these, an expression can reach only the attributes that it spells out.
_ROAMS = re.compile(r"""[+{\\]|size|\.\s*(all|exists|exists_one|map|filter)\s*\(|\[\s*[^"'\s]""")


class SelectorError(Exception):
    pass


def selects(expression: str, driver: str, device: Device) -> bool:
    """Whether the device passes. Raises `SelectorError` where kube-scheduler would give up."""
    fields: dict[str, dict[str, Any]] = {
        "attributes": device.attributes,
        "capacity": {name: {"quantity": c.value} for name, c in device.capacity.items()},
    }
    if not _ROAMS.search(expression):
        # Devices that differ only in a serial number then share one verdict.
        fields = {
            field: {n: v for n, v in values.items() if n.rpartition("/")[2] in expression}
            for field, values in fields.items()
        }
    # One device is enough to fail a claim, so an expression that costs too much is paid for once.
    problems = _too_costly(expression)
    verdict = problems[0] if problems else _verdict(expression, driver, orjson.dumps(fields))
    if isinstance(verdict, str):
        raise SelectorError(verdict)
    return verdict


@lru_cache(maxsize=16384)
def _verdict(expression: str, driver: str, fields: bytes) -> bool | str:
    if isinstance(tree := _parsed(expression), str):
        return tree
    try:
        activation = Activation(functions=_FUNCTIONS)
        result = _Bounded(tree, activation, [0]).evaluate({"device": _device(driver, fields)})
    except SelectorError as error:
        _too_costly(expression).append(str(error))
        return str(error)
    except Exception as error:  # The library lets errors of many types through.
        return str(error.args[0] if error.args else "").partition(" (in activation")[0][:100]
    return bool(result) if isinstance(result, celtypes.BoolType | bool) else "it is not a boolean"


@lru_cache(maxsize=1024)
def _too_costly(expression: str) -> list[str]:
    return []


@lru_cache(maxsize=1024)
def _parsed(expression: str) -> Any:
    if len(expression) > _LONGEST:
        return f"it is longer than {_LONGEST} characters"
    try:
        return celpy.Environment().compile(expression)
    except CELParseError:
        return "it is not CEL that Moorage can read"


class _Bounded(Evaluator):
    def __init__(self, ast: Any, activation: Activation, steps: list[int]) -> None:
        super().__init__(ast, activation)
        self._steps = steps

    def sub_evaluator(self, ast: Any) -> Evaluator:
        return _Bounded(ast, self.activation, self._steps)

    def _visit_tree(self, tree: Any) -> Any:
        self._spend(1)
        value = super()._visit_tree(tree)
        if tree.data in ("addition", "member_dot_arg", "ident") and isinstance(value, Sized):
            self._spend(MOST_STEPS if len(value) > _LONGEST else 0)
        return value

    def _spend(self, steps: int) -> None:
        self._steps[0] += steps
        if self._steps[0] >= MOST_STEPS:
            raise SelectorError("it costs too much")

    def member_dot_arg(self, tree: Any) -> Any:
        if tree.children[1] != "bind":
            return super().member_dot_arg(tree)
        variable, value, body = tree.children[2].children
        name = next(variable.find_data("ident")).children[0].value
        return self.sub_evaluator(body).evaluate({name: self.visit(value)})


class _Domains(celtypes.MapType):
    """A domain that the device lacks reads as empty."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if key in self else celtypes.MapType()


@dataclass(frozen=True, order=True)
class _Ordered:
    """A quantity or a version."""

    parts: tuple[Any, ...]


def _quantity(text: str) -> _Ordered:
    return _Ordered((parse_quantity(str(text)),))


def _version(text: str) -> _Ordered:
    if not (match := _VERSION.fullmatch(text)):
        raise ValueError(text)
    tags = match[4].split(".") if match[4] else []
    ranks = tuple((0, int(tag), "") if tag.isdigit() else (1, 0, tag) for tag in tags)
    return _Ordered((int(match[1]), int(match[2]), int(match[3]), not tags, ranks))


_TYPES: dict[str, Callable[[Any], Any]] = {
    "bool": celtypes.BoolType,
    "int": celtypes.IntType,
    "string": celtypes.StringType,
    "version": _version,
    "quantity": _quantity,
}


def _device(driver: str, fields: bytes) -> celtypes.MapType:
    text = celtypes.StringType
    device = celtypes.MapType({text("driver"): text(driver)})
    for field, values in orjson.loads(fields).items():
        domains = device[text(field)] = _Domains()
        for qualified, typed in values.items():
            domain, _, name = qualified.rpartition("/")
            named: Any = dict.setdefault(domains, text(domain or driver), celtypes.MapType())
            for kind, value in typed.items():
                named[text(name)] = _TYPES[kind](value)
    return device


def _replace(text: str, old: str, new: str) -> celtypes.StringType:
    if (len(text) + 1) * len(new) > _LONGEST:
        raise SelectorError("it costs too much")
    return celtypes.StringType(text.replace(old, new))


_FUNCTIONS: dict[str, Any] = {
    "quantity": _quantity,
    "semver": _version,
    "compareTo": lambda a, b: celtypes.IntType((a > b) - (a < b)),
    "isGreaterThan": lambda a, b: celtypes.BoolType(operator.gt(a, b)),
    "isLessThan": lambda a, b: celtypes.BoolType(operator.lt(a, b)),
    "asInteger": lambda quantity: celtypes.IntType(int(quantity.parts[0])),
    "major": lambda version: celtypes.IntType(version.parts[0]),
    "minor": lambda version: celtypes.IntType(version.parts[1]),
    "patch": lambda version: celtypes.IntType(version.parts[2]),
    "lowerAscii": lambda text: celtypes.StringType(text.encode().lower().decode()),
    "upperAscii": lambda text: celtypes.StringType(text.encode().upper().decode()),
    "trim": lambda text: celtypes.StringType(text.strip()),
    "replace": _replace,
    "split": lambda text, by: celtypes.ListType(map(celtypes.StringType, text.split(by))),
}
