"""Running every role on one machine, and starting again any that ends."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from moorage.api.errors import InvalidInput, Unavailable
from moorage.config.settings import Settings
from moorage.store.checks import check_redis
from moorage.store.connection import NewerFormat, Store, full_disk
from moorage.store.workers import live_workers
from moorage.workers.supervisor import children
from moorage.workers.supervisor.children import Role
from moorage.workers.supervisor.private_redis import log_file, private_redis

log = logging.getLogger(__name__)

_BAD_INPUT = 2
_TICK_SECONDS = 0.05
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 10
_SETTLED_SECONDS = 30


class Stopped(Exception):
    """The supervisor was told to stop."""


def moorage_role(name: str, arguments: Sequence[str], settings: Settings) -> Role:
    """A `moorage` command on the same Redis. The monitor's port stays with the supervisor."""
    env = {
        "MOORAGE_REDIS_URL": settings.redis_url.get_secret_value() if settings.redis_url else "",
        "MOORAGE_STATE_DIR": str(settings.private_socket.parent),
        "MOORAGE_MONITOR_PORT": "",
    }
    # -P keeps the current folder, where anything may lie, off the import path.
    return Role(name, [sys.executable, "-P", "-m", "moorage", *arguments], env)


class _Child:
    def __init__(self, role: Role, diagnose: Callable[[], str]) -> None:
        self.role, self._diagnose = role, diagnose
        self._is_first_run = True
        self._pause = _FIRST_PAUSE_SECONDS
        self._start()

    def _start(self) -> None:
        self.process = children.start(self.role)
        self._started = time.monotonic()
        self.restart_at: float | None = None

    def tend(self) -> None:
        if self.restart_at is None and self.process.poll() is not None:
            self._note_end()
        elif self.restart_at is not None and time.monotonic() >= self.restart_at:
            self._is_first_run = False
            self._start()

    def _note_end(self) -> None:
        children.kill(self.process)
        self.restart_at = time.monotonic() + self._pause
        name, status = self.role.name, self.process.returncode
        if status == _BAD_INPUT and self._is_first_run:
            raise InvalidInput(f"{name} cannot start, for the reason above")
        said = f"{name} ended with status {status}. {self._diagnose()}".strip().removesuffix(".")
        log.warning("%s", said, extra={"action": "restart"})
        settled = time.monotonic() - self._started > _SETTLED_SECONDS
        longer = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        self._pause = _FIRST_PAUSE_SECONDS if settled else longer


class Supervisor:
    """Roles are tended while the caller is in `wait_for`, which raises `Stopped` on `stop`."""

    def __init__(self, store: Store, stop: threading.Event) -> None:
        self.store = store
        self._stop = stop
        self._groups: list[list[_Child]] = []

    def start(self, roles: Sequence[Role]) -> None:
        """Roles that start together stop together, and before those that started earlier."""
        self._groups.append([])
        self._groups[-1].extend(_Child(role, self._diagnose) for role in roles)

    def wait_for(self, done: Callable[[], object]) -> None:
        while not done():
            if self._stop.wait(_TICK_SECONDS):
                raise Stopped
            for group in self._groups:
                for child in group:
                    child.tend()

    def _diagnose(self) -> str:
        return "" if self.store.settings.redis_url else full_disk(self.store.settings)

    def has_workers(self) -> bool:
        """Whether each of its own workers is taking events."""
        try:
            listed = {name.partition("@")[0] for name in live_workers(self.store)}
        except Unavailable:
            return False
        own = (c for group in self._groups for c in group if c.role.name.startswith("worker"))
        return all(f"worker-{child.process.pid}" in listed for child in own)

    def wait_for_start(self, started: Callable[[], bool], failure: str) -> None:
        """As `wait_for`, but a role that ends first is an error rather than a thing to retry."""

        def check() -> bool:
            if any(child.restart_at for group in self._groups for child in group):
                raise Unavailable(self._diagnose() or failure)
            return started()

        self.wait_for(check)

    def close(self) -> None:
        for group in reversed(self._groups):
            children.stop([child.process for child in group if child.restart_at is None])


@contextmanager
def supervising(settings: Settings, stop: threading.Event) -> Iterator[Supervisor]:
    """A supervisor whose Redis answers: a private one, unless the settings name another."""
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(settings)))
        socket = settings.private_socket
        redis = None if settings.redis_url else stack.enter_context(private_redis(socket))
        supervisor = stack.enter_context(closing(Supervisor(store, stop)))
        if redis:
            supervisor.start([redis])
            failure = f"redis-server did not start: see {log_file(socket)}"
            supervisor.wait_for_start(lambda: _answers(store), failure)
        check_redis(store)
        yield supervisor


def _answers(store: Store) -> bool:
    try:
        check_redis(store)
    except NewerFormat:
        raise
    except Unavailable:
        return False
    return True
