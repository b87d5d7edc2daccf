import json

import pytest

from moorage import ResultType
from moorage.store.streams import dead_letters
from tests.support.fleets import add_member, becomes, reason, results
from tests.support.manifests import binding, deployment
from tests.support.servers import eventually

JOB = {"apiVersion": "batch/v1", "kind": "Job", "namespace": "shop", "name": "web"}
COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}


def job(uid=None, ended_in="", **spec):
    manifest = binding(resource=JOB, **spec)
    manifest["metadata"]["uid"] = uid
    if ended_in:
        reports = [{"clusterName": name, "status": COMPLETE} for name in ended_in]
        manifest["status"] = {"aggregatedStatus": reports}
    return manifest


def finish(stack, key="shop/web"):
    return stack.client.wait(stack.client.finish(key))


def test_a_finished_binding_keeps_its_targets_frees_its_room_and_is_never_moved(stack):
    add_member(stack, "a")
    apart = {"workloadAffinityGroups": {"antiAffinityGroup": "g"}}
    stack.decide(job(replicas=4, **apart))
    assert reason(*stack.decide(binding("next", replicas=4, **apart))) == "NoClusterFit"

    for result in (finish(stack), finish(stack)):
        assert (result.type, result.binding.targets) == (ResultType.SKIPPED, {"a": 4})
        assert [c.type for c in result.binding.status.conditions] == ["Scheduled", "Finished"]
    becomes(stack, "shop/next", "Success")

    add_member(stack, "b", cpu=100)
    stack.client.delete_cluster("a")
    eventually(lambda: stack.client.get("shop/next").targets == {"b": 4})
    assert stack.client.get("shop/web").targets == {"a": 4}
    assert len(results(stack, "shop/web")) == 3


def test_a_binding_that_finishes_while_it_waits_is_not_placed(stack):
    add_member(stack)
    stack.decide(job(replicas=5), binding("next", replicas=5))
    finish(stack)
    add_member(stack, cpu=5)
    becomes(stack, "shop/next", "Success")
    assert not stack.client.get("shop/web").targets


@pytest.mark.parametrize(("first", "second"), [(None, None), ("u1", "u2"), ("u1", "u1")])
def test_its_name_starts_a_new_run_unless_the_uid_is_the_same(stack, first, second):
    add_member(stack)
    stack.decide(job(first))
    finish(stack)
    (result,) = stack.decide(job(second, replicas=2))
    same = first and first == second
    expected = (ResultType.SKIPPED, {"a": 1}) if same else (ResultType.DECIDED, {"a": 2})
    assert (result.type, result.binding.targets) == expected
    assert result.binding.is_finished == bool(same)


def test_it_finishes_once_every_target_says_so(stack):
    add_member(stack, "a")
    add_member(stack, "b")
    stack.decide(job(replicas=8))
    assert not stack.decide(job(replicas=8, ended_in="a"))[0].binding.is_finished
    for _ in range(2):
        (result,) = stack.decide(job(replicas=8, ended_in="ab"))
        assert (result.binding.is_finished, result.binding.targets) == (True, {"a": 4, "b": 4})
    assert not stack.member("a").holds


def test_it_is_forgotten_after_a_day_unless_it_has_a_uid(stack):
    add_member(stack)
    stack.decide(job("u1"), binding("plain"))
    finish(stack)
    finish(stack, "shop/plain")
    for record in map(stack.record, ("shop/web", "shop/plain")):
        older = record.but(finished_at=record.finished_at - 24 * 3600)
        stack.store.redis.hset(stack.store.key("states"), record.key, older.state_json())
    stack.reload()
    eventually(lambda: stack.client.get("shop/plain") is None)
    assert stack.client.get("shop/web").is_finished


def test_an_unknown_binding_is_answered_as_deleted_and_a_cluster_cannot_finish(stack):
    assert finish(stack).type is ResultType.DELETED
    event = {"type": "FINISHED", "object": {"kind": "Cluster", "metadata": {"name": "a"}}}
    stack.store.redis.xadd(stack.store.key("events"), {"event": json.dumps(event)})
    (letter,) = eventually(lambda: dead_letters(stack.store))
    assert letter.error == "Cluster a: type: only a binding can be FINISHED"


def test_a_submitted_workload_goes_to_one_cluster_and_can_run_again(stack):
    add_member(stack, "a", cpu=4)
    add_member(stack, "b", cpu=6)
    for replicas, cluster in ((3, "a"), (5, "b")):
        receipt = stack.client.submit(deployment(replicas=replicas))
        assert stack.client.wait(receipt).binding.targets == {cluster: replicas}
        assert finish(stack, "shop/web-deployment").binding.is_finished


def test_a_kind_that_can_run_again_is_revived_by_its_status(stack):
    add_member(stack)
    spark = JOB | {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication"}

    def reported(state):
        manifest = binding(resource=spark)
        manifest["metadata"]["uid"] = "u1"
        report = {"clusterName": "a", "status": {"applicationState": {"state": state}}}
        return stack.decide(manifest | {"status": {"aggregatedStatus": [report]}})[0].binding

    ended = [reported(state).is_finished for state in ("NEW", "COMPLETED", "PENDING_RERUN")]
    assert (ended, stack.client.get("shop/web").targets) == ([False, True, False], {"a": 1})
