"""The facts as they stand, and which of them differ since they were last taken."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from moorage.estimate.facts import encode

_Item = TypeVar("_Item", bound=Hashable)


class Sheet:
    def __init__(self) -> None:
        self.facts: dict[str, bytes] = {}
        self._stale: dict[str, Callable[[str], object]] = {}
        self._taken: dict[str, bytes | None] = {}

    def write(self, key: str, value: object) -> None:
        """`None` removes the fact, and bytes are taken to be encoded."""
        self._taken.setdefault(key, self.facts.pop(key, None))
        if value is not None:
            self.facts[key] = value if isinstance(value, bytes) else encode(value)

    def write_later(self, key: str, render: Callable[[str], object]) -> None:
        """For a fact that many objects bear on."""
        self._stale[key] = render

    def render(self) -> None:
        for key, render in self._stale.items():
            self.write(key, render(key))
        self._stale = {}

    def changes(self) -> dict[str, bytes | None]:
        taken, self._taken = self._taken, {}
        return {key: new for key, old in taken.items() if (new := self.facts.get(key)) != old}


def count_in(counts: dict[str, dict[_Item, int]], name: str, item: _Item, change: int) -> None:
    """Keeps nothing that comes to zero."""
    items = counts.setdefault(name, {})
    items[item] = items.get(item, 0) + change
    if not items[item]:
        del items[item]
        if not items:
            del counts[name]
