"""A binding's last decisions that changed something, as lines of JSON."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from moorage.place.decision import Cause

MOST_ENTRIES = 20
_MOST_CHARACTERS = 8192
"""Every record is kept in memory, so a binding on very many clusters keeps fewer entries."""


class Change(NamedTuple):
    time: float
    reason: str
    targets: Mapping[str, int]
    why: str
    cause: str = Cause.DUE


def changes_in(history: str) -> list[Change]:
    return [Change(*orjson.loads(line)) for line in history.split("\n") if line]


def extended(history: str, change: Change) -> str:
    """The history with this decision, unless that leaves the outcome and targets as they were."""
    lines = history.split("\n") if history else []
    if lines and orjson.loads(lines[-1])[1:3] == [change.reason, change.targets]:
        return history
    lines = [*lines[1 - MOST_ENTRIES :], orjson.dumps((round(change.time), *change[1:])).decode()]
    while len(lines) > 2 and sum(map(len, lines)) > _MOST_CHARACTERS:
        del lines[0]
    return "\n".join(lines)
