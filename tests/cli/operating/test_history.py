import time

from moorage.api.base import to_seconds
from tests.support.fleets import add_member, becomes
from tests.support.manifests import binding, cluster
from tests.support.servers import eventually


def test_history_gives_each_change_with_its_cause_oldest_first(stack, run):
    start = time.time()
    add_member(stack, "a", cpu=4)
    stack.decide(binding("first", replicas=3))
    stack.decide(binding(replicas=2))
    stack.client.delete("shop/first")
    becomes(stack, "shop/web", "Success")
    stack.decide(binding(replicas=2))
    stack.decide(binding(replicas=3))
    add_member(stack, "b", cpu=4)
    stack.client.delete_cluster("a")
    eventually(lambda: stack.client.get("shop/web").targets == {"b": 3})

    items = run("history", "shop/web", "-o", "json").json["items"]
    assert [(item["reason"], item["clusters"]) for item in items] == [
        ("Unschedulable", []),
        ("Success", [{"name": "a", "replicas": 2}]),
        ("Success", [{"name": "a", "replicas": 3}]),
        ("Success", [{"name": "b", "replicas": 3}]),
    ]
    for item, word in zip(items, ["new", "room", "replicas", "leave a"], strict=True):
        assert word in item["cause"]
        assert start - 1 <= to_seconds(item["time"]) <= time.time() + 1
    assert run("history", "web", "-n", "shop").stdout.splitlines()[-1].split()[1:3] == [
        "Success",
        "b=3",
    ]
    assert run("history", "shop/first").status == 2


def test_history_names_the_change_to_the_fleet(stack, run):
    placement = {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}
    for name in "ab":
        add_member(stack, name)
    stack.decide(cluster("a", {"env": "prod"}), cluster("b"), binding(placement=placement))
    stack.client.publish(cluster("b", {"env": "prod"}))
    eventually(lambda: len(stack.client.get("shop/web").targets) == 2)
    cause = run("history", "shop/web", "-o", "json").json["items"][-1]["cause"]
    assert cause == "the label env of b changed"
