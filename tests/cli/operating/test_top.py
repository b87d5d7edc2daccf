from tests.support.fleets import add_member, becomes, budget, reason, summarised
from tests.support.manifests import binding, node


def rows(ran):
    assert ran.status == 0, ran.stderr
    return [line.split() for line in ran.stdout.splitlines()]


def test_top_sums_each_cluster_and_each_namespace(stack, run):
    add_member(stack, "a", cpu=5, nodes=2)
    only_a = binding()["spec"]["placement"] | {"clusterAffinity": {"clusterNames": ["a"]}}
    stack.decide(
        summarised("b", cpu=10, used=4, labels={"region": "eu"}),
        budget("budget", "ml", cpu=20),
        budget("lower", "ml", cpu=8),
        binding(replicas=3, placement=only_a),
        binding("train", "ml", replicas=2, cpu=2, placement=only_a),
        binding("waits", replicas=50),
    )
    table = rows(run("top"))
    assert ["a", "cpu", "10", "0", "7", "0", "3", "70%"] in table
    assert ["b", "cpu", "10", "4", "0", "0", "6", "40%"] in table
    assert ["(all)", "cpu", "20", "4", "7", "0", "9", "55%"] in table
    [item] = run("top", "-l", "region=eu", "-o", "json").json["items"]
    assert item["resources"]["cpu"] == {
        "allocatable": 10_000,
        "used": 4000,
        "held": 0,
        "unusable": 0,
        "free": 6000,
    }

    items = run("top", "namespaces", "-o", "json").json["items"]
    assert [(item["name"], item["share"]) for item in items] == [("ml", 0.2), ("shop", 0.15)]
    assert rows(run("top", "-n", "ml"))[1] == ["ml", "cpu", "4", "20%", "8", "50%"]
    for wrong in ["pods"], ["clusters", "-n", "ml"], ["namespaces", "-l", "a=b"]:
        assert run("top", *wrong).status == 2


def test_a_budget_holds_from_apply_until_delete(stack, run, given):
    ran = run("apply", *given(binding(replicas=3), budget("budget", "shop", cpu=2), a=4), "--wait")
    assert (ran.status, reason(stack.client.get("shop/web"))) == (1, "QuotaExceeded")
    assert run("delete", "federatedresourcequota", "budget", "-n", "shop").stderr.count("\n") == 1
    becomes(stack, "shop/web", "Success")


def test_gpus_on_dead_and_cordoned_nodes_are_not_free(stack, run):
    good, cordoned, dead = (node(name, **{"nvidia.com/gpu": 8}) for name in "abc")
    cordoned["spec"] = {"unschedulable": True}
    dead["spec"] = {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}
    stack.load_member("east", [good, cordoned, dead])
    stack.decide(binding())
    [item] = run("top", "-o", "json").json["items"]
    gpus = item["resources"]["nvidia.com/gpu"]
    assert (gpus["allocatable"], gpus["unusable"], gpus["free"]) == (24, 16, 8)
