"""What the JSON and YAML parsers yield."""

from typing import Any, NamedTuple


class Part(NamedTuple):
    """A document, or one of its `items`.

    Items come one by one, ahead of their document, whose `items` is then empty. A member's list
    can run to gigabytes, and this way only one of its pods is in memory at a time.
    """

    line: int
    value: Any
    list_so_far: dict[str, Any] | None = None
    """For an item, the fields of its list that came before `items`."""
