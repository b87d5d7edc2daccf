"""The rules that are always on, where the recorded cases do not reach."""

import pytest

from moorage.place.decision import Rules, Situation
from moorage.place.steps.decide import candidates, rejections
from tests.support.placing import (
    AGGREGATED,
    DEAD,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    after,
    binding,
    by,
    components,
    decided,
    edited,
    fleet,
    placed,
    static,
    term,
)

NINES = dict.fromkeys("abcd", 9)
GROUPED = {
    "region": lambda value: {"region": value},
    "provider": lambda value: {"provider": value},
    "zone": lambda value: {"zones": [value, "shared"]},
    "rack": lambda value: {"labels": {"rack": value}},
}


def grouped(way="region", **values):
    return fleet("abcd", **{name: GROUPED[way](value) for name, value in values.items()})


def job(strategy=AGGREGATED, **fields):
    return binding(
        0, strategy, spread=[by("cluster", 1, 1)], components=components(x=1, y=2), **fields
    )


def test_each_filter_says_why_and_some_spare_current_targets():
    specs = {name: {"region": "r"} for name in "abcefg"}
    specs["a"]["status"] = {"apiEnablements": []}
    specs["b"]["taints"] = DEAD
    specs["f"]["metadata"] = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    clusters = fleet("abcdefg", **specs)
    situation = Situation({}, groups={"anti-affinity/shop/db": {"shop/other": {"g"}}})
    fields = {
        "placement": {"clusterAffinity": {"exclude": ["c"]}},
        "spread": [by("region")],
        "gracefulEvictionTasks": [{"fromCluster": "e"}],
        "workloadAffinityGroups": {"antiAffinityGroup": "db"},
    }

    def filters(**more):
        found = rejections(binding(7, **fields, **more), clusters, situation)
        return {name: rejection.filter for name, rejection in found.items()}

    always = {"c": "Affinity", "d": "Topology", "e": "Eviction", "f": "Eviction"}
    assert filters() == always | {"a": "API", "b": "Taints", "g": "WorkloadGroups"}
    assert filters(on=dict.fromkeys("abcdefg", 1)) == always


def test_no_cluster_fit_counts_the_reasons():
    subject = binding(1, placement={"clusterAffinity": {"clusterNames": ["a"]}})
    assert decided(subject, {}, fleet("abc", a={"taints": DEAD})).message == (
        "0/3 clusters are available: 1 cluster(s) had untolerated taint "
        "{cluster.karmada.io/not-ready:NoSchedule}, "
        "2 cluster(s) did not match the placement cluster affinity constraint."
    )
    assert decided(binding(1), {}).reason == "NoClusterFit"


def test_an_affinity_group_follows_its_placed_peers_only():
    subject = binding(1, DUPLICATED, workloadAffinityGroups={"affinityGroup": "g"})

    def beside(peers):
        return "".join(placed(subject, NINES, groups={"affinity/shop/g": peers}))

    assert beside({"shop/x": {"b"}, "shop/y": {"c"}}) == "bc"
    assert beside({"shop/web": {"b"}, "shop/x": set()}) == "abcd"


def test_candidates_span_the_terms_that_are_still_to_be_tried():
    terms = [term("a"), term("c", "b")]
    observing = {"schedulerObservingAffinityName": "c"}
    assert candidates(binding(1, terms=terms), fleet("abcd")) == ["a", "b", "c"]
    assert candidates(binding(1, terms=terms, status=observing), fleet("abcd")) == ["b", "c"]
    assert placed(binding(1, terms=terms, status=observing, fresh=True), NINES) == {"a": 1}


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (edited(binding(1), placement=None), "spec.placement is missing"),
        (binding(1, spread=[by("zone"), by("rack")]), "not by zone and label rack"),
        (binding(1, spread=[by("cluster", 3, 2)]), "maxGroups is below"),
        (binding(1, spread=[by("zone") | by("rack")]), "not both"),
        (binding(1, terms=[term("a"), term("a")]), "affinityName of its own"),
        (binding(1, terms=[term("a")], placement={"clusterAffinity": {}}), "cannot both be set"),
    ],
)
def test_a_placement_that_cannot_be_followed_is_an_error_that_keeps_the_targets(subject, words):
    decision = decided(subject, NINES)
    assert (decision.reason, decision.targets) == ("SchedulerError", None)
    assert words in decision.message


@pytest.mark.parametrize("way", GROUPED)
def test_every_kind_of_group_spreads_as_regions_do(way):
    clusters = grouped(way, a="x", b="x", c="y")
    two = binding(1, DUPLICATED, spread=[by("cluster", 2, 2), by(way, 2, 2)])
    assert list(placed(two, NINES, clusters)) == ["a", "c"]
    assert list(placed(binding(1, DUPLICATED, spread=[by(way, 1, 1)]), NINES, clusters)) == [
        "a",
        "b",
    ]
    assert decided(binding(1, spread=[by(way, 3, 3)]), NINES, clusters).reason == "SchedulerError"


def test_without_max_groups_every_cluster_is_taken():
    assert placed(binding(4, spread=[by("cluster", 2)]), NINES) == dict.fromkeys("abcd", 1)


@pytest.mark.parametrize(("replicas", "taken"), [(9, "b"), (10, "bc"), (18, "abc")])
def test_without_max_groups_the_next_best_group_is_added_while_room_is_short(replicas, taken):
    subject = binding(replicas, spread=[by("region", 1)])
    assert "".join(placed(subject, {"a": 4, "b": 9, "c": 8}, grouped(a="x", b="y", c="z"))) == taken


def test_a_failure_for_room_says_how_much_is_missing_and_where_it_would_help():
    for spread in (None, [by("cluster", 1, 1)]):
        decision = decided(binding(30, on={"a": 4}, spread=spread, terms=[term("ab")]), NINES)
        assert (decision.reason, decision.shortfall, decision.wanted) == (
            "Unschedulable",
            26,
            ("a", "b"),
        )


@pytest.mark.parametrize(
    ("subject", "respects"),
    [
        (binding(1, DYNAMIC), True),
        (binding(1, AGGREGATED), True),
        (binding(1, EQUAL), False),
        (binding(1, DUPLICATED), False),
        (binding(1, DUPLICATED, strict=True), True),
        (binding(0, DYNAMIC, strict=True), False),
        (binding(0, DYNAMIC, components=components(x=1, y=1)), True),
        (job(), True),
        (job(DUPLICATED), False),
    ],
)
def test_which_decisions_must_fit(subject, respects):
    assert decided(subject, NINES).respects_room == respects


def test_a_set_stays_on_its_full_cluster_unless_it_grows():
    settled = after(job(), {"a": 1, "b": 0})
    rooms = {"a": 0, "b": 5}
    assert placed(edited(settled, components=components(x=1, y=1)), rooms) == {"a": 0}
    assert placed(edited(settled, components=components(x=1, y=3)), rooms) == {"b": 0}


def test_a_set_that_is_placed_anew_keeps_its_copy_though_no_second_one_fits():
    assert placed(job(on={"a": 0}), {"a": 0, "b": 5}) == {"a": 0}
    assert placed(job(on={"a": 0}), {"b": 5}, fleet("ab")) == {"a": 0}


def test_a_non_workload_does_not_overflow():
    clusters, terms = fleet("abc"), [term("a", "b")]
    assert placed(binding(0, None, terms=terms), {}, clusters) == {"a": 0}
    assert placed(job(terms=terms), {"a": 0, "b": 1}, clusters) == {"b": 0}
    assert decided(binding(0, None, terms=[term("z", "b")]), {}, clusters).reason == "NoClusterFit"


def test_empty_targets_can_be_kept():
    rules = Rules(keep_empty_targets=True)
    assert decided(binding(2, static(a=1)), {"a": 0, "b": 0}, rules=rules).targets == {
        "a": 2,
        "b": 0,
    }


def test_a_silent_cluster_has_no_room_but_strategies_that_ignore_room_still_use_it():
    assert placed(binding(4), {"a": 9}, fleet("ab")) == {"a": 4}
    assert placed(binding(4, EQUAL), {"a": 9}, fleet("ab")) == {"a": 2, "b": 2}
    assert placed(binding(4, DUPLICATED), {"a": 9}, fleet("ab")) == {"a": 4, "b": 4}


def test_failing_for_want_of_an_answer_is_an_error_that_names_the_cluster():
    decision = decided(binding(4), {"a": 1}, fleet("ab"))
    assert (decision.reason, decision.targets) == ("SchedulerError", None)
    assert decision.message.endswith("No answer from b.")
    assert decided(binding(4, terms=[term("a")]), {"a": 1}, fleet("ab")).reason == "Unschedulable"


def test_no_cluster_fit_does_not_empty_the_targets_while_a_later_term_is_silent():
    decision = decided(binding(4, on={"b": 2}, terms=[term("z"), term("b")]), {}, fleet("b"))
    assert (decision.reason, decision.targets) == ("SchedulerError", None)


@pytest.mark.parametrize(
    "subject",
    [
        binding(8, on={"a": 4}, fresh=True),
        binding(8, AGGREGATED, on={"a": 4}, fresh=True),
        binding(8, static(a=1, b=9), on={"a": 4}, strict=True),
        binding(8, DUPLICATED, on={"a": 4}, strict=True),
        binding(8, on={"a": 4}, spread=[by("cluster", 1, 1)]),
        binding(8, on={"a": 4}, spread=[by("region", 1, 1)]),
        binding(8, on={"a": 4}, terms=[term("a"), term("b")]),
    ],
)
def test_no_replica_is_lost_for_want_of_an_answer(subject):
    clusters = fleet("ab", a={"region": "x"}, b={"region": "y"})
    assert after(subject, {"b": 99}, clusters).targets["a"] == 4


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (binding(9, DYNAMIC, on={"a": 2}), {"a": 2, "b": 7}),
        (binding(9, static(a=2, b=1), on={"a": 2, "b": 1}), {"a": 6, "b": 3}),
        (binding(5, DUPLICATED, on={"a": 2, "b": 2}), {"a": 5, "b": 5, "c": 5}),
        (binding(5, DUPLICATED, on={"a": 2}, strict=True), {"a": 2, "b": 5}),
        (binding(0), {"a": 0, "b": 0, "c": 0}),
    ],
)
def test_only_a_strategy_that_minds_room_minds_a_cluster_without_an_answer(subject, expected):
    assert placed(subject, {"b": 9}, fleet("abc")) == expected


def test_bindings_without_a_uid_do_not_all_break_ties_the_same_way():
    rooms = {"a": 9, "b": 9}
    firsts = [placed(binding(1, metadata={"name": f"web-{i}"}), rooms) for i in range(40)]
    assert firsts.count({"a": 1}) == firsts.count({"b": 1}) == 20


@pytest.mark.parametrize("strategy", [DYNAMIC, AGGREGATED])
@pytest.mark.parametrize(("room", "left"), [(9, 2), (1, 4), (0, 5)])
def test_stuck_replicas_move_as_far_as_there_is_room_elsewhere(strategy, room, left):
    settled = after(binding(6, strategy, on={"a": 5, "b": 1}), NINES)
    assert placed(settled, {"a": 50, "b": room}, stuck={"a": 3}) == {"a": left, "b": 6 - left}


def test_stuck_replicas_stay_under_static_weights():
    settled = after(binding(4, EQUAL), {"a": 9, "b": 9})
    assert placed(settled, NINES, stuck={"a": 2}) == {"a": 2, "b": 2}
