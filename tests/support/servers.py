"""Finding, starting and waiting for real servers on loopback."""

import os
import shutil
import socket
import time

from tests.support.cases import ROOT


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
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(check, timeout=60, interval=0.05):
    """Call `check` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(interval)
    return value
