import time
from itertools import cycle, repeat

from moorage import ResultType
from moorage.store.members.fleet import listed_clusters
from tests.support.fleets import add_member, becomes, reason, results, summarised, will_retry
from tests.support.manifests import DYNAMIC, binding, cluster
from tests.support.servers import eventually

ELSEWHERE = DYNAMIC | {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}
TWO_CLUSTERS = DYNAMIC | {"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 2}]}


def test_only_unschedulable_and_scheduler_error_are_retried(stack):
    add_member(stack)
    names = ["fits", "nowhere", "large", "spread"]
    outcomes = stack.decide(
        binding("fits"),
        binding("nowhere", placement=ELSEWHERE),
        binding("large", replicas=100),
        binding("spread", placement=TWO_CLUSTERS),
    )
    expected = ["Success", "NoClusterFit", "Unschedulable", "SchedulerError"]
    assert [reason(result) for result in outcomes] == expected

    eventually(lambda: stack.record("shop/spread").attempts >= 3)
    assert all(will_retry(stack, f"shop/{name}") for name in names[2:])
    assert [stack.record(f"shop/{name}").attempts for name in names[:2]] == [0, 0]
    assert not any(will_retry(stack, f"shop/{name}") for name in names[:2])
    # Retries that change nothing publish nothing.
    assert [len(results(stack, f"shop/{name}")) for name in names] == [1, 1, 1, 1]


def test_deleting_a_binding_gives_its_room_to_one_that_waits(stack):
    add_member(stack)
    stack.decide(binding("first", replicas=4))
    assert reason(*stack.decide(binding("second", replicas=3))) == "Unschedulable"

    assert stack.client.wait(stack.client.delete("shop/first")).type is ResultType.DELETED
    assert becomes(stack, "shop/second", "Success").targets == {"a": 3}
    assert stack.client.get("shop/first") is None


def test_a_changed_cluster_wakes_a_binding_that_fitted_nowhere(stack):
    add_member(stack)
    assert reason(*stack.decide(binding(placement=ELSEWHERE))) == "NoClusterFit"
    stack.client.publish(cluster("a", {"env": "prod"}))
    assert becomes(stack, "shop/web", "Success").targets == {"a": 1}


def test_a_duplicated_binding_follows_a_cluster_that_joins(stack):
    stack.decide(summarised("a"), binding(placement={}))
    stack.client.publish(summarised("b"))
    eventually(lambda: stack.client.get("shop/web").targets == {"a": 1, "b": 1})


def test_a_deleted_cluster_loses_its_replicas_and_stays_out(stack):
    add_member(stack, "a", cpu=8)
    add_member(stack, "b", cpu=8)
    assert stack.decide(binding(replicas=4))[0].binding.targets == {"a": 2, "b": 2}

    stack.client.delete_cluster("a")
    eventually(lambda: stack.client.get("shop/web").targets == {"b": 4})
    add_member(stack, "a", cpu=100)
    assert stack.decide(binding("later"))[0].binding.targets == {"b": 1}
    assert not stack.member("a").holds

    assert stack.decide(cluster("a"), binding("last"))[0].binding.targets == {"a": 1}
    assert listed_clusters(stack.store) == {"a"}


def test_a_cluster_heartbeat_decides_nothing_again(stack):
    stack.decide(summarised("a", used=1), binding(placement={}))
    before = stack.record("shop/web").fleet
    stack.decide(summarised("a", used=2), binding("other"))
    assert stack.record("shop/other").fleet == before


def test_scaling_continues_from_the_stored_targets(stack):
    add_member(stack, "a", cpu=4)
    stack.decide(binding(replicas=3))
    add_member(stack, "b", cpu=100)
    assert stack.decide(binding(replicas=5))[0].binding.targets == {"a": 3, "b": 2}
    assert stack.decide(binding(replicas=2))[0].binding.targets == {"a": 1, "b": 1}
    assert [stack.member(name).holds["shop/web"].pods for name in "ab"] == [1, 1]


def test_an_evicted_cluster_is_replaced(stack):
    add_member(stack, "a")
    stack.decide(binding(replicas=2))
    add_member(stack, "b")
    evicted = binding(replicas=2, clusters=[], gracefulEvictionTasks=[{"fromCluster": "a"}])
    assert stack.decide(evicted)[0].binding.targets == {"b": 2}
    assert not stack.member("a").holds


def test_a_partial_binding_grows_to_success_and_never_loses_a_replica(stack):
    add_member(stack, nodes=1)
    stack.decide(binding(replicas=12, annotations={"moorage/partial": "true"}))
    for nodes in (2, 3):
        add_member(stack, nodes=nodes)
        eventually(lambda wanted=4 * nodes: stack.client.get("shop/web").targets == {"a": wanted})

    history = [(r.binding.targets["a"], reason(r)) for r in results(stack, "shop/web")]
    assert history == [(4, "Unschedulable"), (8, "Unschedulable"), (12, "Success")]


def test_strict_decides_again_when_the_requests_change(stack):
    strict = {"annotations": {"moorage/strict": "true"}}
    add_member(stack, "a", cpu=2)
    stack.decide(binding(replicas=2, cpu=1, **strict))
    add_member(stack, "b", cpu=2)
    assert stack.decide(binding(replicas=2, cpu=2, **strict))[0].binding.targets == {"a": 1, "b": 1}
    assert stack.decide(binding(replicas=2, cpu=2, **strict))[0].type is ResultType.UNCHANGED


def test_a_misspelt_annotation_is_named_in_the_outcome(stack):
    add_member(stack)
    (result,) = stack.decide(binding(annotations={"moorage/strikt": "true"}))
    assert reason(result) == "SchedulerError"
    assert "moorage/strikt" in result.binding.scheduled.message


def test_a_binding_that_is_sent_again_and_again_is_decided(stack):
    stack.client.publish_all(summarised(f"c{i}") for i in range(100))
    for name, replicas in (("same", repeat(1)), ("changing", cycle([1, 2, 3]))):

        def decided(name=name, replicas=replicas):
            stack.client.publish(binding(name, replicas=next(replicas)))
            return reason(stack.client.get(f"shop/{name}")) == "Success"

        eventually(decided, interval=0.005)


def test_bindings_without_a_timestamp_are_served_as_they_first_came(stack):
    add_member(stack, cpu=1)
    for name in ("first", "zed", "abe", "zed"):
        stack.decide(binding(name))
    stack.client.delete("shop/first")
    becomes(stack, "shop/zed", "Success")
    assert reason(stack.client.get("shop/abe")) == "Unschedulable"


def test_a_waiting_binding_is_woken_only_by_room_that_it_could_use(stack):
    in_a = DYNAMIC | {"clusterAffinity": {"clusterNames": ["a"]}}
    stack.decide(summarised("a", used=2), summarised("b", used=4), binding(cpu=3, placement=in_a))
    stack.decide(summarised("a", used=3), summarised("b", used=0), binding("other"))
    time.sleep(0.6)
    assert stack.decisions() == 2
    stack.client.publish(summarised("a", used=1))
    becomes(stack, "shop/web", "Success")
