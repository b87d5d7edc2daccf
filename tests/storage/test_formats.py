"""What a release stored must open whole in every later one."""

import json
from pathlib import Path

import pytest

from moorage import Unavailable
from moorage.store.connection import FORMAT
from moorage.store.streams import dead_letters
from tests.support.fleets import becomes, reason, results
from tests.support.manifests import binding, cluster


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_state_opens_whole_and_work_goes_on(new_stack, version):
    stack = new_stack()
    stored = Path(__file__).with_name(f"format-{version}.json")
    for verb, name, *values in json.loads(stored.read_bytes()):
        raw = (value.encode("latin-1") if isinstance(value, str) else value for value in values)
        stack.store.redis.execute_command(verb, stack.store.key(name), *raw)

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
    assert [letter.event for letter in dead_letters(stack.store)] == [b"cut short"]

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


def test_a_newer_format_is_refused_and_left_alone(new_stack):
    stack = new_stack()
    stack.store.redis.hset(stack.store.key("state"), "format", FORMAT + 1)
    for use in (lambda: stack.client.publish(binding()), lambda: stack.client.get("shop/web")):
        with pytest.raises(Unavailable, match="Upgrade Moorage"):
            use()
    assert stack.keys() == {"state"}
