from moorage.store.bindings.records import PAGE
from tests.support.cli import moorage
from tests.support.fleets import add_member, becomes, budget, urgent
from tests.support.manifests import binding
from tests.support.servers import eventually


def positions(ran):
    return [(item["position"], item["name"]) for item in ran.json["items"]]


def test_the_queue_lists_what_waits_in_the_order_in_which_it_is_then_served(stack, run):
    add_member(stack, cpu=4)
    assert run("queue").stderr == "Nothing waits.\n"
    stack.decide(binding("running", cpu=4))
    stack.decide(binding("zed", cpu=4, labels={"team": "x"}))
    stack.decide(binding("abe", "ml", cpu=4), urgent("urgent", 5, cpu=4))

    assert positions(run("queue", "-o", "json")) == [(1, "urgent"), (2, "zed"), (3, "abe")]
    assert positions(run("queue", "-o", "json", "-n", "ml")) == [(3, "abe")]
    assert positions(run("queue", "-o", "json", "-l", "team=x")) == [(2, "zed")]
    first = run("queue", "--limit=1")
    assert first.stdout.splitlines()[1].split()[:6] == ["1", "shop/urgent", "5", "1", "x", "cpu=4"]
    assert "--limit" in first.stderr
    assert run("explain", "ml/abe", "-o", "json").json["position"] == 3
    assert "number 3 in the queue" in run("explain", "ml/abe").stdout
    assert run("explain", "shop/running", "-o", "json").json["position"] is None

    for ended, served in ("shop/running", "shop/urgent"), ("shop/urgent", "shop/zed"):
        stack.client.delete(ended)
        becomes(stack, served, "Success")
    assert positions(run("queue", "-o", "json")) == [(1, "abe")]


def test_a_long_queue_is_listed_whole_with_no_worker(new_stack):
    stack, names = new_stack(), [f"b{n}" for n in range(PAGE + 50)]
    stack.client.publish_all(binding(name) for name in names)
    stack.store_events()
    ran = moorage("queue", "--limit=0", "-o", "json", env=stack.env)
    assert positions(ran) == list(enumerate(names, start=1))
    assert {item["state"] for item in ran.json["items"]} == {"due"}
    assert "no worker is running" in ran.stderr


def test_under_fair_share_the_least_share_for_its_weight_is_next(new_stack):
    stack = new_stack(fair_share=True)
    stack.start_workers()
    add_member(stack, cpu=10)
    stack.decide(
        budget("budget", "b", annotations={"moorage/weight": "2"}), binding("a0", "a", cpu=3)
    )
    moorage("pause", env=stack.env)
    waiting = [binding(f"{name}{n}", name, cpu=4) for name in "ab" for n in (1, 2, 3)]
    stack.client.publish_all([*waiting, urgent("first", 1, namespace="a", cpu="0")])
    eventually(lambda: stack.client.get("a/first"))
    # Shares for their weights, before each: a at 0.3, 0.7, 1.1 and b at 0, 0.2, 0.4.
    order = [name for _, name in positions(moorage("queue", "-o", "json", env=stack.env))]
    assert order == ["first", "b1", "b2", "a1", "b3", "a2", "a3"]
