import pytest

from tests.support.karmada import Karmada
from tests.support.servers import eventually
from tests.support.stack import Stack, kill
from tests.support.webhook import Webhook


@pytest.fixture(scope="package")
def _karmada():
    with Karmada() as plane, Webhook(plane) as webhook:
        yield plane, webhook


@pytest.fixture(scope="package")
def _installation(redis_server, tmp_path_factory):
    # Its workers know neither of the names that the bridges go by.
    folder = tmp_path_factory.mktemp("bridged")
    with Stack(redis_server.url, folder, scheduler_names="nobody") as stack:
        stack.start_workers(concurrency=1)
        yield stack


@pytest.fixture
def karmada(_karmada):
    """An API server with no clusters and no bindings."""
    plane, _ = _karmada
    yield plane
    plane.clear()


@pytest.fixture
def webhook(_karmada):
    _, webhook = _karmada
    webhook.requests.clear()
    yield webhook
    webhook.judge = lambda request: None


@pytest.fixture
def stack(_installation, karmada):
    """An empty installation with a worker. The bridges that a test starts end with it."""
    _installation.reset()
    before = len(_installation.processes)
    yield _installation
    for process in _installation.processes[before:]:
        kill(process)
    assert "Traceback" not in _installation.logs()


@pytest.fixture(scope="module")
def _bridge(_karmada, _installation):
    _installation.reset()
    process = _karmada[0].start_bridge(_installation)
    yield process
    kill(process)


@pytest.fixture
def bridged(_bridge, _installation, karmada):
    """An installation whose bridge runs for a whole module, which must not use `stack`."""
    yield _installation
    karmada.clear()
    eventually(lambda: not _installation.keys() & {"states", "clusters"})
    assert "Traceback" not in _installation.logs()
