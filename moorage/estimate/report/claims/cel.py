"""Device selectors: CEL with the functions that Kubernetes adds, and a bound on its cost."""

import re
from collections.abc import Callable, Sized
from functools import lru_cache
from typing import Any

import celpy
import orjson
from celpy import celtypes
from celpy.celparser import CELParseError
from celpy.evaluation import Activation, Evaluator

from moorage.api.member.devices import Device
from moorage.estimate.report.claims.cel_library import (
    FUNCTIONS,
    LONGEST,
    Quantity,
    TooCostly,
    version,
)

MOST_STEPS = 10_000

# Without these, an expression can reach only the attributes that it spells out.
_ROAMS = re.compile(r"""[+{\\]|size|\.\s*(all|exists|exists_one|map|filter)\s*\(|\[\s*[^"'\s]""")
_OPTIONALS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.\?\s*(\w+)|\[\??|\]""")


class SelectorError(Exception):
    """It would fail in kube-scheduler too."""


class Unsupported(SelectorError):
    """The API server has accepted it, so the lack is Moorage's."""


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
    given = orjson.dumps(fields), device.allow_multiple_allocations
    verdict = problems[0] if problems else _verdict(expression, driver, *given)
    if isinstance(verdict, SelectorError):
        raise verdict.with_traceback(None)
    return verdict


@lru_cache(maxsize=16384)
def _verdict(expression: str, driver: str, fields: bytes, is_shared: bool) -> bool | SelectorError:
    if isinstance(tree := _parsed(expression), str):
        return Unsupported(tree)
    try:
        device = _device(driver, fields)
        device[celtypes.StringType("allowMultipleAllocations")] = celtypes.BoolType(is_shared)
        result = _Bounded(tree, Activation(functions=FUNCTIONS), [0]).evaluate({"device": device})
    except (TooCostly, RecursionError):
        _too_costly(expression).append(Unsupported("it costs too much"))
        return _too_costly(expression)[0]
    except Exception as error:  # The library lets errors of many types through.
        said = str(error.args[0] if error.args else "").partition(" (in ")[0][:100]
        return Unsupported(said) if said.startswith("undeclared") else SelectorError(said)
    is_boolean = isinstance(result, celtypes.BoolType | bool)
    return bool(result) if is_boolean else SelectorError("it is not a boolean")


@lru_cache(maxsize=1024)
def _too_costly(expression: str) -> list[SelectorError]:
    return []


@lru_cache(maxsize=1024)
def _parsed(expression: str) -> Any:
    if len(expression) > LONGEST:
        return f"it is longer than {LONGEST} characters"
    try:
        return celpy.Environment().compile(_with_calls_for_optionals(expression))
    except CELParseError:
        return "it is not CEL that Moorage can read"


def _with_calls_for_optionals(expression: str) -> str:
    """The library's grammar lacks `a.?b` and `a[?b]`."""
    closers: list[str] = []

    def rewritten(match: re.Match[str]) -> str:
        if match[1]:
            return f".optionalAt('{match[1]}')"
        if match[0] in ("[", "[?"):
            closers.append("]" if match[0] == "[" else ")]")
            return match[0].replace("?", "optionalKey(")
        return closers.pop() if match[0] == "]" and closers else match[0]

    return _OPTIONALS.sub(rewritten, expression)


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
            self._spend(MOST_STEPS if len(value) > LONGEST else 0)
        return value

    def _spend(self, steps: int) -> None:
        self._steps[0] += steps
        if self._steps[0] >= MOST_STEPS:
            raise TooCostly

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


_TYPES: dict[str, Callable[[Any], Any]] = {
    "bool": celtypes.BoolType,
    "int": celtypes.IntType,
    "string": celtypes.StringType,
    "version": version,
    "quantity": Quantity.of,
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
                if isinstance(value, list):  # It is under a plural, such as `ints`.
                    named[text(name)] = celtypes.ListType(map(_TYPES[kind[:-1]], value))
                else:
                    named[text(name)] = _TYPES[kind](value)
    return device
