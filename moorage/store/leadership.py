"""Of several workers, or of watchers or bridges on one source, one leads and the rest stand by."""

import math
import secrets

from moorage.store.connection import Store

LEAD_SECONDS = 6


class Leadership:
    """Writes that carry `fence` are refused by Redis once another process leads."""

    def __init__(self, store: Store, role: str, seconds: float = LEAD_SECONDS) -> None:
        self._store, self._ms = store, math.ceil(seconds * 1000)
        self.fence = {"role": role, "token": secrets.token_hex(16)}

    def acquire(self) -> bool:
        """Take or renew the lead. Returns whether this process has it."""
        return bool(self._store.run("lead", ms=self._ms, **self.fence))

    def renew(self) -> None:
        """Raises `Fenced` if the lead has lapsed since it was taken, as in an emptied Redis."""
        self._store.run("lead", ms=self._ms, fence=self.fence, **self.fence)

    def release(self) -> None:
        self._store.run("lead", ms=0, **self.fence)
