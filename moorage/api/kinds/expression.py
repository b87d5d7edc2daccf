"""The small formulas of the table of kinds, such as `first(item.replicas, 1) * item.hosts`.

They are written as in Python, and never run as Python. The fields that one reads are known before
it is used, which is what lets everything else of a workload be dropped.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

Path = tuple[str, ...]
Scope = Mapping[str, Any]
_Compiled = Callable[[Scope], Any]

MAX_LENGTH = 500


def _present(values: tuple[Any, ...]) -> list[Any]:
    return [value for value in values if value is not None]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "first": lambda *values: next(iter(_present(values)), None),
    "min": lambda *values: min(_present(values), default=None),
    "max": lambda *values: max(_present(values), default=None),
}


def _on_numbers(function: Callable[[int, int], int]) -> Callable[[Any, Any], int | None]:
    """An absent field makes the result absent, for `first` to replace."""
    return lambda a, b: function(a, b) if isinstance(a, int) and isinstance(b, int) else None


_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: _on_numbers(operator.add),
    ast.Sub: _on_numbers(operator.sub),
    ast.Mult: _on_numbers(operator.mul),
    ast.FloorDiv: _on_numbers(lambda a, b: a // b if b else 0),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


@dataclass(frozen=True, slots=True)
class Expression:
    evaluate: _Compiled
    paths: tuple[Path, ...]
    """The fields that it reads."""
    is_path: bool


@lru_cache(maxsize=1024)
def compiled(text: str) -> Expression:
    """Raises `ValueError` if the text is no formula."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a formula has at most {MAX_LENGTH} characters")
    paths: list[Path] = []
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        evaluate = _compile(tree, paths)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"{text[:60]!r} is not a field or a formula") from None
    return Expression(evaluate, tuple(paths), _path(tree) is not None)


def dig(data: Any, path: Path) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _path(node: ast.expr) -> Path | None:
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(parent, key) | ast.Subscript(parent, ast.Constant(str(key))):
            return (*above, key) if (above := _path(parent)) else None
    return None


def _compile(node: ast.expr, paths: list[Path]) -> _Compiled:
    if path := _path(node):
        paths.append(path)
        return lambda scope: dig(scope, path)
    match node:
        case ast.Constant(int() | str() as value):
            return lambda scope: value
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            function, parts = _FUNCTIONS[name], [_compile(each, paths) for each in arguments]
            return lambda scope: function(*[part(scope) for part in parts])
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
            type(sign) in _OPERATORS
        ):
            apply, a, b = _OPERATORS[type(sign)], _compile(left, paths), _compile(right, paths)
            return lambda scope: apply(a(scope), b(scope))
        case ast.UnaryOp(ast.Not(), operand):
            inner = _compile(operand, paths)
            return lambda scope: not inner(scope)
    raise ValueError(
        f"{ast.unparse(node)[:60]!r} is not supported; a formula has fields, whole numbers, "
        "'text', + - * // == != not, first(), min() and max()"
    )
