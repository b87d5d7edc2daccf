"""Every role on a secured Redis, and no secret in sight."""

import subprocess
import tempfile
from functools import partialmethod
from urllib.parse import quote

import pytest
import redis

from moorage import Client
from moorage.api.errors import Unavailable
from moorage.store.workers import live_workers
from tests.faults.sentinel import Sentinel
from tests.faults.traffic import persistently
from tests.support import karmada as objects
from tests.support.fleets import add_member
from tests.support.karmada import Karmada
from tests.support.live import grant_watcher, start_watcher, stored, watcher_kubeconfig
from tests.support.manifests import binding
from tests.support.operating import descendants, fetch
from tests.support.redis_server import documented_acl
from tests.support.servers import eventually, free_port, program
from tests.support.stack import MOORAGE

SECRET = "hunter2"
PASSWORD = f"{SECRET}@/:;#%"
QUOTED = quote(PASSWORD, safe="")


@pytest.fixture(scope="module")
def plane():
    """One API server, as both the Karmada control plane and its member."""
    with Karmada() as plane:
        grant_watcher(plane)
        plane.add_node("n0")
        plane.add(objects.cluster("a"))
        yield plane


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key"
    request += " -out cert -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split()], cwd=folder, check=True)
    return folder / "cert", folder / "key"


def tls_options(port, cert, key):
    """The server wants a certificate from its clients too."""
    files = ("--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
    return "--tls-port", str(port), *files


def tls_query(cert, key):
    return f"ssl_ca_certs={cert}&ssl_certfile={cert}&ssl_keyfile={key}"


def assert_every_role_works(stack, plane, name):
    port = free_port()
    start_watcher(stack, a=watcher_kubeconfig(plane))
    plane.start_bridge(stack)
    stack.start_workers(concurrency=1)
    stack.spawn(*MOORAGE, "flower", "--port", str(port))
    eventually(lambda: "node/n0" in stored(stack, "a").facts)
    plane.add(objects.binding(name))
    plane.settled(name)
    assert stack.decide(binding("direct", cpu="1m"))[0].binding.targets == {"a": 1}
    stack.client.wait(stack.client.delete("shop/direct"), 90)
    assert stack.spawn(*MOORAGE, "status").wait(90) == 0, stack.logs()

    worker = f"/worker/{quote(next(iter(live_workers(stack.store))))}"
    eventually(lambda: b"Broker options" in getattr(fetch(port, worker), "data", b""))
    pages = [fetch(port, page).data.decode() for page in ("/", worker, "/tasks", "/broker")]
    commands = [[p.args, descendants(p.pid)] for p in stack.processes]
    assert SECRET not in f"{pages} {commands} {stack.logs()}"
    assert "Traceback" not in stack.logs()


def test_over_tls_as_a_user_with_the_documented_acl(
    plane, certificate, own_redis, stack_on, closing
):
    port = free_port()
    server = own_redis("--requirepass", "admin", *tls_options(port, *certificate))
    admin = closing(server.client(password="admin"))
    admin.execute_command(*documented_acl("moorage", PASSWORD))
    url = f"rediss://moorage:{QUOTED}@127.0.0.1:{port}/0?{tls_query(*certificate)}"
    assert_every_role_works(stack_on(url, prefix="moorage"), plane, "tls")
    # Flower names its library to Redis, and `status` asks how it syncs. Both can do without.
    assert {entry["object"] for entry in admin.acl_log()} <= {"client|setinfo", "config|get"}


def test_through_a_sentinel_with_passwords(plane, stack_on, closing, tmp_path):
    sentinel = closing(Sentinel(tmp_path, password=SECRET))
    assert_every_role_works(stack_on(sentinel.url), plane, "sentinel")


def test_on_a_unix_socket_with_a_password(plane, own_redis, stack_on, closing):
    socket = f"{closing(tempfile.TemporaryDirectory())}/redis.sock"
    own_redis("--requirepass", PASSWORD, "--unixsocket", socket)
    assert_every_role_works(stack_on(f"unix://:{QUOTED}@{socket}?db=3"), plane, "socket")


def test_a_server_that_is_not_trusted_is_refused(certificate, own_redis):
    port = free_port()
    own_redis(*tls_options(port, *certificate), "--tls-auth-clients", "no")
    with (
        Client(f"rediss://127.0.0.1:{port}") as client,
        pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        client.publish(binding())


def test_tls_tickets_that_arrive_early_are_no_stale_reply(certificate, own_redis, monkeypatch):
    """The check of a new connection is made to wait for them, as a busy machine does by chance."""
    patient = partialmethod(redis.SSLConnection.can_read, timeout=0.5)
    monkeypatch.setattr(redis.SSLConnection, "can_read", patient)
    port = free_port()
    own_redis(*tls_options(port, *certificate))
    with Client(f"rediss://127.0.0.1:{port}?{tls_query(*certificate)}") as client:
        assert client.publish(binding()).key == "shop/web"


def test_a_wrong_password_is_reported_and_not_repeated(own_redis, stack_on):
    server = own_redis("--requirepass", "another")
    stack = stack_on(server.url.replace("//", f"//:{QUOTED}@"), log_level="debug")
    stack.spawn(*MOORAGE, "worker", "--concurrency", "1")
    with pytest.raises(Unavailable, match="invalid username-password") as refusal:
        stack.client.publish(binding())
    eventually(lambda: "invalid username-password" in stack.logs())
    assert stack.spawn(*MOORAGE, "status").wait(90) == 3
    assert SECRET not in f"{refusal.getrepr(style='native')} {stack.logs()}"


def test_through_sentinels_over_tls_of_which_one_is_down(
    certificate, own_redis, stack_on, closing, tmp_path
):
    master, port = free_port(), free_port()
    own_redis(*tls_options(master, *certificate))
    config = tmp_path / "sentinel.conf"
    config.write_text(f"bind 127.0.0.1\nport 0\nsentinel monitor main 127.0.0.1 {master} 1\n")
    options = "--sentinel", "--tls-replication", "yes", *tls_options(port, *certificate)
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{port}"
    stack = stack_on(f"sentinels://{hosts}/0?master=main&{tls_query(*certificate)}")
    stack.spawn(program("redis-server"), config, *options)
    persistently(lambda: add_member(stack))
    stack.start_workers(concurrency=1)
    assert stack.decide(binding())[0].binding.targets == {"a": 1}
