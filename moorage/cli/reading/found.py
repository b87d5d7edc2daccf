"""An object as it was found in a file, and whether it may stand beside one of the same name."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from moorage.api.base import Json, describe
from moorage.api.errors import InvalidInput


class Sighting(NamedTuple):
    """What is remembered of an object, to compare it with a later one of its name."""

    file: str
    line: int
    fingerprint: int
    resource_version: object

    @property
    def where(self) -> str:
        return f"{self.file}: line {self.line}"


@dataclass(frozen=True, slots=True)
class Found:
    """One object, not yet validated."""

    document: Json
    sighting: Sighting
    change: str | None
    """The type of the watch event that carried it, if one did."""

    @property
    def where(self) -> str:
        return self.sighting.where

    @property
    def kind(self) -> str:
        return str(self.document["kind"])

    def is_a(self, kinds: Collection[str], *groups: str) -> bool:
        """The group counts too: Cluster API and CloudNativePG also have a kind `Cluster`."""
        version = self.document.get("apiVersion")
        if version and str(version).rpartition("/")[0] not in groups:
            return False
        if self.kind in kinds:
            return True
        # A misspelt kind would pass for an unrelated one, and be left out in silence.
        letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKC", self.kind))).lower()
        for kind in kinds:
            if letters == kind.lower():
                raise InvalidInput(f"{describe(self.document)}: kind: should be {kind}")
        return False

    def replaces(self, earlier: Sighting | None) -> bool:
        """False if it only repeats the earlier one. It may differ only as a watch's next state."""
        this = self.sighting
        if earlier is None or self.change is not None:
            return True
        if this.fingerprint == earlier.fingerprint:
            return False
        # `kubectl get -w` prints each state of an object bare.
        both = this.resource_version and earlier.resource_version
        if both and this.file == earlier.file and this.resource_version != earlier.resource_version:
            return True
        raise InvalidInput(
            f"{describe(self.document)}: also at {earlier.where}, with other content"
        )
