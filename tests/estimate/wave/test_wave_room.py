import random

import pytest

from moorage.estimate.room.sets import counting
from moorage.estimate.wave.kept_room import KeptRoom
from moorage.estimate.wave.wave_room import WaveRoom
from tests.support.rooms import (
    ESTIMATOR,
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
WEB, DB = {"app": "web"}, {"app": "db"}
GPU = "nvidia.com/gpu"
POOLED = summary({"cpu": 30, "memory": "60Gi", "pods": 40})
DEMANDS = [
    ONE,
    replica(cpu="700m", memory="5Gi"),
    replica(cpu=None),
    replica(extra={GPU: 1}),
    replica(cpu=2, namespace="free"),
    replica(WEB, nodeSelector={"zone": "x"}),
    replica(WEB, topologySpreadConstraints=[spread("zone")]),
    replica(DB, affinity=avoiding(term())),
    replica(affinity=beside(term("zone", "db"))),
    replica(ports=[80]),
    set_of((TWO, 1), (ONE, 3)),
]


def random_fleet(seed):
    rng = random.Random(seed)

    def nodes():
        return [
            node(
                f"n{i}",
                rng.choice([4, 7, 16]),
                pods=rng.choice([5, 30]),
                labels={"zone": rng.choice("xy")},
                extra={GPU: rng.choice([0, 2])},
            )
            for i in range(6)
        ]

    return [
        Live(*nodes(), pod("p", "n0", affinity=avoiding(term()), cpu=9), name="a"),
        Live(*nodes(), quota({"cpu": rng.choice([9, 90]), "pods": 25}), name="b"),
        Live(name="c", facts=POOLED),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_rooms_equal_a_fresh_count_after_any_takes(seed):
    rng, cached, stored = random.Random(seed), random_fleet(seed), random_fleet(seed)
    wave, placed = ledger(cached, *DEMANDS), {}
    before = [member.count(demand) for member in cached for demand in DEMANDS]
    for _ in range(25):
        name = f"b{rng.randrange(12)}"
        demand, current = placed.get(name, (rng.choice(DEMANDS), {}))
        asked = claim(name, demand, current, [m.name for m in stored if name in m.holds])
        most = 1 if demand.is_set else 5
        targets = {
            cluster: units
            for cluster, room in rooms_in(wave, asked).items()
            if (units := rng.randint(0, min(most, room + current.get(cluster, 0))))
        }
        changes = wave.take(asked, targets, must_fit=True)
        placed[name] = demand, targets
        for member in stored:
            if member.name in changes:
                member.store(name, changes[member.name])
            pods = targets.get(member.name, 0) * sum(each for _, each in demand.parts)
            assert sum(member.held(name).values()) == pods
            assert overdrafts(member, member.digest.facts() | POOLED) == []
        for other in rng.sample(DEMANDS, 4):
            fresh = {member.name: ESTIMATOR.count(member, other) for member in stored}
            assert rooms_in(wave, claim("new", other)) == fresh
    assert [member.count(demand) for member in cached for demand in DEMANDS] == before


@pytest.mark.parametrize("slots", [7, 500])
def test_rooms_on_grades_equal_a_fresh_count(slots):
    grades = [({"cpu": 3, "memory": "8Gi"}, 4), ({"cpu": 8, "memory": "16Gi"}, 2)]
    cached, stored = (Live(facts=summary({"cpu": 20, "pods": slots}, grades=grades)) for _ in "ab")
    wave = ledger([cached], *DEMANDS)
    for name in "xyz":
        stored.store(name, wave.take(claim(name, ONE), {"a": 2}, True)["a"])
        for demand in DEMANDS:
            assert rooms_in(wave, claim("new", demand)) == {"a": stored.count(demand)}


def test_many_distinct_node_claims_are_all_kept_exact():
    member = Live(*[node(f"n{i}", labels={"rack": str(i)}) for i in range(40)])
    demands = [replica(nodeSelector={"rack": str(i)}) for i in range(40)]
    wave = ledger([member], ONE, *demands)
    wave.take(claim("web", ONE), {"a": 40}, True)
    assert [rooms_in(wave, claim("new", demand)) for demand in demands] == [{"a": 3}] * 40


@pytest.mark.parametrize("scale", [1, 100])
def test_pods_are_held_on_the_emptiest_nodes(scale):
    sizes = {"cpu": 8 * scale, "pods": 1000}
    used = [pod("p", "a", cpu=4 * scale), pod("q", "b", cpu=scale)]
    member = Live(*[node(name, **sizes) for name in "abc"], *used)
    member.place("web", ONE, 5 * scale)
    assert member.held("web") == {"b": 2 * scale, "c": 3 * scale}


def test_an_emptier_node_that_lacks_a_resource_is_passed_over():
    member = Live(node("a"), node("b", extra={GPU: 2}), pod("p", "b"))
    member.place("job", replica(extra={GPU: 1}), 2)
    assert member.held("job") == {"b": 2}


def test_a_billion_replicas_are_held_on_a_summary():
    member = Live(facts=summary({"cpu": "2G", "pods": "2G"}))
    assert member.place("web", ONE, 10**9)
    assert member.count(ONE) == 10**9


def test_a_set_that_spreading_would_strand_is_packed():
    member = Live(node("a", 4), node("b", 3))
    assert member.place("job", set_of((replica(cpu=3), 1), (FOUR, 1)), 1)
    assert member.held("job") == {"a": 1, "b": 1}


def test_only_clusters_that_are_asked_about_are_loaded_and_silent_ones_have_no_room():
    members, loaded = {name: Live(node("n"), name=name) for name in "acd"}, set()

    def load(name):
        loaded.add(name)
        return members[name]

    wave = WaveRoom(ESTIMATOR, load, [ONE], {"a": [4], "b": [4], "c": [None], "d": []}, silent="b")
    asked = claim("web", ONE, held_in=["gone"])
    assert wave.column(asked, "abc").tolist() == [4, -1, -1, -1]
    changes = wave.take(asked, {"a": 1, "c": 1}, True)
    assert (changes["a"].pods, changes["gone"], len(changes)) == (1, None, 2)
    assert loaded == {"a", "c"}
    assert rooms_in(wave, claim("db", ONE)) == {"a": 3, "d": 4}


def test_an_answer_from_other_facts_is_counted_again():
    wave = WaveRoom(ESTIMATOR, lambda _: Live(node("n")), [ONE], {"a": [0]}, outdated="a")
    assert rooms_in(wave, claim("web", ONE)) == {"a": 4}


def test_a_set_is_not_packed_exactly_where_there_is_room_for_plenty(monkeypatch):
    monkeypatch.setattr(counting, "best_sets", None)
    member, demand = Live(*[node(f"n{i}", 7) for i in range(100)]), set_of((ONE, 2), (FOUR, 1))
    wave = WaveRoom(ESTIMATOR, lambda _: member, [demand], {"a": []})
    assert rooms_in(wave, claim("job", demand)) == {"a": 100}
    assert wave.take(claim("job", demand), {"a": 1}, True)["a"].pods == 3


def test_a_stale_count_takes_nothing_anywhere_and_is_corrected():
    members = {"a": Live(node("n", 2)), "b": Live(node("n"), name="b")}
    wave = WaveRoom(ESTIMATOR, members.get, [ONE], {"a": [4], "b": [4]})
    assert wave.take(claim("web", ONE), {"b": 4, "a": 4}, True) is None
    assert rooms_in(wave, claim("db", ONE)) == {"a": 2, "b": 4}


def test_a_strategy_that_ignores_room_holds_what_fits():
    member = Live(node("a"), quota({"pods": 3}))
    assert member.place("web", ONE, 10, must_fit=False)
    assert member.holds["web"].debits == {
        "load/a": {"cpu": 3000, "pods": 3},
        "quota/shop/budget": {"pods": 3},
    }


def test_scaling_holds_only_what_is_added_and_lets_go_of_that_first():
    member = Live(node("a", 20))
    for current, units, held in [(4, 10, 6), (10, 12, 8), (12, 7, 3), (7, 4, 0)]:
        assert member.place("web", ONE, units, current)
        assert member.count(ONE) == 20 - held


def test_a_decision_that_was_never_recorded_is_not_counted_twice():
    member = Live(node("a"))
    member.place("web", ONE, 3)
    member.report(pod("web-0", "a", "web"))
    again = claim("web", ONE, held_in=["a"])
    wave = ledger([member], ONE)
    assert rooms_in(wave, again) == {"a": 4}
    assert wave.take(again, {"a": 3}, True) == {"a": member.holds["web"]}


def test_a_hold_follows_its_binding_into_a_new_shape():
    member = Live(node("a", 8))
    member.place("web", ONE, 3)
    assert rooms_in(ledger([member], TWO), claim("web", TWO, {"a": 3}, ["a"])) == {"a": 1}
    assert member.place("web", TWO, 4, current=3)
    assert member.count(ONE) == 0


def test_own_pods_that_are_there_already_are_not_held_again():
    own = [pod("web-0", "a", "web"), pod("web-1", owner="web")]
    member = Live(node("a"), quota({"pods": 3}), *own)
    assert member.place("web", ONE, 3)
    assert member.holds["web"].debits == {
        "load/a": {"cpu": 2000, "pods": 2},
        "quota/shop/budget": {"pods": 1},
    }


def test_replaced_pods_free_their_real_size_on_nodes_and_quotas():
    own = [pod(f"web-{i}", "a", "web", cpu=2) for i in range(2)]
    member = Live(node("a", 10), quota({"cpu": 9}), pod("other", "a"), *own)
    wave, bigger = ledger([member], TWO, FOUR), claim("web", FOUR, {"a": 2}, replacing=True)
    assert not wave.runs_another_shape(claim("web", TWO, {"a": 2}))
    assert wave.runs_another_shape(bigger)
    assert rooms_in(wave, bigger) == {"a": 2}
    assert not member.place("web", FOUR, 3, current=2, replacing=True)

    assert member.place("web", FOUR, 2, current=2, replacing=True)
    assert overdrafts(member, member.digest.facts()) == []
    member.report(gone=own)
    assert member.holds["web"].debits["load/a"] == {"cpu": 8000, "pods": 2}
    assert member.count(ONE) == 0


def test_partly_freed_room_is_kept_on_the_nearest_node_only():
    member = Live(node("a"), node("b"), pod("p", "a", cpu=1), pod("q", "b", cpu=2))
    wave = ledger([member], ONE, FOUR)
    KeptRoom(wave, lambda _: ()).keep(claim("urgent", FOUR), {"a": 1})
    assert rooms_in(wave, claim("small", ONE)) == {"a": 2}
    assert member.count(ONE) == 5


def test_room_kept_on_a_quota_does_not_block_other_namespaces():
    elsewhere = replica(namespace="free")
    wave = ledger([Live(node("a", 20), quota({"cpu": 5}, {"cpu": 2}))], ONE, FOUR, elsewhere)
    KeptRoom(wave, lambda _: ()).keep(claim("urgent", FOUR), {"a": 1})
    assert [rooms_in(wave, claim("small", d)) for d in (ONE, elsewhere)] == [{"a": 0}, {"a": 16}]


@pytest.mark.parametrize("grades", [[], [({"cpu": 1}, 3)]])
def test_room_is_kept_on_a_summary_only_for_what_could_ever_fit(grades):
    member = Live(facts=summary({"cpu": 6, "pods": 9}, {"cpu": 3}, grades))
    wave = ledger([member], ONE, FOUR)
    assert KeptRoom(wave, lambda _: ()).if_empty(claim("urgent", FOUR), "a") == 1
    KeptRoom(wave, lambda _: ()).keep(claim("urgent", FOUR), {"a": 1})
    assert rooms_in(wave, claim("small", ONE)) == {"a": 0}
