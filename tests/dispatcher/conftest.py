import pytest

from tests.conftest import stack_on_shared
from tests.support.hub import Clusters
from tests.support.stack import MOORAGE


@pytest.fixture(scope="module")
def _world(redis_server, tmp_path_factory):
    with (
        Clusters(east=1, west=3) as clusters,
        stack_on_shared(redis_server, tmp_path_factory.mktemp("stack")) as stack,
    ):
        stack.start_workers(concurrency=1)
        clusters.watch(stack)
        clusters.stack = stack
        clusters.command = ("dispatch", *clusters.flags())
        clusters.dispatcher = stack.spawn(*MOORAGE, *clusters.command)
        yield clusters


@pytest.fixture
def world(_world):
    """East has one node of 8 GPUs, and west three, of which two share a rack."""
    yield _world
    _world.clear()
