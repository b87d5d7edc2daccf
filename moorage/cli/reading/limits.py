"""What no input may exceed, and the check that every object passes once it is parsed."""

from typing import Any

import orjson

from moorage.api.base import describe
from moorage.api.errors import InvalidInput

MIB = 2**20

MAX_MANIFEST_FILE = 256 * MIB
MAX_MEMBER_FILE = 8192 * MIB
MAX_OBJECT = 16 * MIB
MAX_DEPTH = 90
MAX_ALIAS_GROWTH = 50
"""How many times its own size a YAML file may grow through aliases, beyond `MAX_OBJECT`."""

_ORJSON_DEPTH = 254

TOO_LARGE = f"one object is larger than the limit of {MAX_OBJECT // MIB} MiB"
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"


class Fault:
    """Stands in for a bad value, until the whole object is read and the error can name it."""

    def __init__(self, problem: str) -> None:
        self.problem = problem


REPEATED_KEY = Fault("this key appears twice")


def error_at(line: int, problem: str) -> InvalidInput:
    return InvalidInput(f"line {line}: {problem}")


def number(value: float) -> float:
    """As kubectl reads it: 3.0 is an integer, and an integer beyond 64 bits is not."""
    return int(value) if -(2**63) <= value < 2**63 and value == int(value) else float(value)


def fingerprint(document: Any) -> int:
    """A hash of the content. Raises `InvalidInput` if it holds a fault or nests too deep."""
    # One pass in C does all three, which matters for a member's 150,000 pods: orjson cannot
    # write a fault, and the wrapping leaves the document `MAX_DEPTH` of the levels that it allows.
    wrapped = document
    for _ in range(_ORJSON_DEPTH - MAX_DEPTH):
        wrapped = [wrapped]
    try:
        return hash(orjson.dumps(wrapped, option=orjson.OPT_SORT_KEYS))
    except orjson.JSONEncodeError:
        raise InvalidInput(f"{describe(document)}: {_find_problem(document, '', 0)}") from None


def _find_problem(value: Any, path: str, depth: int) -> str | None:
    if depth > MAX_DEPTH:
        return f"{path[:60]}...: {TOO_DEEP}"
    if isinstance(value, Fault):
        return f"{path[:300]}: {value.problem}"
    if isinstance(value, str) and not _is_text(value):
        return f"{path[:300]}: this is not valid Unicode"
    if isinstance(value, dict):
        for key, child in value.items():
            field = f"{path}.{key}" if path else key
            if found := _find_problem(key, field, depth) or _find_problem(child, field, depth + 1):
                return found
    elif isinstance(value, list):
        for index, child in enumerate(value):
            if found := _find_problem(child, f"{path}[{index}]", depth + 1):
                return found
    return None


def _is_text(value: str) -> bool:
    return value.isascii() or not any("\ud800" <= c <= "\udfff" for c in value)
