import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.support.redis_server import RedisServer
from tests.support.stack import Stack


@pytest.fixture
def closing():
    """Enters what it is given, and leaves it when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def own_redis(closing, tmp_path):
    """Makes a Redis with the given options, which the test may kill."""
    return lambda *options: closing(RedisServer(Path(tempfile.mkdtemp(dir=tmp_path)), *options))


@pytest.fixture
def stack_on(closing, tmp_path):
    """Makes an installation on the given URL, with no worker yet."""

    def make(url, **settings):
        return closing(Stack(url, Path(tempfile.mkdtemp(dir=tmp_path)), **settings))

    return make
