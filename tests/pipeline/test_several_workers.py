"""Several workers at once, with small waves."""

from collections import Counter

import pytest

from tests.support.fleets import add_member, becomes, reason, urgent
from tests.support.manifests import binding, deployment, node
from tests.support.servers import eventually
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def _busy(redis_server, tmp_path_factory):
    with Stack(redis_server.url, tmp_path_factory.mktemp("races"), wave_size=10) as stack:
        stack.start_workers(count=3, concurrency=1)
        yield stack


@pytest.fixture
def busy(_busy):
    _busy.reset()
    return _busy


def placed(outcomes):
    return [result.binding for result in outcomes if reason(result) == "Success"]


def test_a_burst_places_exactly_what_fits(new_stack):
    stack = new_stack()
    stack.start_workers(count=3, concurrency=1)
    for name in "abcd":
        add_member(stack, name, cpu=5, nodes=50)
    outcomes = stack.decide(*(binding(f"b{i}", cpu=2) for i in range(3000)), timeout=200)
    assert Counter(map(reason, outcomes)) == {"Success": 400, "Unschedulable": 2600}
    assert Counter(name for b in placed(outcomes) for name in b.targets) == dict.fromkeys(
        "abcd", 100
    )


def test_many_waves_share_one_quota(busy):
    quota = {"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "shop"}}
    add_member(busy, cpu=100, extra=[quota | {"spec": {"hard": {"requests.cpu": 25}}}])
    assert len(placed(busy.decide(*(binding(f"b{i}") for i in range(60))))) == 25


def test_many_waves_never_promise_one_host_port_twice(busy):
    add_member(busy, cpu=100, nodes=15)

    def with_port(name):
        workload = deployment(name)
        workload["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
        return binding(name), workload

    assert len(placed(busy.decide(*(with_port(f"b{i}") for i in range(60))))) == 15


def test_many_waves_keep_repelling_pods_apart(busy):
    busy.load_member("a", [node(f"n{i}", 100, labels={"host": f"n{i}"}) for i in range(15)])
    term = {"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "db"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    def repelling(name):
        workload = deployment(name, affinity=apart)
        workload["spec"]["template"]["metadata"] = {"labels": {"app": "db"}}
        return binding(name), workload

    assert len(placed(busy.decide(*(repelling(f"b{i}") for i in range(60))))) == 15


def in_groups(kind, groups, size):
    """Named so that the members of a group fall into different waves."""
    return [
        binding(f"m{member}-g{group}", workloadAffinityGroups={kind: f"g{group}"})
        for member in range(size)
        for group in range(groups)
    ]


def clusters_by_group(bindings):
    found = {}
    for each in bindings:
        found.setdefault(each.metadata.name.partition("-")[2], []).extend(each.targets)
    return found


def test_anti_affinity_groups_hold_across_workers(busy):
    for name in "abc":
        add_member(busy, name, cpu=100)
    groups = clusters_by_group(placed(busy.decide(*in_groups("antiAffinityGroup", 10, 5))))
    assert [sorted(clusters) for clusters in groups.values()] == [["a", "b", "c"]] * 10


def test_affinity_groups_hold_across_workers(busy):
    for name in "abc":
        add_member(busy, name, cpu=100)
    groups = clusters_by_group(placed(busy.decide(*in_groups("affinityGroup", 10, 5))))
    assert [(len(clusters), len(set(clusters))) for clusters in groups.values()] == [(5, 1)] * 10


def test_a_group_member_that_leaves_wakes_the_one_it_kept_out(busy):
    add_member(busy)
    first, second = in_groups("antiAffinityGroup", 1, 2)
    assert [reason(*busy.decide(b)) for b in (first, second)] == ["Success", "NoClusterFit"]
    busy.client.delete("shop/m0-g0")
    becomes(busy, "shop/m1-g0", "Success")


def test_priority_holds_across_the_waves_of_one_batch(busy):
    add_member(busy, cpu=25)
    outcomes = busy.decide(*(urgent(f"b{i}", i) for i in range(80)))
    assert sorted(b.priority for b in placed(outcomes)) == list(range(55, 80))


def test_freed_room_goes_to_the_most_urgent_then_the_oldest(busy):
    add_member(busy, cpu=2)
    busy.decide(binding("first", replicas=2))
    old = binding("zz-old")
    old["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    busy.decide(*(binding(f"b{i}") for i in range(3)), old)
    busy.decide(urgent("zz-urgent", 5))
    busy.client.delete("shop/first")
    becomes(busy, "shop/zz-urgent", "Success")
    becomes(busy, "shop/zz-old", "Success")


def test_a_large_urgent_binding_keeps_freed_room_from_small_arrivals(busy):
    add_member(busy, cpu=4)
    busy.decide(*(binding(f"old{i}") for i in range(4)))
    assert reason(*busy.decide(urgent("large", 9, replicas=4))) == "Unschedulable"
    for i in range(4):
        busy.client.delete(f"shop/old{i}")
        assert reason(*busy.decide(binding(f"small{i}"))) == "Unschedulable"
    becomes(busy, "shop/large", "Success")


def test_a_binding_that_could_never_fit_keeps_nothing(busy):
    add_member(busy, cpu=4)
    busy.decide(urgent("hopeless", 9, replicas=5))
    assert reason(*busy.decide(binding("small"))) == "Success"


def test_room_is_kept_for_a_bounded_time(new_stack):
    stack = new_stack(reserve_seconds=4)
    stack.start_workers(concurrency=1)
    add_member(stack, cpu=4)
    stack.decide(binding("old"))
    stack.decide(urgent("large", 9, replicas=4))
    stack.decide(binding("small"))
    becomes(stack, "shop/small", "Success")
    assert stack.store.now() >= stack.record("shop/large").short_since + 4


def test_an_urgent_binding_passes_a_flood(busy):
    add_member(busy, cpu=1)
    flood = busy.client.publish_all(binding(f"b{i}", cpu=2) for i in range(1500))
    eventually(lambda: busy.client.get("shop/b999"))
    receipt = busy.client.publish(urgent("now", 1))
    assert reason(busy.client.wait(receipt, 90)) == "Success"
    since = [r.binding.key for r in busy.client.follow(after=receipt.results_after, timeout=0)]
    assert since.index("shop/now") < 750
    busy.client.wait_all(flood, timeout=120)
