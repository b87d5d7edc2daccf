"""Standing by until a role may lead, and starting it afresh after any trouble."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from moorage.api.errors import MoorageError, Unavailable
from moorage.kube.connection import KubeError
from moorage.store.checks import check_redis, run_of
from moorage.store.connection import Fenced, Store
from moorage.store.leadership import LEAD_SECONDS, Leadership
from moorage.store.roles import STANDING_BY
from moorage.workers.leading.inbox import Inbox

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5


class StandAside(MoorageError):
    """Something else does the role's work, and nothing is wrong with this process."""


class Term:
    """One spell as the leader."""

    def __init__(self, leadership: Leadership, asked_at: float) -> None:
        self.leadership, self.inbox, self.renewed_at = leadership, Inbox(), asked_at

    def check(self) -> None:
        """A process that was frozen has not yet heard that another one leads."""
        if time.monotonic() > self.renewed_at + LEAD_SECONDS - 1:
            raise Fenced("its lead may have lapsed")


class Work(Protocol):
    def run(self) -> None:
        """It ends when the term's inbox is closed, or by raising."""

    def trouble(self) -> str:
        """Why it does not write, if it does not."""


class Election:
    def __init__(self, store: Store, role: str, stop: threading.Event) -> None:
        self._store, self._role, self._stop = store, role, stop
        self._state = ""
        self.work: Work | None = None
        self.hindrance = "starting"
        """Why it could not lead if its turn came."""

    def why_idle(self) -> str:
        if work := self.work:
            return work.trouble()
        return self._state.removeprefix("not writing: ") or "starting"

    def run(self, check: Callable[[], object], begin: Callable[[Term], Work]) -> None:
        """`check` raises while this process must not take the lead from another."""
        with suppress(Unavailable):
            for warning in check_redis(self._store):
                log.warning("%s", warning, extra={"action": "check"})
        while not self._stop.is_set():
            pause = _TICK_SECONDS
            try:
                check()
                self.hindrance = ""
                self._lead_if_free(begin)
            except Fenced:
                self._note("lost the lead, to another process or an emptied Redis", logging.WARNING)
            except MoorageError as error:
                self._note(f"not writing: {error}", logging.WARNING)
                self.hindrance = "" if isinstance(error, StandAside) else str(error)
                # Longer than a standby's pause, so that one gets its turn.
                pause = max(2 * pause, error.retry_after if isinstance(error, KubeError) else 0)
            except Exception:
                log.exception("starting over", extra={"action": "crash"})
                pause, self.hindrance = 5, "starting over after an error"
            self._stop.wait(min(pause, 60))

    def _lead_if_free(self, begin: Callable[[Term], Work]) -> None:
        term = Term(Leadership(self._store, self._role), time.monotonic())
        if not term.leadership.acquire():
            self._note(STANDING_BY)
            return
        self._note("leading")
        try:
            run = run_of(self._store)
            term.inbox.spawn(lambda: self._keep_lead(term, run))
            self.work = begin(term)
            self.work.run()
        finally:
            self.work = None
            term.inbox.closed.set()
            with suppress(Unavailable):
                term.leadership.release()

    def _keep_lead(self, term: Term, run: str) -> None:
        while not term.inbox.closed.wait(0.1):
            if self._stop.is_set():
                term.inbox.closed.set()
            elif (now := time.monotonic()) - term.renewed_at > _TICK_SECONDS:
                term.leadership.renew()
                term.renewed_at = now
                if run_of(self._store) != run:
                    raise Unavailable("Redis has restarted")

    def _note(self, state: str, level: int = logging.INFO) -> None:
        if state != self._state:
            self._state = state
            log.log(level, "%s", state, extra={"action": self._role.partition(":")[0]})
