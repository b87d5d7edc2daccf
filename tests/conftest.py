import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.support.redis_server import RedisServer
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def _shared_stack(redis_server, tmp_path_factory):
    with Stack(redis_server.url, tmp_path_factory.mktemp("stack")) as stack:
        stack.start_workers()
        yield stack


@pytest.fixture
def stack(_shared_stack):
    """An empty installation with default settings and one running worker of two processes."""
    _shared_stack.reset()
    return _shared_stack


@pytest.fixture
def new_stack(redis_server, tmp_path):
    """Makes an installation with the given settings and no worker yet."""
    with contextlib.ExitStack() as stacks:

        def make(**settings):
            folder = tempfile.mkdtemp(dir=tmp_path)
            return stacks.enter_context(Stack(redis_server.url, Path(folder), **settings))

        yield make
