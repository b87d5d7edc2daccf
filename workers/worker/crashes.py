"""Finding the binding or the event that ends the scheduler, so that it ends no more of them.

A scheduler that follows one that died notes in Redis what it is about to look at. The next one
then knows what to blame.
"""

import logging
import time
from collections.abc import Container

from moorage.store.connection import Store
from moorage.store.cycle.write import Writer

log = logging.getLogger(__name__)

# One death may be bad luck.
_DEATHS_TO_BLAME = 2
# Noting is slow, and under steady traffic it might never catch up. What it has not met by then
# ends it again, and the next scheduler goes on from what this one stored.
_WARY_SECONDS = 5


class Crashes:
    def __init__(self, store: Store, writer: Writer) -> None:
        self._store, self._writer = store, writer
        with store.reaching():
            was_leading, last = store.redis.hmget(store.key("state"), "leading", "looking_at")
            stored = store.redis.hgetall(store.key("crashes"))
        self.follows_a_death = bool(was_leading)
        self._deaths = {subject.decode(): int(count) for subject, count in stored.items()}
        if subject := (last or b"").decode():
            self._deaths[subject] = self._deaths.get(subject, 0) + 1
            writer.set_fields("crashes", {subject: self._deaths[subject]})
            extra = {"action": "crash", "binding": subject}
            log.warning("The last scheduler ended while it looked at this", extra=extra)
        writer.set_fields("state", {"leading": 1, "looking_at": None})
        self._blamed = {each for each, count in self._deaths.items() if count >= _DEATHS_TO_BLAME}
        self.is_wary = self.follows_a_death
        """Each look then waits for Redis to sync, so the scheduler should do little between writes.

        Otherwise it could be ended again and again before it had stored anything.
        """
        self._first_cycle: float | None = None
        self._noted = ""

    def begin_cycle(self) -> None:
        """Only here does wariness time out, so that each scheduler stores at least one cycle."""
        self._first_cycle = self._first_cycle or time.monotonic()
        self.is_wary &= time.monotonic() < self._first_cycle + _WARY_SECONDS

    def is_blamed(self, subject: str) -> bool:
        """`subject` is a binding's key or an event's ID. One that is blamed is not looked at."""
        return subject in self._blamed

    def look_at(self, subject: str) -> None:
        """Call it first, and with "" once the scheduler turns to something else."""
        if subject not in self._deaths and not self.is_wary:
            subject = ""
        if subject != self._noted:
            with self._store.reaching():
                self._store.redis.hset(self._store.key("state"), "looking_at", subject)
            self._noted = subject

    def pardon(self, subject: str) -> None:
        """It has failed for its crashes, and its next retry is looked at again."""
        self._blamed.discard(subject)

    def forget(self, subject: str) -> None:
        """It has done no harm, or is gone."""
        if self._deaths.pop(subject, None):
            self._blamed.discard(subject)
            self._writer.add("HDEL", "crashes", subject)

    def has_caught_up(self, bindings: Container[str]) -> None:
        """Whatever ended the last scheduler has been looked at again, or is gone."""
        self.is_wary = False
        for subject in [each for each in self._deaths if each not in bindings]:
            self.forget(subject)

    def sign_off(self) -> None:
        self._writer.set_fields("state", {"leading": None})
