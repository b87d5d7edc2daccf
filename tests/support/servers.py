"""Finding, starting and waiting for real servers on loopback."""

import contextlib
import os
import shutil
import socket
import time

from tests.support.cases import ROOT

_PORTS = iter(range(20_000, 32_000))


def program(name):
    """The path of a server program. A missing one fails the test: it is never a skip.

    `TEST_SERVERS` names a folder to look in first, for other versions.
    """
    folders = [os.environ.get("TEST_SERVERS"), str(ROOT / ".servers" / "bin"), os.environ["PATH"]]
    search = os.pathsep.join(filter(None, folders))
    path = shutil.which(name, path=search)
    assert path, f"{name} is not installed: `make test` installs it"
    return path


def free_port():
    """A port that stays this process's, even while its server is down.

    It lies below those that the kernel hands out, and a socket named for it keeps other runs off.
    """
    for port in _PORTS:
        with (
            contextlib.suppress(OSError),
            socket.socket() as probe,
            socket.socket(socket.AF_UNIX) as claim,
        ):
            claim.bind(f"\0moorage-tests-{port}")
            probe.bind(("127.0.0.1", port))
            claim.detach()
            return port
    raise AssertionError("no port is free")


def eventually(check, timeout=60, interval=0.05):
    """Call `check` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(interval)
    return value
