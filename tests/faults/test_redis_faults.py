"""A Redis that is killed, full, absent, replaced or unfit."""

import signal
import subprocess
import time

import pytest
from kombu import Connection

from moorage.api.errors import InvalidInput, Unavailable
from moorage.config.broker import Transport
from moorage.store.leadership import Leadership
from moorage.store.members.reports import Reporter
from tests.faults.crew import faulty_workers, orders_of
from tests.faults.outcomes import BRIEF, assert_nothing_is_left, bindings, come_to_rest, placed
from tests.faults.sentinel import Sentinel, freeze
from tests.support.fleets import add_member
from tests.support.karmada import output
from tests.support.manifests import binding
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually, free_port, program
from tests.support.stack import MOORAGE


def test_workers_with_messages_in_hand_outlive_restarts_of_redis(own_redis, stack_on):
    server = own_redis()
    stack = stack_on(server.url, **BRIEF)
    (worker,) = faulty_workers(stack, concurrency=1)
    for name in "abcd":
        add_member(stack, name, cpu=1)
    for turn in range(2):
        # While one estimate runs, the worker has fetched others and acknowledged none.
        orders_of(stack).once("estimate-a", "sleep 0.5")
        receipts = stack.client.publish_all(bindings(3, f"turn{turn}-"))
        orders_of(stack).wait_until_taken("estimate-a")
        server.kill()
        with pytest.raises(Unavailable):
            stack.client.publish(binding("refused"))
        server.start()
        stack.client.wait_all(receipts, 90)
    come_to_rest(stack, success=4, unschedulable=2)
    assert worker.poll() is None, stack.logs()
    assert "EMERGENCY DUMP" not in stack.logs()
    assert_nothing_is_left(stack)


def test_a_full_redis_refuses_events_and_work_resumes(own_redis, stack_on, closing):
    server = own_redis()
    stack, admin = stack_on(server.url, **BRIEF), closing(server.client())
    (worker,) = faulty_workers(stack)
    add_member(stack)
    orders_of(stack).once("before-write", "sleep 0.5")
    receipts = stack.client.publish_all(bindings(6))
    orders_of(stack).wait_until_taken("before-write")
    admin.config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match="maxmemory"):
        stack.client.publish(binding("refused"))
    eventually(lambda: "Waiting: " in stack.logs())
    time.sleep(2)
    admin.config_set("maxmemory", 0)
    admin.script_flush()
    stack.client.wait_all(receipts, 90)
    come_to_rest(stack, success=4, unschedulable=2)
    assert worker.poll() is None
    eventually(lambda: stack.logs().count("Taking events") > 1)
    assert stack.logs().count("Taking events") == 2, "an outage is logged once"


def test_workers_wait_for_a_redis_that_is_absent_at_start(own_redis, stack_on):
    server = own_redis()
    server.kill()
    stack = stack_on(server.url)
    patient, ended = (stack.spawn(*MOORAGE, "worker", "-c", "1") for _ in range(2))
    eventually(lambda: all("Waiting: Redis at" in output(stack, w) for w in (patient, ended)))
    ended.send_signal(signal.SIGTERM)
    assert ended.wait(90) == 0, stack.logs()
    server.start()
    add_member(stack)
    stack.decide(binding())
    come_to_rest(stack, success=1)
    assert patient.poll() is None


@pytest.mark.parametrize("end_master", [RedisServer.kill, freeze], ids=["killed", "frozen"])
def test_every_role_follows_a_failover(closing, stack_on, tmp_path, end_master):
    sentinel = closing(Sentinel(tmp_path))
    stack = stack_on(sentinel.url, **BRIEF)
    (worker,) = faulty_workers(stack)
    leadership = Leadership(stack.store, "watcher:b")
    reporter = Reporter(stack.store, "b", leadership)
    assert leadership.acquire()
    reporter.replace({})
    add_member(stack)
    stack.decide(*bindings(2, "before"))
    with orders_of(stack).standing("before-write", "sleep 0.5"):
        in_flight = stack.client.publish_all(bindings(4, "during"))
        sentinel.fail_over(end_master)
    time.sleep(1)  # Within a second each process asks for the master, so no call has to fail.

    stack.client.wait_all(in_flight, 90)
    stack.decide(binding("after"))
    come_to_rest(stack, success=4, unschedulable=3)
    assert worker.poll() is None
    assert leadership.acquire()
    reporter.change({})  # The new master has every report, so changes are enough.


def test_a_backup_restores_bindings_holds_and_unread_events(own_redis, stack_on, closing, tmp_path):
    old = own_redis("--repl-diskless-sync-delay", "0")
    stack = stack_on(old.url)
    (worker,) = stack.start_workers()
    add_member(stack)
    stack.decide(*bindings(3))
    come_to_rest(stack, success=3)
    worker.terminate()
    worker.wait(90)
    stack.client.publish_all(bindings(2, "unread"))

    # With `appendonly yes` Redis would ignore the dump, and start empty.
    new = RedisServer(tmp_path / "restored", "--appendonly", "no")
    backup = [program("redis-cli"), "-u", old.url, "--rdb", new.folder / "dump.rdb"]
    subprocess.run(backup, check=True, capture_output=True)
    restored = stack_on(closing(new).url, prefix=stack.settings.prefix)
    closing(new.client()).config_set("appendonly", "yes")
    restored.start_workers()
    come_to_rest(restored, success=4, unschedulable=1)
    assert placed(restored) > placed(stack)


def test_a_redis_that_can_lose_data_is_warned_of(own_redis, stack_on, stack):
    lossy = ("--appendonly", "no", "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
    warned = stack_on(own_redis(*lossy).url)
    warned.start_workers(concurrency=1)
    eventually(lambda: "action=ready" in warned.logs() and "action=ready" in stack.logs())
    for warning in ("Set maxmemory-policy to noeviction", "Set appendonly to yes"):
        assert warning in warned.logs()
        assert warning not in stack.logs()


def test_redis_cluster_is_refused(own_redis, stack_on):
    stack = stack_on(own_redis("--cluster-enabled", "yes", "--cluster-port", str(free_port())).url)
    assert stack.spawn(*MOORAGE, "worker").wait(90) == 2
    assert "is a Redis Cluster" in stack.logs()
    assert "Traceback" not in stack.logs()
    with pytest.raises(InvalidInput, match="is a Redis Cluster"):
        stack.client.publish(binding())


def test_reading_a_broadcast_does_not_wait_for_ever_on_a_silent_redis(own_redis, closing):
    server = own_redis()
    channel = closing(Connection(server.url, transport=Transport)).channel()
    channel.subclient.psubscribe("news")
    channel._receive_one(channel.subclient)
    freeze(server)
    try:
        assert channel._receive_one(channel.subclient) is None
    finally:
        server.process.send_signal(signal.SIGCONT)
