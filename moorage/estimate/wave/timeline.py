"""A member's room as it grows, while the jobs that have time limits end."""

from bisect import bisect_right, insort
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from moorage.api.quantity import Amounts
from moorage.estimate.facts import Debits, merge
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.counting import RoomCounter
from moorage.estimate.room.debits import own_use


class Release(NamedTuple):
    """What comes free at one time."""

    at: float
    cells: list[int]
    """Places in the room's flattened `free`, each with its one of `amounts`."""
    amounts: list[int]
    elsewhere: Debits
    groups: Sequence[str]

    @staticmethod
    def of(
        room: FreeRoom, at: float, debits: Mapping[str, Amounts], groups: Sequence[str] = ()
    ) -> "Release":
        release, nodes = Release(at, [], [], {}, groups), room.nodes
        for account, amounts in debits.items():
            if (column := nodes.columns.get(account)) is None:
                release.elsewhere[account] = amounts
                continue
            for resource in amounts.keys() & nodes.rows.keys():
                release.cells.append(nodes.rows[resource] * len(nodes) + column)
                release.amounts.append(amounts[resource])
        return release

    @staticmethod
    def of_job(room: FreeRoom, at: float, binding: str, owner: str) -> "Release":
        """Its running pods and its hold."""
        groups, freed = own_use(room.facts, owner) if owner in room.facts.owners() else ([], {})
        if hold := room.hold(binding):
            merge(freed, hold.debits)
        return Release.of(room, at, freed, groups)


class Timeline:
    """What a waiting binding will take counts from now, so that room only ever grows."""

    def __init__(self, counter: RoomCounter, room: FreeRoom, releases: Iterable[Release]) -> None:
        """It keeps the room, and changes it."""
        self._counter, self._room, self._releases = counter, room, list(releases)
        self.times = sorted({release.at for release in self._releases})
        self._counts: dict[tuple[int, Demand], int] = {}
        self._at, self._cells, self._amounts = _arrays(self._releases)
        self._rare = [each for each in self._releases if each.elsewhere or each.groups]

    def claim(self, debits: Mapping[str, Amounts], until: float | None) -> None:
        self._room.set_hold(f"/claim/{len(self._releases)}", Hold("", debits, []))
        self._releases.append(release := Release.of(self._room, until or np.inf, debits))
        self._counts = {}
        if until:
            insort(self.times, until)
            pairs = zip((self._at, self._cells, self._amounts), _arrays([release]), strict=True)
            self._at, self._cells, self._amounts = map(np.concatenate, pairs)
            self._rare += [release] * bool(release.elsewhere)

    def count(self, at: float, demand: Demand) -> int:
        if (key := (bisect_right(self.times, at), demand)) not in self._counts:
            self._counts[key] = self._counter.count(self.room(at), demand)
        return self._counts[key]

    def room(self, at: float) -> FreeRoom:
        room, past = self._room.fork(), self._at <= at
        room.free = np.ascontiguousarray(room.free)
        np.add.at(room.free.reshape(-1), self._cells[past], self._amounts[past])
        groups, credits = list[str](), Debits()
        for release in (each for each in self._rare if each.at <= at):
            groups += release.groups
            merge(credits, release.elsewhere)
        room.vacate(groups, credits)
        return room


def _arrays(releases: Sequence[Release]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        np.array([each.at for each in releases for _ in each.cells], float),
        np.array([cell for each in releases for cell in each.cells], np.int64),
        np.array([amount for each in releases for amount in each.amounts], np.int64),
    )
