"""Karmada's policies that are stored with the fleet, because they bear on many bindings."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from moorage.api.base import Json
from moorage.api.errors import InvalidInput
from moorage.api.events import FLEET_KINDS, FleetObject
from moorage.kube.watching import Event, Signal

log = logging.getLogger(__name__)


class Name(NamedTuple):
    kind: str
    namespace: str
    name: str


class Policies:
    def __init__(self, kinds: Iterable[str]) -> None:
        self.objects: dict[Name, FleetObject | None] = {}
        """`None` for one that has never been readable. What Redis has of it stays."""
        self.lists: dict[str, Signal | None] = dict.fromkeys(kinds)
        """`SYNCED` for a kind that is listed, `LOST` for one that the bridge goes without."""
        self._unseen: set[Name] = set()

    def take(self, kind: str, event: Event) -> set[Name]:
        """Returns what has changed. A kind that can no longer be read stays as it was."""
        if event.signal is Signal.LOST:
            self.lists[kind] = event.signal
            self._unseen |= {name for name in self.objects if name.kind == kind}
        elif event.signal is Signal.SYNCED:
            self.lists[kind] = event.signal
            gone = {name for name in self._unseen if name.kind == kind}
            self._unseen -= gone
            self.objects = {name: obj for name, obj in self.objects.items() if name not in gone}
            return gone
        if event.signal not in (Signal.CHANGED, Signal.DELETED):
            return set()
        metadata = event.object["metadata"]
        name = Name(kind, metadata.get("namespace", ""), metadata["name"])
        self._unseen.discard(name)
        if event.signal is Signal.DELETED:
            self.objects.pop(name, None)
            return {name}
        old = self.objects.get(name)
        self.objects[name] = _read(event.object) or old
        return {name} if self.objects[name] != old else set()


def _read(obj: Json) -> FleetObject | None:
    """A quota with a bad annotation still limits its namespace."""
    for reading in (obj, obj | {"metadata": obj["metadata"] | {"annotations": {}}}):
        try:
            return FLEET_KINDS[obj["kind"]].parse(reading)
        except InvalidInput as error:
            if reading is obj:
                log.warning("cannot read %s", error, extra={"action": "unreadable"})
    return None
