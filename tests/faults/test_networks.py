"""A Redis behind a moved address or a forgetful network, and beside another Celery app."""

import os
import signal
import time

import pytest
from kombu import Connection
from kombu.transport import redis as kombu_redis

from moorage.config import broker
from moorage.config.celery import celery_config
from moorage.workers.monitor import Monitor
from tests.faults.crew import family
from tests.support.fleets import add_member, reason
from tests.support.manifests import binding
from tests.support.operating import fetch
from tests.support.proxy import Proxy
from tests.support.servers import eventually, free_port


def through(proxy):
    return f"redis://127.0.0.1:{proxy.port}/0"


def test_work_goes_on_when_the_address_leads_to_a_new_primary(own_redis, stack_on, closing):
    old = own_redis("--repl-diskless-sync-delay", "0")
    new = own_redis("--replicaof", "127.0.0.1", str(old.port))
    proxy = closing(Proxy(old.port))
    stack = stack_on(through(proxy))
    stack.start_workers()
    add_member(stack)
    stack.decide(binding("before"))
    eventually(lambda: closing(new.client()).hexists(stack.store.key("states"), "shop/before"))

    closing(new.client()).replicaof("no", "one")
    proxy.target = new.port
    closing(old.client()).replicaof("127.0.0.1", new.port)

    assert reason(*stack.decide(binding("after"))) == "Success"


def test_idle_connections_that_the_network_forgot_are_not_tried(own_redis, stack_on, closing):
    proxy = closing(Proxy(own_redis().port))
    stack = stack_on(through(proxy), lease_seconds=45)
    stack.start_workers()
    add_member(stack)
    stack.decide(binding("before"))
    proxy.silence()
    proxy.resume()
    time.sleep(4)
    assert reason(*stack.decide(binding("after"))) == "Success"
    assert "action=fenced" not in stack.logs()


def test_a_dropped_connection_that_a_new_process_inherited_slows_nothing(
    own_redis, stack_on, closing
):
    proxy = closing(Proxy(own_redis().port))
    stack = stack_on(through(proxy))
    [worker] = stack.start_workers(concurrency=1)
    add_member(stack, cpu="100")
    stack.decide(binding("before"))
    before = _, first, _ = family(worker)
    os.kill(first, signal.SIGKILL)
    eventually(lambda: set(family(worker)) - set(before))
    proxy.silence()
    proxy.resume()
    eventually(lambda: stack.logs().count("dropping stale connection") == 2)

    # These are 120 tasks in turn, and a wait on a dead socket costs each a second or more.
    deadline = time.monotonic() + 45
    for number in range(40):
        stack.decide(binding(f"after-{number}"))
        assert time.monotonic() < deadline, f"only {number} were decided"


def test_the_broker_waits_for_no_ping_on_a_connection_that_was_idle(own_redis, stack_on, closing):
    server = own_redis()
    config = celery_config(stack_on(server.url).settings)
    options = config["broker_transport_options"]
    channel = closing(Connection(config["broker_url"], transport_options=options)).default_channel
    admin, held = closing(server.client()), channel.client.connection_pool.get_connection()
    time.sleep(options["health_check_interval"] + 0.1)
    admin.config_resetstat()
    held.send_command("TIME")
    assert held.read_response()
    assert "cmdstat_ping" not in admin.info("commandstats")


@pytest.mark.parametrize(
    "command",
    ["CONFIG SET maxmemory 1", "CONFIG SET min-replicas-to-write 1", "REPLICAOF 127.0.0.1 1"],
)
def test_a_role_is_not_ready_while_redis_takes_no_write(own_redis, stack_on, closing, command):
    server, port = own_redis(), free_port()
    closing(Monitor(stack_on(server.url, monitor_port=port).settings))
    assert fetch(port, "/readyz").status == 200
    closing(server.client()).execute_command(*command.split())
    assert fetch(port, "/readyz").status == 503
    assert fetch(port, "/healthz").status == 200


def test_another_celery_apps_variables_are_ignored(own_redis, new_stack, closing):
    other, stack = own_redis(), new_stack()
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    admin = closing(other.client())
    connections = admin.info()["total_connections_received"]
    stack.start_workers(concurrency=1, env={f"CELERY_{name}": other.url for name in names})
    add_member(stack)
    assert reason(*stack.decide(binding())) == "Success"
    assert admin.info()["total_connections_received"] == connections


def test_kombu_still_has_the_private_methods_that_are_overridden():
    overridden = [name for name in vars(broker.Reconnecting) if not name.startswith("__")]
    assert overridden
    assert [name for name in overridden if not hasattr(kombu_redis.Channel, name)] == []
