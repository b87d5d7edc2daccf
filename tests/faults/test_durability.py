"""What was acknowledged or read outlives a failover, a full disk and an emptied Redis."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from moorage import Client
from moorage.api.errors import Unavailable
from moorage.store.operating.controls import Cordon, is_paused, pause, resume, set_cordon
from tests.faults.managed import Managed
from tests.faults.traffic import persistently
from tests.support.cli import moorage
from tests.support.fleets import add_member, becomes, results
from tests.support.manifests import binding
from tests.support.redis_server import documented_acl
from tests.support.servers import eventually
from tests.support.stack import kill


def warnings(stack):
    ran = moorage("status", "--check", "-o", "json", env=stack.env)
    assert ran.status == bool(ran.json["warnings"])
    return " ".join(ran.json["warnings"])


@pytest.fixture
def managed(closing, tmp_path):
    return closing(Managed(tmp_path))


def test_an_event_that_the_promoted_replica_lacks_was_never_acknowledged(managed, stack_on):
    stack = stack_on(managed.url)
    stack.start_workers(concurrency=1)
    add_member(stack)
    stack.decide(binding("before"))
    managed.cut_link()
    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(stack.client.publish, binding("lost"))
        time.sleep(2)
        assert not publishing.done()
        managed.promote()
        with pytest.raises(Unavailable):
            publishing.result(60)
    stack.client.wait(persistently(lambda: stack.client.publish(binding("again"))), 90)
    assert [stored.metadata.name for stored in stack.client.bindings()] == ["again", "before"]


def test_a_promoted_replica_waits_for_one_of_its_own_that_no_scheduler_saw(managed, stack_on):
    stack = stack_on(managed.url)
    (worker,) = stack.start_workers(concurrency=1)
    add_member(stack)
    stack.decide(binding("before"))
    kill(worker)
    managed.promote()
    managed.await_link()
    managed.cut_link()
    with Client(managed.url, prefix=stack.settings.prefix) as client, ThreadPoolExecutor() as pool:
        publishing = pool.submit(client.publish, binding())
        time.sleep(2)
        assert not publishing.done()
        managed.mend_link()
        publishing.result(60)


def test_a_result_cannot_be_read_until_a_replica_has_it(managed, stack_on):
    stack = stack_on(managed.url)
    stack.start_workers(concurrency=1)
    add_member(stack, "east")
    stack.decide(binding("before"))
    managed.cut_link()
    event = b'{"type": "DELETED", "object": {"kind": "ResourceBinding", "metadata": %s}}'
    named = b'{"namespace": "shop", "name": "before"}'
    stack.store.redis.xadd(stack.store.key("events"), {"event": event % named})
    time.sleep(3)
    assert [result.type for result in results(stack, "shop/before")] == ["DECIDED"]
    managed.mend_link()
    eventually(lambda: len(results(stack, "shop/before")) == 2)
    assert warnings(stack) == ""


def test_without_its_replica_work_goes_on_after_30_seconds_and_status_warns(managed, stack_on):
    stack = stack_on(managed.url)
    stack.start_workers(concurrency=1)
    add_member(stack)
    stack.decide(binding("before"))
    began = time.monotonic()
    managed.replica.kill()
    assert stack.decide(binding())[0].binding.targets == {"a": 1}
    assert 29 < time.monotonic() - began < 59
    eventually(lambda: "unprotected" in warnings(stack))
    managed.start_replica()
    eventually(lambda: warnings(stack) == "")


def test_on_a_full_disk_nothing_is_acknowledged_that_is_not_stored(own_redis, stack_on):
    server = own_redis()
    stack, acknowledged = stack_on(server.url), []
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))

    def publish_all():
        for number in range(500):
            acknowledged.append(stack.client.publish(binding(f"b{number}")).event_id.encode())

    with pytest.raises(Unavailable):
        publish_all()
    server.process.wait(60)
    stored = dict(server.start() and stack.store.redis.xrange(stack.store.key("events")))
    assert acknowledged
    assert stored.keys() >= set(acknowledged)


@pytest.mark.parametrize("is_restricted", [False, True])
def test_status_warns_of_a_redis_that_does_not_sync(own_redis, stack_on, closing, is_restricted):
    server = own_redis("--appendfsync", "everysec")
    admin = closing(server.client())
    admin.execute_command(*documented_acl("moorage", "pw"))
    url = server.url.replace("//", "//moorage:pw@") if is_restricted else server.url
    stack = stack_on(url, prefix="moorage")
    assert "Set appendfsync to always" in warnings(stack)
    admin.config_set("appendfsync", "always")
    assert "appendfsync" not in warnings(stack)


def test_a_pause_and_a_drain_outlive_an_emptied_redis(own_redis, stack_on):
    stack = stack_on(own_redis().url)
    (leader,) = stack.start_workers(concurrency=1)
    stack.start_workers(concurrency=1)
    add_member(stack, "east")
    set_cordon(stack.store, "east", Cordon.DRAINING)
    pause(stack.store)
    time.sleep(2)
    kill(leader)  # The worker that stands by remembers them too.
    stack.store.redis.flushall()

    add_member(stack, "east", cpu=100)
    add_member(stack, "west")
    stack.client.publish(binding())
    eventually(lambda: is_paused(stack.store))
    assert "Redis was emptied" in warnings(stack)
    assert results(stack, "shop/web") == []
    resume(stack.store)
    assert becomes(stack, "shop/web", "Success").targets == {"west": 1}


def test_the_producers_acl_lets_them_publish_and_read_and_no_more(managed, stack_on, closing):
    stack = stack_on(managed.url, prefix="moorage")
    closing(managed.master.client()).execute_command(*documented_acl("moorage", "pw", "producer"))
    stack.start_workers(concurrency=1)
    add_member(stack)
    url = managed.url.replace("//", "//producer:pw@")
    client = closing(Client(url, prefix="moorage"))
    following = client.follow(timeout=60)
    assert client.wait(client.publish(binding()), 90).binding.targets == {"a": 1}
    assert next(following).binding == client.get("shop/web") == next(iter(client.bindings()))
    assert client.held_nodes("shop/web") == {"a": {"n0": 1}}
    assert client.wait(client.finish("shop/web"), 90).binding.is_finished

    raw = closing(redis.Redis.from_url(url, protocol=2))
    for command in (
        "XADD moorage:results * result forged",
        "HSET moorage:state paused 1",
        "XTRIM moorage:events MAXLEN 0",
        "XDEL moorage:events 1-0",
        "DEL moorage:events",
        "XADD other:events * event {}",
        "FLUSHALL",
    ):
        with pytest.raises(redis.exceptions.NoPermissionError):
            raw.execute_command(*command.split())
    script = raw.script_load("return redis.call('HSET', 'moorage:state', 'paused', 1)")
    with pytest.raises(redis.ResponseError, match="ACL"):
        raw.evalsha(script, 0)
