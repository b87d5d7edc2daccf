"""What a release stored must open whole in every later one."""

import json
import sys
from pathlib import Path

import pytest

from moorage import Unavailable
from moorage.schedule.history import changes_in
from moorage.store.bindings.budgets import namespace_use
from moorage.store.connection import FORMAT
from moorage.store.operating.controls import Cordon, is_paused, read_cordons, resume, set_cordon
from moorage.store.streams import dead_letters
from tests.support.fleets import becomes, reason, results
from tests.support.manifests import DYNAMIC, binding, cluster, deployment
from tests.support.servers import eventually

every_format = pytest.mark.parametrize("version", range(1, FORMAT + 1))
_DYING = """
import os, signal
from moorage.cli import main
from moorage.store import format_1
from moorage.store.cycle import migration

migration._PAGE, real, pages = 2, format_1.read, []
def read(*arguments):
    if pages:
        os.killpg(0, signal.SIGKILL)
    pages.append(1)
    return real(*arguments)
format_1.read = read
main()
"""


def restored(stack, name):
    for verb, key, *values in json.loads(Path(__file__).with_name(f"{name}.json").read_bytes()):
        raw = (value.encode("latin-1") if isinstance(value, str) else value for value in values)
        stack.store.redis.execute_command(verb, stack.store.key(key), *raw)
    return stack


def stored_format(stack):
    return int(stack.store.redis.hget(stack.store.key("state"), "format"))


@every_format
def test_a_stored_state_opens_whole_and_work_goes_on(new_stack, version):
    stack = restored(new_stack(), f"format-{version}")
    assert {b.metadata.name: (reason(b), b.targets) for b in stack.client.bindings()} == {
        "web": ("Success", {"a": 5, "b": 2}),
        "waiting": ("Unschedulable", {}),
        "apart": ("NoClusterFit", {}),
        "eu": ("NoClusterFit", {}),
        "paused": (None, {}),
    }
    assert stack.client.get("shop/web").metadata.generation == 3
    assert stack.record("shop/web").workload.spec.replicas == 7
    assert [stack.member(name).holds["shop/web"].pods for name in "ab"] == [5, 2]
    assert [result.type for result in results(stack, "shop/web")] == ["DECIDED"]
    assert [letter.event for letter in dead_letters(stack.store)] == [
        b"cut short" if version == 1 else b'{"type":"ODD"}'
    ]

    stack.start_workers(concurrency=1)
    assert becomes(stack, "shop/unread", "Success").targets == {"a": 1, "b": 1}
    assert reason(*stack.decide(binding("new"))) == "Unschedulable"
    stack.client.publish(cluster("a", {"region": "eu"}))
    becomes(stack, "shop/eu", "Unschedulable")
    stack.client.wait_all([stack.client.delete(f"shop/{name}") for name in ("new", "web")])
    for name in ("waiting", "apart"):
        becomes(stack, f"shop/{name}", "Success")
    # If those two were decided first, they may have filled the only cluster in the region.
    stack.client.delete("shop/waiting")
    becomes(stack, "shop/eu", "Success")


def goes_on_as_operated(stack):
    """The expected values are what `make_state.operate` did."""
    stack.start_workers(concurrency=1)
    eventually(lambda: stored_format(stack) == FORMAT and not stack.keys() & {"bindings"})
    assert is_paused(stack.store)
    assert read_cordons(stack.store) == {"a": "cordoned"}
    assert namespace_use(stack.store)["shop"] == {"cpu": 4000, "pods": 2}
    assert stack.client.get("shop/done").is_finished
    assert [c.targets for c in changes_in(stack.record("shop/web").history)] == [{"a": 1}, {"a": 2}]
    assert reason(stack.client.get("lab/edited")) is None

    resume(stack.store)
    edited = becomes(stack, "lab/edited", "Success")
    assert (edited.targets, edited.metadata.labels) == ({"slow": 3}, {"edited": "yes"})
    set_cordon(stack.store, "a", Cordon.NONE)
    becomes(stack, "shop/costly", "QuotaExceeded")
    # The override doubles its request, which the budget has no room for.
    on_a = DYNAMIC | {"clusterAffinity": {"clusterNames": ["a"]}}
    doubled = binding("doubled", replicas=2, placement=on_a), deployment("doubled")
    assert reason(*stack.decide(doubled)) == "QuotaExceeded"
    assert stack.client.get("shop/web").targets == {"a": 2}
    assert reason(stack.client.get("lab/spot")) == "Unschedulable"
    stack.client.delete("lab/boss")
    assert becomes(stack, "lab/spot", "Success").targets == {"b": 1}


@every_format
def test_what_operators_and_teams_stored_still_holds(new_stack, version):
    goes_on_as_operated(restored(new_stack(), f"format-{version}-operated"))


def test_a_migration_that_is_killed_half_way_is_finished_by_the_next_worker(new_stack):
    stack = restored(new_stack(lease_seconds=2), "format-1-operated")
    before = [b.key for b in stack.client.bindings()]
    stack.spawn(sys.executable, "-c", _DYING, "worker", "--concurrency", "1").wait(60)
    assert stack.store.redis.hlen(stack.store.key("states")) == 2
    assert [b.key for b in stack.client.bindings()] == before
    goes_on_as_operated(stack)


def test_a_migration_waits_for_the_last_worker_of_the_earlier_format(new_stack):
    stack = restored(new_stack(), "format-1")
    redis, key = stack.store.redis, stack.store.key
    redis.zadd(key("workers"), {"old@host": stack.store.now() + 600})
    redis.hset(key("pools"), "old@host", 2)
    stack.spawn(sys.executable, "-m", "moorage", "worker", "--concurrency", "1")
    eventually(lambda: "earlier release stop: old@host" in stack.logs())
    assert stored_format(stack) == 1
    redis.zrem(key("workers"), "old@host")
    becomes(stack, "shop/unread", "Success")
    assert stored_format(stack) == FORMAT


def test_a_migration_drops_the_tasks_that_no_worker_would_take(new_stack):
    stack = restored(new_stack(), "format-1")
    later = stack.store.key("celery:waves\x06\x161")  # kombu's list for priority 1
    stack.store.redis.lpush(later, "a task of an old wave")
    stack.start_workers(concurrency=1)
    becomes(stack, "shop/unread", "Success")
    assert not stack.store.redis.exists(later)


def test_a_newer_format_is_refused_and_left_alone(new_stack):
    stack = new_stack()
    stack.store.redis.hset(stack.store.key("state"), "format", FORMAT + 1)
    for use in (lambda: stack.client.publish(binding()), lambda: stack.client.get("shop/web")):
        with pytest.raises(Unavailable, match="Upgrade Moorage"):
            use()
    assert stack.keys() == {"state"}
