"""Which pods run where. Most shapes never ask, so little is parsed until one does."""

from collections.abc import Callable, Iterable, KeysView, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import orjson

from moorage.api.base import Json
from moorage.api.quantity import Amounts
from moorage.estimate.facts import REPELLING
from moorage.estimate.pods.traits import EVERY_POD, Traits

_Words = Callable[[Json], Iterable[str]]


@dataclass(frozen=True, slots=True)
class PodGroup:
    """What the pods of one group have in common."""

    traits: Traits
    size: Amounts
    owners: list[str]
    claimed: Amounts
    """The attach slots and devices that go when one of them goes."""


class MarkIndex:
    """The names that are filed under each mark."""

    def __init__(self) -> None:
        # Most marks have one name, and a set for each would triple a member's memory.
        self._names: dict[str, str | set[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._names)

    def marks(self) -> KeysView[str]:
        return self._names.keys()

    def add(self, name: str, marks: Iterable[str]) -> None:
        for mark in marks:
            names = self._names.setdefault(mark, name)
            if isinstance(names, set):
                names.add(name)
            elif names != name:
                self._names[mark] = {names, name}

    def remove(self, name: str, marks: Iterable[str]) -> None:
        for mark in marks:
            names = self._names.get(mark)
            if isinstance(names, set):
                names.discard(name)
            if names == name or names == set():
                del self._names[mark]

    def copy(self) -> "MarkIndex":
        other = MarkIndex()
        other._names = {m: set(n) if isinstance(n, set) else n for m, n in self._names.items()}
        return other

    def under(self, marks: Iterable[str]) -> set[str]:
        found: set[str] = set()
        for names in filter(None, map(self._names.get, marks)):
            found.update(names if isinstance(names, set) else (names,))
        return found

    def watching(self, marks: Iterable[str]) -> set[str]:
        """In an index of watches: those who may care about a pod with these marks."""
        return self.under((*marks, EVERY_POD))


class PodIndex:
    def __init__(self, loads: Mapping[str, bytes]) -> None:
        self.repelling = MarkIndex()
        self._loads = loads
        self._groups: dict[str, bytes] = {}
        self._spots: dict[str, dict[str, int]] | None = None
        self._indexes: dict[_Words, MarkIndex] = {}

    def __contains__(self, group: str) -> bool:
        return group in self._groups

    def __getitem__(self, group: str) -> PodGroup:
        return _group_of(self._groups[group])

    @property
    def marked(self) -> MarkIndex:
        return self._index(_marks)

    def bearing(self, marks: Sequence[str]) -> list[str]:
        """The groups that bear one of the marks."""
        return list(self._groups) if EVERY_POD in marks else sorted(self.marked.under(marks))

    def owned_by(self, owner: str) -> list[str]:
        return sorted(self._index(_owners).under([owner]))

    def terminating(self) -> list[str]:
        return sorted(self._index(_terminating).under([""]))

    def on(self, account: str) -> list[tuple[PodGroup, int]]:
        """A node's pods."""
        pods = orjson.loads(self._loads[account])["pods"] if account in self._loads else {}
        return [(self[group], count) for group, count in pods.items() if group in self]

    def set_group(self, group: str, fact: bytes | None) -> None:
        old = self._groups.pop(group, None)
        if fact is not None:
            self._groups[group] = fact
        watches = [(_watches, self.repelling)] if group.startswith(REPELLING) else []
        for words, index in (*self._indexes.items(), *watches):
            if old is not None:
                index.remove(group, words(orjson.loads(old)))
            if fact is not None:
                index.add(group, words(orjson.loads(fact)))

    def move(self, account: str, old: Mapping[str, int], new: Mapping[str, int]) -> None:
        """Note that a node's pods have changed."""
        if self._spots is None:
            return
        for group in old.keys() - new.keys():
            del self._spots[group][account]
            if not self._spots[group]:
                del self._spots[group]
        for group, pods in new.items():
            self._spots.setdefault(group, {})[account] = pods

    def spots(self, group: str) -> Mapping[str, int]:
        """The group's pods, by the account of their node."""
        if self._spots is None:
            self._spots = {}
            for account, load in self._loads.items():
                self.move(account, {}, orjson.loads(load)["pods"])
        return self._spots.get(group, {})

    def _index(self, words: _Words) -> MarkIndex:
        if words not in self._indexes:
            index = MarkIndex()
            for group, fact in self._groups.items():
                index.add(group, words(orjson.loads(fact)))
            self._indexes[words] = index
        return self._indexes[words]


def _marks(group: Json) -> Iterable[str]:
    return [*group.get("labels", ()), *(port for port, _ in group.get("ports", ()))]


def _watches(group: Json) -> Iterable[str]:
    return list(group.get("watches", ()))


def _terminating(group: Json) -> Iterable[str]:
    return [""] if group.get("terminating") else []


def _owners(group: Json) -> Iterable[str]:
    return list(group["owners"])


@lru_cache(maxsize=16384)
def _group_of(fact: bytes) -> PodGroup:
    data = orjson.loads(fact)
    return PodGroup(Traits.from_dict(data), data["size"], data["owners"], data.get("claimed", {}))
