"""Putting a pause and cordons back after Redis has been emptied."""

import logging

from moorage.store.connection import Store

log = logging.getLogger(__name__)


class Switches:
    """What one worker remembers of them. Bindings come back from their producers, and these not."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._installation = ""
        self._remembered: dict[str, object] = {}

    def keep(self) -> None:
        """Call it before any decision, and whenever they may have changed."""
        found, paused, cordons, is_restored = self._store.run(
            "operating/switches", installation=self._installation, **self._remembered
        )
        if is_restored:
            message = "Redis has been emptied. Its pause and cordons are put back, and no more."
            log.error(message, extra={"action": "emptied"})
        self._installation = found.decode()
        self._remembered = {"paused": paused.decode(), "cordons": list(map(bytes.decode, cordons))}
