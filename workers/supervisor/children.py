"""Child processes that never outlive the one that started them."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

_PR_SET_PDEATHSIG = 1
_STOP_SECONDS = 20
_LIBC = ctypes.CDLL(None)


@dataclass(frozen=True)
class Role:
    name: str
    command: Sequence[str]
    """Anyone on the machine can read it, so secrets go in `env`."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)


def start(role: Role) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches only the parent, which stops all in order."""
    return subprocess.Popen(
        role.command,
        env={**os.environ, **role.env},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        umask=0o077,
        preexec_fn=partial(_die_with, os.getpid()) if sys.platform == "linux" else None,
    )


def _die_with(parent: int) -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def stop(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    """Ask them to end, and kill what is left after a while."""
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        kill(process)


def kill(process: subprocess.Popen[bytes]) -> None:
    """End it together with its own children."""
    # macOS refuses to signal a group that has only zombies left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
