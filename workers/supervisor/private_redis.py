"""The Redis that `moorage up` runs when none is named: on a Unix socket, closed to other users."""

import fcntl
import os
import shutil
import stat
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moorage.api.errors import InvalidInput, Unavailable
from moorage.workers.supervisor.children import Role

# The shortest limit among Unix systems, that of macOS.
_MAX_SOCKET_BYTES = 103


def find_program(name: str) -> str | None:
    """Beside the `moorage` command, where `make` links Redis, else on PATH."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def log_file(socket: Path) -> Path:
    return socket.parent / "redis" / "redis.log"


@contextmanager
def private_redis(socket: Path) -> Iterator[Role]:
    """Claim the socket's folder, and say how to run a Redis in it."""
    server = find_program("redis-server")
    if server is None:
        raise Unavailable(
            "redis-server is not installed. Install Redis 7 or later (sudo apt-get install "
            "redis-server, or brew install redis), or name a running one with MOORAGE_REDIS_URL."
        )
    if (length := len(os.fsencode(socket))) > _MAX_SOCKET_BYTES:
        raise InvalidInput(
            f"{socket} is {length} bytes long, and a socket's path may have {_MAX_SOCKET_BYTES}. "
            "Set MOORAGE_STATE_DIR to a shorter path."
        )
    log = log_file(socket)
    options = {
        "port": 0,
        "unixsocket": socket,
        "unixsocketperm": 600,
        "dir": log.parent,
        "logfile": log,
        "appendonly": "yes",
        "appendfsync": "always",
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    with _locked(log.parent):
        yield Role("redis", [server, *(str(w) for k, v in options.items() for w in (f"--{k}", v))])


@contextmanager
def _locked(data: Path) -> Iterator[None]:
    """Two servers on one append-only file would ruin it."""
    try:
        _make_private(data)
        lock = (data / "lock").open("w")
    except OSError as error:
        raise InvalidInput(
            f"cannot keep data in {data.parent}: {error.strerror}. Set MOORAGE_STATE_DIR."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(
                f"`moorage up` is already running in {data.parent}. Add to it with "
                "`moorage worker`, or set MOORAGE_STATE_DIR to start another."
            ) from None
        yield


def _make_private(data: Path) -> None:
    state = data.parent
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = state.stat()
    # Whoever can write there can put a socket of their own in the place of ours.
    if found.st_uid != os.geteuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise InvalidInput(
            f"other users can write to {state}. Close it with `chmod 700`, or set "
            "MOORAGE_STATE_DIR to a folder of your own."
        )
    data.mkdir(mode=0o700, exist_ok=True)
