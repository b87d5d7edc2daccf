"""Which pods run where. Most shapes never ask, so little is parsed until one does."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import orjson

from moorage.api.quantity import Amounts
from moorage.estimate.facts import REPELLING
from moorage.estimate.pods.traits import EVERY_POD, Traits

# Hashes of groups that have gone stay until they outnumber the rest.
_MOST_HASHES_A_GROUP = 50


@dataclass(frozen=True, slots=True)
class PodGroup:
    """What the pods of one group have in common."""

    traits: Traits
    size: Amounts
    owners: list[str]


class MarkIndex:
    """Who watches each mark."""

    def __init__(self) -> None:
        self._names: dict[str, set[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._names)

    def add(self, name: str, watches: Iterable[str]) -> None:
        for mark in watches:
            self._names.setdefault(mark, set()).add(name)

    def remove(self, name: str, watches: Iterable[str]) -> None:
        for mark in watches:
            self._names[mark].discard(name)
            if not self._names[mark]:
                del self._names[mark]

    def copy(self) -> "MarkIndex":
        other = MarkIndex()
        other._names = {mark: set(names) for mark, names in self._names.items()}
        return other

    def of(self, marks: Iterable[str]) -> set[str]:
        """Those who may care about a pod with these marks."""
        return {name for mark in (*marks, EVERY_POD) for name in self._names.get(mark, ())}


class PodIndex:
    def __init__(self, loads: Mapping[str, bytes]) -> None:
        self.repelling = MarkIndex()
        self._loads = loads
        self._groups: dict[str, bytes] = {}
        self._spots: dict[str, dict[str, int]] | None = None
        self._found: dict[str, list[str]] = {}
        self._hashes: set[int] | None = None
        """Of at least the strings in the groups' facts: most searches end here with nothing."""

    def __contains__(self, group: str) -> bool:
        return group in self._groups

    def __getitem__(self, group: str) -> PodGroup:
        return _residents(self._groups[group])

    def set_group(self, group: str, fact: bytes | None) -> None:
        old = self._groups.pop(group, None)
        if fact is not None:
            self._groups[group] = fact
        self._found.clear()
        if self._hashes is not None and fact is not None:
            self._hashes.update(_string_hashes(fact))
            if len(self._hashes) > _MOST_HASHES_A_GROUP * len(self._groups):
                self._hashes = None
        if group.startswith(REPELLING):
            if old is not None:
                self.repelling.remove(group, orjson.loads(old).get("watches", ()))
            if fact is not None:
                self.repelling.add(group, orjson.loads(fact).get("watches", ()))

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

    def mentioning(self, words: Iterable[str]) -> Iterator[str]:
        """At least the groups that have one of these marks or owners, each once."""
        return iter(dict.fromkeys(group for word in words for group in self._search(word)))

    def _search(self, word: str) -> list[str]:
        if word not in self._found:
            needle = b"" if word == EVERY_POD else orjson.dumps(word)
            if self._hashes is None:
                self._hashes = {h for fact in self._groups.values() for h in _string_hashes(fact)}
            if needle and not self._hashes.issuperset(_string_hashes(needle)):
                return []
            if len(self._found) >= 1024:
                self._found.clear()
            self._found[word] = [group for group, fact in self._groups.items() if needle in fact]
        return self._found[word]


def _string_hashes(text: bytes) -> Iterator[int]:
    return map(hash, text.split(b'"')[1:-1])


@lru_cache(maxsize=16384)
def _residents(fact: bytes) -> PodGroup:
    data = orjson.loads(fact)
    return PodGroup(Traits.from_dict(data), data["size"], data["owners"])
