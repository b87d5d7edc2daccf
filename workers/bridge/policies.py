"""Karmada's policies that are stored with the fleet, because they bear on many bindings."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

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
        self.objects: dict[Name, FleetObject] = {}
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
        old = self.objects.get(name)
        if event.signal is Signal.DELETED:
            self.objects.pop(name, None)
            return {name}
        try:
            self.objects[name] = FLEET_KINDS[kind].parse(event.object)
        except InvalidInput as error:
            log.warning("cannot read %s; going on as before", error, extra={"action": "unreadable"})
        return {name} if self.objects.get(name) != old else set()
