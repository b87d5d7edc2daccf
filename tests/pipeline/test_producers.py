import json
import subprocess
import sys

import pytest

from moorage import BacklogFull, Client, InvalidInput, ResultsMissed, ResultType, Unavailable
from moorage.api.meta import LAST_APPLIED
from moorage.store.streams import dead_letters
from tests.support.fleets import add_member, reason, summarised
from tests.support.manifests import binding, cluster, deployment
from tests.support.servers import eventually, free_port


def raw(stack, event, field="event"):
    text = event if isinstance(event, bytes) else json.dumps(event)
    return stack.store.redis.xadd(stack.store.key("events"), {field: text}).decode()


def versioned(generation, uid="u1", **spec):
    made = binding(**spec)
    made["metadata"] |= {"uid": uid, "generation": generation}
    return made


def everything_in_redis(stack):
    redis = stack.store.redis
    readers = {
        b"hash": redis.hgetall,
        b"stream": redis.xrange,
        b"set": redis.smembers,
        b"zset": lambda key: redis.zrange(key, 0, -1),
    }
    keys = map(stack.store.key, stack.keys())
    return repr([read(key) for key in keys if (read := readers.get(redis.type(key)))])


def test_every_kind_of_event_is_answered(stack):
    add_member(stack)
    events = [
        binding(),
        binding(),
        binding(suspension={"scheduling": True}),
        binding("theirs", schedulerName="another"),
    ]
    answers = [stack.decide(event)[0].type for event in events]
    answers += [stack.client.wait(stack.client.delete(k)).type for k in ("shop/web", "no/such")]
    assert answers == ["DECIDED", "UNCHANGED", "SKIPPED", "SKIPPED", "DELETED", "DELETED"]


def test_one_result_covers_the_events_that_it_replaced(stack):
    add_member(stack)
    outcomes = stack.decide(*(binding(replicas=n) for n in (1, 2, 3)))
    assert [result.binding.targets for result in outcomes] == [{"a": 3}] * 3


def test_an_older_generation_never_overwrites_a_newer_one(stack):
    add_member(stack)
    stack.decide(versioned(2, replicas=2))
    (late,) = stack.decide(versioned(1, replicas=1))
    assert (late.type, late.binding.metadata.generation) == (ResultType.UNCHANGED, 2)
    assert late.binding.targets == {"a": 2}

    (reborn,) = stack.decide(versioned(1, uid="u2", replicas=4))
    assert (reborn.binding.metadata.generation, reborn.binding.targets) == (1, {"a": 4})


def test_a_late_event_does_not_bring_back_a_deleted_binding(stack):
    add_member(stack)
    stack.decide(versioned(2))
    stack.client.delete("shop/web")
    assert stack.decide(versioned(1))[0].type is ResultType.DELETED
    assert stack.client.get("shop/web") is None


def test_fields_that_moorage_does_not_use_survive(stack):
    add_member(stack)
    sent = binding(conflictResolution="Abort")
    sent["status"] = {"conditions": [{"type": "FullyApplied", "status": "True"}]}
    came = stack.decide(sent)[0].binding.to_dict()
    assert came["spec"]["conflictResolution"] == "Abort"
    assert {c["type"] for c in came["status"]["conditions"]} == {"FullyApplied", "Scheduled"}
    assert stack.client.get("shop/web").to_dict() == came


def test_unreadable_events_become_dead_letters_and_block_nothing(stack):
    add_member(stack)
    raw(stack, b'{"type": "ADD')
    raw(stack, {"type": "ADDED", "object": binding(replicas=-1)})
    raw(stack, {"type": "ADDED", "object": binding()}, field="evnt")
    raw(stack, {"type": "UPSERT", "object": binding()})
    assert reason(*stack.decide(binding("good"))) == "Success"

    letters = dead_letters(stack.store)
    assert letters[0].event == b""
    causes = ["not JSON", "shop/web: spec.replicas", "field named `event`", "type: should be"]
    assert [cause in letter.error for cause, letter in zip(causes, letters, strict=True)] == [1] * 4


@pytest.mark.parametrize("replicas", [1, -1], ids=["stored", "refused"])
def test_secrets_in_a_raw_event_are_kept_nowhere(stack, replicas):
    add_member(stack)
    workload = deployment(annotations={LAST_APPLIED: "hunter2"})
    workload["spec"]["template"]["spec"]["containers"][0]["env"] = [{"value": "hunter2"}]
    sent = binding(replicas=replicas, labels={"env": "prod"}, annotations={LAST_APPLIED: "hunter2"})
    raw(stack, {"type": "ADDED", "object": sent, "workload": workload})
    raw(stack, {"type": "ADDED", "object": cluster("a", proxyHeader={"Authorization": "hunter2"})})
    stack.decide(binding("last"))

    stored = everything_in_redis(stack)
    assert "prod" in stored
    assert "hunter2" not in stored + stack.logs()


def test_names_with_separators_stay_apart(stack):
    stack.client.publish(summarised("a:b/{c}\n", cpu=10))
    names = [("x/y", "z"), ("x", "y/z"), ("x%2Fy", "z"), ("x", "\x1b[31m\n*")]
    outcomes = stack.decide(*(binding(name, namespace) for namespace, name in names))
    assert [result.binding.targets for result in outcomes] == [{"a:b/{c}\n": 1}] * 4
    found = [stack.client.get(result.binding.key).metadata for result in outcomes]
    assert [(meta.namespace, meta.name) for meta in found] == names


def test_a_follower_sees_every_result_in_order(stack):
    add_member(stack)
    following = stack.client.follow(timeout=60)
    stack.decide(binding())
    stack.client.delete("shop/web")
    assert [next(following).type for _ in range(2)] == ["DECIDED", "DELETED"]


def test_results_are_bounded_and_a_slow_reader_is_told(new_stack):
    stack = new_stack(max_results=10)
    stack.start_workers(concurrency=1)
    add_member(stack)
    early = stack.client.publish(binding("early"))
    following = stack.client.follow(after=stack.client.wait(early).id, timeout=5)
    stack.decide(*(binding(f"b{i}") for i in range(400)))

    assert stack.store.redis.xlen(stack.store.key("results")) < 200
    with pytest.raises(ResultsMissed):
        next(following)
    assert reason(stack.client.wait(early)) == "Success"


def test_a_full_backlog_refuses_and_loses_nothing(new_stack, monkeypatch):
    stack = new_stack()
    monkeypatch.setenv("MOORAGE_MAX_BACKLOG", "3")
    with Client(stack.env["MOORAGE_REDIS_URL"], prefix=stack.settings.prefix) as client:
        receipts = client.publish_all([binding("a"), binding("b")])
        with pytest.raises(BacklogFull, match="MOORAGE_MAX_BACKLOG"):
            client.publish_all([binding("c"), binding("d")])
        with pytest.raises(TimeoutError, match="worker"):
            client.wait(receipts[0], timeout=0.1)
        stack.start_workers(concurrency=1)
        assert [reason(result) for result in client.wait_all(receipts)] == ["NoClusterFit"] * 2
        assert [found.key for found in client.bindings()] == ["shop/a", "shop/b"]


def test_one_bad_object_stops_the_whole_batch(stack):
    with pytest.raises(InvalidInput, match=r"shop/bad: spec\.replicaRequirements.*1 core"):
        stack.client.publish_all([binding(), binding("bad", cpu="1 core")])
    stack.decide(binding("later"))
    assert stack.client.get("shop/web") is None


def test_nothing_is_left_of_a_deleted_binding(stack):
    add_member(stack)
    eventually(lambda: {"members"} <= stack.keys())
    before = stack.keys()
    groups = {"workloadAffinityGroups": {"affinityGroup": "g"}}
    stack.decide(binding("a", **groups), binding("b", replicas=99, **groups))
    stack.client.wait_all([stack.client.delete(f"shop/{name}") for name in "ab"])
    logs = {"results", "metrics", "log:a", "gone:a"}
    lasting = ("celery", "usage")
    eventually(
        lambda: {key for key in stack.keys() - before if not key.startswith(lasting)} <= logs
    )


def test_an_absent_redis_is_an_error_without_the_password():
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    with Client(url) as client, pytest.raises(Unavailable) as raised:
        client.publish(binding())
    assert "hunter2" not in str(raised.value)


def test_the_client_imports_no_heavy_library():
    code = "import sys; from moorage import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "moorage.client" in loaded
    assert not {"celery", "numpy", "kubernetes"} & set(loaded)
