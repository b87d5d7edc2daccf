import random
from functools import cache

import pytest

from tests.support.rooms import (
    HOST,
    Live,
    avoiding,
    beside,
    namespace,
    node,
    pod,
    replica,
    spread,
    term,
)

WEB, DB = {"app": "web"}, {"app": "db"}


def zoned(*others, a=4, b=4, c=4):
    """Nodes a and b are in one zone, c in another."""
    x, y = {"zone": "x"}, {"zone": "y"}
    return Live(node("a", a, labels=x), node("b", b, labels=x), node("c", c, labels=y), *others)


@pytest.mark.parametrize(
    ("port", "count"),
    [
        ({"hostPort": 80}, 0),
        ({"hostPort": 80, "hostIP": "0.0.0.0"}, 0),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, 0),
        ({"hostPort": 80, "hostIP": "10.0.0.2"}, 1),
        ({"hostPort": 80, "protocol": "UDP"}, 1),
        ({"containerPort": 80}, 3),
    ],
)
def test_host_ports_clash_by_number_protocol_and_address(port, count):
    member = Live(node("a"), pod("p", "a", ports=[{"hostPort": 80, "hostIP": "10.0.0.1"}]))
    assert member.count(replica(ports=[port])) == count


@pytest.mark.parametrize(
    ("scope", "count"),
    [
        ({}, 12),
        ({"namespaces": ["data"]}, 4),
        ({"namespaceSelector": {}}, 4),
        ({"namespaceSelector": {"matchLabels": {"team": "dba"}}}, 4),
        ({"namespaceSelector": {"matchLabels": {"team": "other"}}}, 12),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "data"}}}, 4),
    ],
)
def test_a_term_looks_only_in_its_namespaces(scope, count):
    db = pod("db", "a", labels=DB, namespace="data", cpu=None)
    member = zoned(db, namespace("data", team="dba"))
    assert member.count(replica(affinity=avoiding(term("zone", "db", **scope)))) == count


def test_a_resident_repels_with_a_selector_that_names_no_value():
    rule = term(labelSelector={"matchExpressions": [{"key": "app", "operator": "Exists"}]})
    member = zoned(pod("db", "a", affinity=avoiding(rule), cpu=None))
    assert (member.count(replica(WEB)), member.count(replica())) == (8, 12)


def test_a_node_outside_every_domain_is_free_of_anti_affinity():
    assert zoned(node("d")).count(replica(WEB, affinity=avoiding(term("zone")))) == 2 + 4


def test_pods_that_keep_together_count_on_the_worst_start_until_one_has_landed():
    member, together = zoned(), replica(WEB, affinity=beside(term("zone")))
    assert member.count(together) == 4
    assert member.count(replica(DB, affinity=beside(term("zone")))) == 0
    member.report(pod("first", "a", labels=WEB))
    assert member.count(together) == 7


def test_one_pod_must_meet_all_affinity_terms():
    member = zoned(pod("p", "a", labels=WEB), pod("q", "a", labels=DB))
    assert member.count(replica(affinity=beside(term("zone"), term("zone", "db")))) == 0


def test_a_new_revision_ignores_old_pods_and_a_scale_up_does_not():
    member = zoned(pod("old", "a", labels=WEB | {"pod-template-hash": "5d9"}))
    apart = avoiding(term(matchLabelKeys=["pod-template-hash"]))
    assert member.count(replica(WEB, cpu=2, affinity=apart)) == 3
    assert member.count(replica(WEB, cpu=1, affinity=apart)) == 2


def test_label_keys_narrow_a_term_to_the_same_or_to_other_values():
    member = zoned(pod("p", "a", labels=WEB | {"tenant": "x"}, cpu=None))
    others = avoiding(term(mismatchLabelKeys=["tenant"]))
    assert member.count(replica(WEB | {"tenant": "x"}, affinity=others)) == 12
    assert member.count(replica(WEB | {"tenant": "y"}, affinity=others)) == 8


def test_spread_counts_unusable_domains_as_its_policies_say():
    member = zoned(node("d", labels={"zone": "z"}, taints=[{"key": "k", "effect": "NoSchedule"}]))

    def count(selector=None, **policy):
        rules = [spread("zone", **policy)]
        return member.count(replica(WEB, topologySpreadConstraints=rules, nodeSelector=selector))

    assert (count(), count(nodeTaintsPolicy="Honor")) == (2, 9)
    assert (count({"zone": "x"}), count({"zone": "x"}, nodeAffinityPolicy="Ignore")) == (8, 1)


def test_spread_over_other_pods_closes_only_domains_that_are_past_the_skew():
    member = zoned(pod("p", "a", labels=WEB, cpu=None))
    demand = replica(DB, topologySpreadConstraints=[spread("zone")])
    assert member.count(demand) == 12
    member.report(pod("q", "a", labels=WEB, cpu=None, leaving=True))
    assert member.count(demand) == 12
    member.report(pod("r", "b", labels=WEB, cpu=None))
    assert member.count(demand) == 4


def test_spreading_over_zones_and_nodes_at_once_is_counted_closely():
    rules = [spread("zone"), spread(HOST)]
    member = zoned(node("d", labels={"zone": "y"}))
    assert member.count(replica(WEB, topologySpreadConstraints=rules)) == 16


def fewest_over_every_order(nodes, skews, apart):
    """Try every order in which a scheduler could fill `nodes`: labels, room and resident pods."""

    def takes(added, index):
        def by_domain(key):
            totals = dict.fromkeys((labels[key] for labels, _, _ in nodes), 0)
            for (labels, _, there), more in zip(nodes, added, strict=True):
                totals[labels[key]] += there + more
            return totals

        labels, room, _ = nodes[index]
        return (
            added[index] < room
            and all(by_domain(key)[labels[key]] == 0 for key in apart)
            and all(
                by_domain(key)[labels[key]] + 1 - min(by_domain(key).values()) <= skew
                for key, skew in skews.items()
            )
        )

    @cache
    def fewest(added):
        moves = [i for i in range(len(nodes)) if takes(added, i)]
        after = [(*added[:i], added[i] + 1, *added[i + 1 :]) for i in moves]
        return min(map(fewest, after), default=sum(added))

    return fewest((0,) * len(nodes))


@pytest.mark.parametrize("seed", range(6))
def test_no_order_of_scheduling_places_fewer_pods_than_are_counted(seed):
    rng = random.Random(seed)
    for _ in range(50):
        nodes = [
            (
                {HOST: f"n{i}", "zone": rng.choice("xyz"), "rack": rng.choice("pq")},
                rng.randint(0, 4),
                int(rng.random() < 0.2),
            )
            for i in range(rng.randint(2, 5))
        ]
        keys = rng.sample([HOST, "zone", "rack"], rng.randint(1, 3))
        apart = keys[: rng.choice([0, 0, 1, 2])]
        skews = {key: rng.randint(1, 2) for key in keys if key not in apart}
        member = Live(
            *[node(labels[HOST], room, labels=labels) for labels, room, _ in nodes],
            *[pod(n[HOST], n[HOST], labels=WEB, cpu=None) for n, _, there in nodes if there],
        )
        demand = replica(
            WEB,
            affinity=avoiding(*map(term, apart)),
            topologySpreadConstraints=[spread(key, skew) for key, skew in skews.items()],
        )
        count, fewest = member.count(demand), fewest_over_every_order(nodes, skews, apart)
        assert count == fewest if len(keys) == 1 else min(fewest, 1) <= count <= fewest
        assert member.place("web", demand, count)


def test_two_bindings_are_not_promised_one_host_port():
    member = zoned()
    assert member.place("web", replica(ports=[80]), 2)
    assert not member.place("other", replica(cpu=2, ports=[80]), 2)
    assert member.place("other", replica(cpu=2, ports=[80]), 1)
    assert (member.held("web"), member.held("other")) == ({"a": 1, "b": 1}, {"c": 1})
    assert "TCP/80" in set(member.holds["web"].marks) & set(member.holds["other"].watches)


@pytest.mark.parametrize("order", [1, -1])
def test_bindings_that_repel_are_not_promised_one_zone_whichever_comes_first(order):
    member = zoned()
    first, second = [replica(WEB), replica(DB, affinity=avoiding(term("zone")))][::order]
    member.place("first", first, 1)
    assert member.count(second) == 4
    member.store("first", None)
    assert member.count(second) == 12


def test_held_pods_attract_and_spread_like_running_ones():
    member = zoned()
    member.place("web", replica(WEB, topologySpreadConstraints=[spread("zone")]), 4)
    assert member.held("web") == {"a": 1, "b": 1, "c": 2}
    assert member.count(replica(affinity=beside(term()))) == 8


def test_a_spread_over_nodes_does_not_hide_the_room_that_crossing_rules_leave():
    """Pods keep coming at least until one of the six crossings has a pod on its twenty nodes."""
    labels = [{"zone": "xyz"[n % 3], "rack": "ab"[n % 2]} for n in range(120)]
    member = Live(*(node(f"n{n}", labels=own) for n, own in enumerate(labels)))
    rules = [spread(key) for key in ("zone", "rack", "kubernetes.io/hostname")]
    assert member.count(replica({"app": "web"}, topologySpreadConstraints=rules)) >= 20
