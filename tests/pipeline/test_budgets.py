"""A namespace's budget over all clusters, and the limit on moves."""

from collections import Counter

from moorage.store.bindings.budgets import namespace_use
from moorage.store.operating.listing import keys_on
from moorage.store.status import read_status
from tests.support.fleets import add_member, becomes, budget, reason, summarised
from tests.support.manifests import binding, cluster
from tests.support.servers import eventually


def outcomes(stack):
    return Counter(map(reason, stack.client.bindings()))


def test_three_workers_spend_a_budget_exactly(new_stack):
    stack = new_stack()
    stack.start_workers(count=3, concurrency=1)
    for name in "abcd":
        add_member(stack, name, cpu=50, nodes=20)
    results = stack.decide(budget(cpu=300), *(binding(f"b{n}") for n in range(3000)), timeout=200)
    assert Counter(map(reason, results)) == {"Success": 300, "QuotaExceeded": 2700}
    stack.client.publish(budget(cpu=500))
    eventually(lambda: namespace_use(stack.store)["shop"]["cpu"] >= 500_000, 120)
    assert outcomes(stack) == {"Success": 500, "QuotaExceeded": 2500}


def test_use_that_falls_wakes_a_binding_over_its_budget(stack):
    add_member(stack, cpu=100)
    stack.decide(budget(cpu=6), *(binding(name, replicas=2) for name in "abc"))
    freeing = [
        lambda: stack.client.delete("shop/a"),
        lambda: stack.client.finish("shop/b"),
        lambda: stack.client.publish(binding("c", replicas=0)),
        lambda: stack.client.delete("shop/all", kind="FederatedResourceQuota"),
    ]
    for number, free in enumerate(freeing):
        assert reason(*stack.decide(binding(f"next{number}", replicas=2))) == "QuotaExceeded"
        free()
        becomes(stack, f"shop/next{number}", "Success")
    assert namespace_use(stack.store) == {"shop": {"cpu": 8000, "limits.cpu": 8000, "pods": 8}}


def test_the_first_budget_queues_no_binding_that_is_counted_already(stack):
    add_member(stack)
    stack.decide(binding("old"))
    stack.decide(budget(cpu=5), binding())
    assert stack.decisions() == 2


def test_an_absurd_request_leaves_the_others_use_exact(stack):
    huge = binding("huge", replicas=2**20, placement={})
    huge["spec"]["replicaRequirements"]["resourceRequest"]["cpu"] = 2**50
    stack.decide(summarised(), binding(cpu="1m"), huge)
    stack.client.wait(stack.client.delete("shop/huge"), 90)
    assert namespace_use(stack.store) == {"shop": {"cpu": 1, "limits.cpu": 1, "pods": 1}}


def test_several_waves_keep_to_the_limit_on_moves(new_stack):
    stack = new_stack(moves_per_minute=10, wave_size=50)
    stack.start_workers(count=2, concurrency=1)
    placement = {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}
    work = [binding(f"b{n}", placement=placement) for n in range(200)]
    stack.decide(*(cluster(name, {"env": "prod"}) for name in "ab"), *work)
    stack.decide(cluster("a", {"env": "typo"}), binding("probe"))
    eventually(lambda: not read_status(stack.store).backlog.size)
    assert len(keys_on(stack.store, "a")) == 190
    stack.client.publish(cluster("a", {"env": "prod"}))
    eventually(lambda: len(keys_on(stack.store, "a")) == 200)
