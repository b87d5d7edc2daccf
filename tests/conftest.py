import contextlib
import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest

from tests.support.redis_server import RedisServer, documented_acl
from tests.support.stack import Stack


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # An API server then starts in two thirds of the time, and the tests start dozens.
    os.environ.setdefault("GOGC", "400")
    gc.set_threshold(20_000)  # As in a role.


def pytest_collection_modifyitems(items):
    """Files that wait long for servers go first, so that quick ones fill the gaps at the end."""
    slow = {"faults", "dispatcher", "live", "operating", "bridge", "differential"}
    items.sort(key=lambda item: item.path.parent.name not in slow)


def stack_on_shared(server, folder, **settings):
    """Every process that it starts runs under the manual's ACL rule."""
    stack = Stack(server.url, folder, **settings)
    prefix = stack.settings.prefix
    stack.store.redis.execute_command(*documented_acl(prefix, "pw"))
    stack.env["MOORAGE_REDIS_URL"] = server.url.replace("//", f"//{prefix}:pw@")
    return stack


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def _shared_stack(redis_server, tmp_path_factory):
    with stack_on_shared(redis_server, tmp_path_factory.mktemp("stack")) as stack:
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
            return stacks.enter_context(stack_on_shared(redis_server, Path(folder), **settings))

        yield make
