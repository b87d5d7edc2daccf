import json

from moorage.store.members.fleet import stored_overrides
from moorage.store.streams import dead_letters
from tests.support.fleets import add_member, becomes, reason
from tests.support.manifests import binding, deployment
from tests.support.servers import eventually

CONTAINER = "/spec/template/spec/containers/0"
DOUBLE = {"path": f"{CONTAINER}/resources/requests/cpu", "operator": "replace", "value": "2"}
SECRET = {"path": f"{CONTAINER}/env", "operator": "add", "value": [{"value": "hunter2"}]}


def policy(*patches):
    rules = [{"overriders": {"plaintext": list(patches)}}]
    metadata = {"name": "big", "namespace": "shop"}
    return {"kind": "OverridePolicy", "metadata": metadata, "spec": {"overrideRules": rules}}


def web():
    return binding(replicas=3), deployment("web", replicas=3)


def test_a_policy_sizes_the_bindings_behind_it_until_it_is_deleted(stack):
    add_member(stack, cpu=4)
    assert reason(*stack.decide(policy(DOUBLE), web())) == "Unschedulable"
    stack.client.delete("shop/big", kind="OverridePolicy")
    assert becomes(stack, "shop/web", "Success").targets == {"a": 3}


def test_a_policy_that_no_longer_changes_a_pod_is_dropped(stack):
    add_member(stack, cpu=4)
    stack.decide(policy(DOUBLE), web())
    assert stored_overrides(stack.store) == {"shop/big"}
    stack.client.publish(policy(SECRET))
    becomes(stack, "shop/web", "Success")
    assert not stored_overrides(stack.store)


def test_a_secret_in_a_patch_is_neither_stored_nor_kept_in_a_dead_letter(stack):
    redis, key = stack.store.redis, stack.store.key
    for patch in (DOUBLE, DOUBLE | {"operator": "double"}):
        event = {"type": "ADDED", "object": policy(SECRET, patch)}
        redis.xadd(key("events"), {"event": json.dumps(event)})
    (letter,) = eventually(lambda: dead_letters(stack.store))
    assert "operator" in letter.error
    assert b"hunter2" not in letter.event + redis.hget(key("overrides"), "shop/big")
