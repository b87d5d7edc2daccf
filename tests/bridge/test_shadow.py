"""A shadow under the read-only account of `deploy/`. The test plays karmada-scheduler's part."""

import json
import re
import signal

import pytest

from moorage.kube.connection import Connection, KubeError
from tests.support import manifests
from tests.support.karmada import (
    APPLIED,
    binding,
    cluster,
    deployment,
    divided,
    output,
    placed_by_karmada,
)
from tests.support.live import held_pods
from tests.support.overrides import CPU, override, patch
from tests.support.servers import eventually
from tests.support.stack import kill


def decide(karmada, name, clusters):
    """Write a decision as karmada-scheduler does: the spec, the status, then the generation."""
    before = karmada.binding(name)
    after = placed_by_karmada(json.loads(json.dumps(before)), clusters)
    applied = {"annotations": {APPLIED: after["metadata"]["annotations"][APPLIED]}}
    change = {"metadata": applied, "spec": {"clusters": after["spec"]["clusters"]}}
    written = karmada.patch("ResourceBinding", name, change, "shop")
    for state in (before, written):
        observed = {"schedulerObservedGeneration": state["metadata"]["generation"]}
        karmada.report(name, **after["status"] | observed)


def differences(stack, shadow):
    return dict(re.findall(r"^shop/(\S+): (.*)$", output(stack, shadow), re.MULTILINE))


def final_tally(stack, shadow):
    kill(shadow, signal.SIGTERM)
    assert shadow.wait(30) == 0
    return re.findall(r"same=\d+ different=\d+", output(stack, shadow))[-1]


def test_it_decides_from_the_state_before_karmadas_decision_and_writes_nothing(karmada, stack):
    karmada.add(cluster("a", cpu=100), cluster("b", cpu=100))
    stack.load_member("b", [manifests.node(cpu=100)])
    stack.decide(manifests.binding("live", replicas=100, schedulerName="nobody"))
    assert held_pods(stack, "b") == 100
    karmada.add(placed_by_karmada(binding("scaled", replicas=4), {"a": 4}))
    shadow = karmada.start_bridge(stack, "--shadow")
    eventually(lambda: "same=1" in output(stack, shadow))
    results = stack.store.redis.xlen(stack.store.key("results"))

    karmada.add(binding("agreed", replicas=4), binding("odd", replicas=4, placement=divided()))
    decide(karmada, "agreed", {"a": 2, "b": 2})
    karmada.edit("scaled", replicas=6)
    decide(karmada, "scaled", {"a": 5, "b": 1})
    karmada.edit("scaled", clusters=[{"name": "a", "replicas": 3}, {"name": "b", "replicas": 1}])
    decide(karmada, "scaled", {"a": 4, "b": 2})
    decide(karmada, "odd", {"a": 4})
    written = karmada.list("ResourceBinding")

    found = eventually(lambda: differences(stack, shadow))
    assert found.keys() == {"odd"}
    assert found["odd"].startswith("Karmada Success {a:4}, Moorage would decide Success {a:2, b:2}")
    assert final_tally(stack, shadow) == "same=4 different=1"
    assert karmada.list("ResourceBinding") == written
    assert karmada.events("odd") == []
    assert stack.store.redis.xlen(stack.store.key("results")) == results
    assert [each.key for each in stack.client.bindings()] == ["shop/live"]


def test_it_says_why_it_differs(karmada, stack):
    zones = {"a": "east", "b": "east", "c": "west"}
    karmada.add(*(cluster(name, zones=[zone]) for name, zone in zones.items()))
    stack.load_member("c", [manifests.node(f"n{n}", cpu=1) for n in range(8)])
    spread = [
        {"spreadByField": "zone", "minGroups": 2, "maxGroups": 2},
        {"spreadByField": "cluster", "minGroups": 2, "maxGroups": 2},
    ]
    zoned = binding("zoned", placement={"spreadConstraints": spread})
    only_c = binding("large", cpu=2)
    only_c["spec"]["placement"]["clusterAffinity"] = {"clusterNames": ["c"]}
    karmada.add(placed_by_karmada(zoned, {"a": 1, "b": 1}), only_c)
    shadow = karmada.start_bridge(stack, "--shadow")
    eventually(lambda: differences(stack, shadow))
    decide(karmada, "large", {"c": 1})
    strict = {"moorage/strict": "true"}
    karmada.add(binding("strict", replicas=30, placement=divided(), annotations=strict))
    decide(karmada, "strict", {"a": 10, "b": 10, "c": 10})

    eventually(lambda: len(differences(stack, shadow)) == 3)
    found = differences(stack, shadow)
    assert "on takeover Success {a:1, c:1}. Why: Moorage spreads by zone" in found["zoned"]
    assert "on the nodes of watched members: c:0" in found["large"]
    assert "Unschedulable {}. Why: a moorage/ annotation" in found["strict"]


def test_it_needs_no_redis(karmada, stack, tmp_path):
    karmada.add(cluster("a"), placed_by_karmada(binding(replicas=2), {"gone": 2}))
    shadow = karmada.start_bridge(stack, "--shadow", f"--redis=unix://{tmp_path}/none")
    assert "no longer exist: gone" in eventually(lambda: differences(stack, shadow))["web"]


def test_it_warns_of_what_would_happen_next_and_can_gate_a_switch(karmada, stack):
    karmada.add(cluster("a"), cluster("b"), cluster("c"))
    stack.load_member("a", [manifests.node(f"n{n}", cpu=1) for n in range(8)])
    for name, member, cpu in (
        ("large", "a", 2),
        ("patched", "b", 1),
        ("fine", "b", 1),
        ("full", "c", 9),
    ):
        made = binding(name, cpu=cpu)
        made["spec"]["placement"]["clusterAffinity"] = {"clusterNames": [member]}
        karmada.add(deployment(name, cpu), placed_by_karmada(made, {member: 1}))
    karmada.add(override(patch(CPU, "9"), select={"name": "patched"}))
    for member in "ab":
        name = {"name": f"karmada-scheduler-estimator-{member}", "namespace": "karmada-system"}
        spec = {"type": "ExternalName", "externalName": "localhost"}
        karmada.create({"kind": "Service", "metadata": name, "spec": spec})

    def gate(*flags):
        shadow = karmada.start_bridge(stack, "--shadow", "--duration=1", *flags)
        status = shadow.wait(60)
        return (
            status,
            dict(re.findall(r"^warning: (\S+) (.*)$", output(stack, shadow), re.M)),
            shadow,
        )

    status, warned, shadow = gate()
    assert (status, warned.keys()) == (1, {"shop/large", "shop/patched", "b"})
    assert "could not grow" in warned["shop/large"]
    assert "watched members: a:0" in warned["shop/large"]
    assert "override policies" in warned["shop/patched"]
    assert "4 the same, 0 changed on takeover, 0 decided otherwise, 2 could" in output(
        stack, shadow
    )

    karmada.delete("Service", namespace="karmada-system")
    for name in ("large", "patched"):
        karmada.delete("ResourceBinding", name, "shop")
    assert gate()[:2] == (0, {})
    assert gate("--enable-scheduler-estimator")[1].keys() == {"b", "c"}


def test_its_account_cannot_write(karmada):
    karmada.add(binding())
    connection = Connection(str(karmada.account("moorage-shadow")))
    path = karmada.path("ResourceBinding", "web", "shop")
    for target in (path, f"{path}/status"):
        with pytest.raises(KubeError, match="403"):
            connection.request("PATCH", target, {})
    connection.close()
