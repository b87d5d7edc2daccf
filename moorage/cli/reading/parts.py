"""What the JSON and YAML parsers yield."""

from typing import Any, NamedTuple

from moorage.api.base import describe
from moorage.cli.reading.limits import error_at


class Part(NamedTuple):
    """A document, or one of its `items`.

    Items come one by one, ahead of their document, whose `items` is then empty. A member's list
    can run to gigabytes, and this way only one of its pods is in memory at a time.
    """

    line: int
    value: Any
    list_so_far: dict[str, Any] | None = None
    """For an item, the fields of its list that came before `items`."""


class Repeat(NamedTuple):
    """A key that a mapping has twice. It does no harm if the values are the same."""

    line: int
    key: str
    first: Any
    second: Any


def checked(part: Part, repeats: list[Repeat]) -> Part:
    """Call it once the part is whole, so that an error can name the object."""
    for line, key, first, second in repeats:
        if first != second:
            problem = f"{key[:300]}: this key appears twice, with different values"
            raise error_at(line, f"{describe(part.value)}: {problem}")
    repeats.clear()
    return part
