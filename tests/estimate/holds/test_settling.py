import random

import pytest

from moorage.api.member import LimitRange
from moorage.estimate.holds.settling import settle
from tests.support.rooms import (
    Live,
    avoiding,
    beside,
    claim,
    ledger,
    node,
    overdrafts,
    pod,
    quota,
    replica,
    rooms_in,
    set_of,
    spread,
    summary,
    term,
)

ONE, TWO, FOUR = replica(cpu=1), replica(cpu=2), replica(cpu=4)
WEB = {"app": "web"}


@pytest.mark.parametrize("settling", [1, 0.3])
@pytest.mark.parametrize("seed", range(5))
def test_room_for_a_hundred_admits_exactly_a_hundred_wherever_the_pods_land(seed, settling):
    rng = random.Random(seed)
    member = Live(*[node(f"n{i}", 5) for i in range(50)])
    slots = [f"n{i}" for i in range(50)] * 2
    rng.shuffle(slots)
    admitted, landing = 0, []
    for step in range(300):
        wanted = rng.randint(1, 3)
        if member.count(TWO) >= wanted and rng.random() < 0.3:
            assert member.place(f"b{step}", TWO, wanted)
            admitted += wanted
            landing += [(f"b{step}-{i}", f"b{step}") for i in range(wanted)]
        if landing and rng.random() < 0.5:
            name, owner = landing.pop(rng.randrange(len(landing)))
            member.report(pod(name, slots.pop(), owner, cpu=2), settling=False)
            for binding, hold in settle(member).items():
                # A move may be lost to a race with a commit. A release never is.
                if binding == owner or rng.random() < settling:
                    member.store(binding, hold)
        assert member.count(TWO) == 100 - admitted
    assert admitted == 100


def test_a_pod_takes_over_its_quota_when_it_exists_and_its_node_when_it_is_bound():
    member = Live(node("a"), node("b"), quota({"pods": 5}))
    member.place("web", ONE, 2)

    member.report(pod("web-0", owner="web"))
    assert member.holds["web"].debits["quota/shop/budget"] == {"pods": 1}
    assert (member.held("web"), member.count(ONE)) == ({"a": 1, "b": 1}, 3)

    member.report(pod("web-0", "a", "web"))
    assert (member.held("web"), member.count(ONE)) == ({"b": 1}, 3)

    member.report(pod("web-1", "a", "web"))
    assert (member.holds, member.count(ONE)) == ({}, 3)


def test_another_owners_pods_release_nothing_whatever_their_labels():
    member = Live(node("a"))
    member.place("web", replica(WEB), 2)
    member.report(pod("twin-0", "a", "twin", labels=WEB))
    assert member.held("web") == {"a": 2}


def test_a_quota_that_appears_later_is_held_too():
    member = Live(node("a"))
    member.place("web", ONE, 2)
    member.report()
    member.report(quota({"pods": 3}))
    assert member.count(ONE) == 1


def test_each_part_of_a_set_is_released_by_pods_of_its_size():
    member = Live(node("a", 8))
    member.place("job", set_of((FOUR, 1), (ONE, 2)), 1)
    member.report(pod("worker", "a", "job"))
    assert [part.pods for part in member.holds["job"].parts] == [1, 1]


def test_a_spread_pod_releases_the_hold_in_its_own_zone():
    zones = {"a": "x", "b": "y", "c": "x"}
    member = Live(*[node(name, labels={"zone": zone}) for name, zone in zones.items()])
    member.place("web", replica(WEB, topologySpreadConstraints=[spread("zone")]), 2)
    member.report(pod("web-0", "c", "web", labels=WEB))
    assert member.held("web") == {"b": 1}


@pytest.mark.parametrize(
    ("spec", "change"),
    [
        ({}, pod("intruder", "a", cpu=4)),
        ({}, node("a", unschedulable=True)),
        ({}, node("a", taints=[{"key": "k", "effect": "NoExecute"}])),
        ({}, pod("hermit", "a", affinity=avoiding(term()))),
        ({"ports": [80]}, pod("server", "a", ports=[80])),
        ({"affinity": avoiding(term(app="db"))}, pod("db", "a", labels={"app": "db"})),
    ],
)
def test_a_displaced_hold_moves(spec, change):
    member = Live(node("a"), node("b"))
    member.place("web", replica(WEB, **spec), 1)
    member.report()
    assert member.held("web") == {"a": 1}
    member.report(change)
    assert member.held("web") == {"b": 1}
    assert settle(member) == {}


def test_a_hold_follows_the_pod_that_it_must_be_beside():
    member = Live(node("a"), node("b"), pod("p", "a", labels=WEB), pod("q", "b", labels=WEB))
    member.place("sidekick", replica(affinity=beside(term())), 1)
    member.report()
    member.report(gone=[pod("p")])
    assert member.held("sidekick") == {"b": 1}


@pytest.mark.parametrize(
    "loss", [{"gone": [node("a")]}, {"objects": [node("a", unschedulable=True)]}, {}]
)
def test_a_hold_that_cannot_move_keeps_freed_room_until_it_fits(loss):
    others = [pod(f"p{i}", "b", cpu=2) for i in range(2)]
    member = Live(node("a"), node("b"), *others)
    member.place("big", FOUR, 1)
    intruder = [] if loss else [pod("intruder", "a", cpu=4)]
    member.report(*loss.get("objects", intruder), gone=loss.get("gone", ()))

    member.report(gone=others[:1])
    assert (member.held("big"), member.count(ONE)) == ({"a": 1}, 0)
    member.report(gone=others[1:])
    assert (member.held("big"), member.count(ONE)) == ({"b": 1}, 0)
    assert not member.holds["big"].stranded


def test_room_that_another_hold_gives_up_goes_to_the_displaced_first():
    member = Live(node("a"), node("b"))
    member.place("first", FOUR, 1)
    member.place("second", FOUR, 1)
    member.report(pod("intruder", "a", cpu=4))
    member.store("second", None)
    assert member.count(ONE) == 0


def test_holds_on_a_summary_move_to_nodes_once_those_are_known():
    member = Live(facts=summary({"cpu": 100, "pods": 100}))
    member.place("web", TWO, 3)
    member.report(node("a"), node("b"))
    assert (member.held("web"), member.count(TWO)) == ({"a": 2, "b": 1}, 1)


def test_settling_changes_nothing_until_its_result_is_stored():
    member = Live(node("a"))
    member.place("web", ONE, 1)
    member.report(pod("web-0", "a", "web"), settling=False)
    assert settle(member) == settle(member) == {"web": None}
    assert member.held("web") == {"a": 1}


def random_change(rng):
    name = f"n{rng.randrange(5)}"
    if (kind := rng.random()) < 0.25:
        zone = {"zone": rng.choice("xy")}
        return node(name, rng.choice([4, 9]), labels=zone, unschedulable=rng.random() < 0.2)
    if kind < 0.35:
        return quota({"cpu": rng.choice([8, 30])})
    on, owner, cpu = rng.choice(["", name, name]), f"b{rng.randrange(6)}", rng.choice([1, 2, 4])
    return pod(f"p{rng.randrange(10)}", on, owner, WEB, cpu=cpu)


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_a_commit_accepts_what_was_counted_and_a_reload_counts_the_same(seed):
    rng, pooled = random.Random(seed), summary({"cpu": 20, "pods": 50})
    demands = [
        *(ONE, TWO, FOUR),
        replica(WEB, affinity=avoiding(term())),
        replica(WEB, cpu=2, topologySpreadConstraints=[spread("zone")]),
        set_of((FOUR, 1), (ONE, 2)),
    ]
    member, placed = Live(facts=pooled), {}
    for _ in range(40):
        change = [random_change(rng)]
        member.report(*change) if rng.random() < 0.7 else member.report(gone=change)

        name, demand = f"b{rng.randrange(6)}", rng.choice(demands)
        current, old = placed.get(name, 0), member.holds.get(name)
        replacing = current > 0 and rng.random() < 0.3
        asked = claim(name, demand, {"a": current}, ["a"] if old else [], replacing)
        most = rooms_in(ledger([member], demand), asked)["a"] + (0 if replacing else current)
        placed[name] = rng.randint(0, min(most, 1 if demand.is_set else 4))
        assert member.place(name, demand, placed[name], current, replacing=replacing)
        facts = member.digest.facts() | pooled
        if new := member.holds.get(name):
            had = old.debits if old else {}
            for account, resource in overdrafts(member, facts):
                before = had.get(account, {}).get(resource, 0)
                assert new.debits.get(account, {}).get(resource, 0) <= before

        reloaded = Live(facts=facts)
        for binding in sorted(member.holds, reverse=True):
            reloaded.store(binding, member.holds[binding])
        assert reloaded.count(demand) == member.count(demand)


@pytest.mark.parametrize(
    ("default", "exists", "room"), [(3, 0, 2), (3, 1, 2), (1, 0, 6), (1, 1, 4)]
)
def test_a_hold_takes_the_size_that_its_pods_will_now_be_admitted_with(default, exists, room):
    def defaults(cpu):
        limits = [{"type": "Container", "defaultRequest": {"cpu": cpu}}]
        metadata = {"name": "defaults", "namespace": "shop"}
        return LimitRange.parse({"metadata": metadata, "spec": {"limits": limits}})

    member = Live(node("a", 8), defaults(2))
    member.place("web", replica(cpu=None), 2)
    member.report(defaults(default), *[pod("web-0", owner="web", cpu=2)] * exists)
    assert member.count(replica(cpu=1)) == room
