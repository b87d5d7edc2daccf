"""Room that is promised to a binding in one member, and that its pods have not taken yet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from moorage.api.quantity import Amounts
from moorage.estimate.facts import exceeds, requested
from moorage.estimate.member.summary import SUMMARY


class Part(NamedTuple):
    """The held pods of one shape."""

    shape: str
    """The shape's key."""
    size: Amounts
    """What one pod takes from a node, its pod slot included."""
    target: int
    """How many pods the owner has in the member once these have arrived."""
    spots: dict[str, int]
    """Pods by the account of their node, or of the summary."""
    uncharged: int
    """How many of them do not exist yet, and so are held on quotas too."""

    @property
    def pods(self) -> int:
        return sum(self.spots.values())

    def debits(self) -> dict[str, Amounts]:
        size = requested(self.size) if SUMMARY in self.spots else self.size
        return {
            account: {resource: value * pods for resource, value in size.items()}
            for account, pods in self.spots.items()
        }


@dataclass(slots=True)
class Hold:
    """Holds are shared between a member and its waves: never change one."""

    owner: str
    debits: Mapping[str, Amounts]
    """What it takes from each account."""
    parts: list[Part]
    marks: tuple[str, ...] = ()
    """What its pods are to their peers."""
    watches: tuple[str, ...] = ()
    """The marks that its pods' rules care about."""
    replacing: bool = False
    """Its pods replace the owner's pods of other sizes, so it debits only the difference."""
    stranded: tuple[str, ...] = ()
    """Accounts of nodes where its pods may no longer go, though they fit nowhere else yet."""

    @property
    def pods(self) -> int:
        return sum(part.pods for part in self.parts)

    def to_json(self) -> bytes:
        data: dict[str, object] = {
            "owner": self.owner,
            "debits": self.debits,
            "parts": [tuple(part) for part in self.parts],
        }
        for name in ("marks", "watches", "replacing", "stranded"):
            if value := getattr(self, name):
                data[name] = value
        return orjson.dumps(data)

    @staticmethod
    def from_json(raw: bytes | str) -> "Hold":
        data = orjson.loads(raw)
        return Hold(
            data["owner"],
            data["debits"],
            [Part(*part) for part in data["parts"]],
            tuple(data.get("marks", ())),
            tuple(data.get("watches", ())),
            data.get("replacing", False),
            tuple(data.get("stranded", ())),
        )


def frees_room(old: Hold | None, new: Hold | None) -> bool:
    """Whether some account has more left once the new hold has taken the old one's place."""
    kept = new.debits if new else {}
    return old is not None and any(exceeds(n, kept.get(a, {})) for a, n in old.debits.items())
