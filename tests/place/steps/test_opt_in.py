"""Strict, partial and replica bounds, alone and together."""

import pytest

from moorage.place.steps.due import is_fresh, placement_changed
from tests.support.placing import (
    AGGREGATED,
    DEAD,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    NOW,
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

DIVIDED = pytest.mark.parametrize("strategy", [DYNAMIC, AGGREGATED, EQUAL])
NINES = dict.fromkeys("abc", 9)
REGIONS = fleet("abc", a={"region": "x"}, b={"region": "x"}, c={"region": "y"})


def strict(*args, **fields):
    return binding(*args, strict=True, **fields)


def partial(*args, **fields):
    return binding(*args, partial=True, **fields)


def test_strict_static_weights_share_the_excess_among_the_rest():
    rooms = {"a": 2, "b": 50, "c": 50, "d": 50}
    assert placed(strict(14, static(a=9, b=2, c=1)), rooms) == {"a": 2, "b": 8, "c": 4}
    assert decided(strict(3, static(a=1)), rooms).wanted == ("a",)


def test_strict_static_weights_obey_spread_with_heavier_clusters_first():
    weights = static(a=1, b=2, c=4)
    assert placed(strict(6, weights, spread=[by("cluster", 1, 2)]), NINES) == {"b": 2, "c": 4}
    assert placed(strict(6, weights, spread=[by("region", 1, 1)]), NINES, REGIONS) == {"c": 6}
    assert placed(strict(6, weights, spread=[by("cluster", 1, 1)]), NINES | {"c": 5}) == {"b": 6}


def test_strict_duplicated_uses_only_clusters_that_fit_every_replica():
    assert placed(strict(5, DUPLICATED, on={"c": 3}), {"a": 4, "b": 5, "c": 2}) == {"b": 5, "c": 5}
    decision = decided(strict(10, DUPLICATED), NINES)
    assert (decision.reason, decision.shortfall) == ("Unschedulable", 10)


def test_strict_duplicated_falls_back_to_the_next_term_or_tier():
    rooms = {"a": 4, "b": 5, "c": 5}
    decision = decided(strict(5, DUPLICATED, terms=[term("a"), term("b")]), rooms)
    assert (decision.targets, decision.affinity_name) == ({"b": 5}, "b")
    assert placed(strict(5, DUPLICATED, terms=[term("a", "b", "c")]), rooms) == {"b": 5}


def test_strict_keeps_a_duplicated_set_off_a_cluster_without_room():
    job = strict(0, None, spread=[by("cluster", 1, 1)], components=components(x=1, y=1))
    assert decided(job, {"a": 0}).reason == "Unschedulable"


@pytest.mark.parametrize("strategy", [DYNAMIC, AGGREGATED, static(a=99, b=9, c=1)])
def test_strict_min_groups_each_get_a_replica(strategy):
    rooms = {"a": 99, "b": 2, "c": 1}
    assert placed(strict(4, strategy, spread=[by("cluster", 2, 3)]), rooms) == {"a": 3, "b": 1}
    by_region = strict(4, strategy, spread=[by("region", 2, 2)])
    assert placed(by_region, rooms, REGIONS) == {"a": 3, "c": 1}


def test_strict_min_groups_survive_scaling_down():
    subject = strict(2, AGGREGATED, on={"a": 8, "b": 1}, spread=[by("cluster", 2, 2)])
    assert placed(subject, NINES) == {"a": 1, "b": 1}


def test_strict_min_groups_wait_for_room_but_not_for_clusters_or_replicas():
    def outcome(replicas, rooms, **more):
        decision = decided(strict(replicas, spread=[by("cluster", 2, 2)], **more), rooms)
        return decision.reason, decision.targets

    assert outcome(4, {"a": 9, "b": 0}) == ("Unschedulable", None)
    assert outcome(4, {"a": 9, "b": 0}, partial=True) == ("Unschedulable", None)
    assert outcome(4, {"a": 9}) == ("SchedulerError", None)
    assert outcome(1, NINES) == ("SchedulerError", None)


@DIVIDED
@pytest.mark.parametrize("fresh", [False, True])
def test_under_strict_a_tainted_target_keeps_what_it_has_and_gets_no_more(strategy, fresh):
    subject = strict(12, strategy, on={"a": 2, "b": 2}, fresh=fresh)
    assert placed(subject, {"a": 99, "b": 99}, fleet("ab", a={"taints": DEAD})) == {"a": 2, "b": 10}


def test_under_strict_a_tainted_target_of_a_duplicated_binding_does_not_grow():
    subject = strict(4, DUPLICATED, on={"a": 2, "b": 2})
    assert placed(subject, NINES, fleet("ab", a={"taints": DEAD})) == {"a": 2, "b": 4}


@DIVIDED
def test_under_strict_scaling_down_removes_unready_replicas_first(strategy):
    def scaled_to(replicas):
        return placed(strict(replicas, strategy, on={"a": 5, "b": 5}, ready={"b": 5}), NINES)

    assert scaled_to(7) == {"a": 2, "b": 5}
    assert scaled_to(3) == {"b": 3}


def test_unready_replicas_go_before_overflow_is_drawn_back():
    subject = strict(6, on={"a": 5, "b": 5}, ready={"a": 1, "b": 5}, terms=[term("a", "b")])
    assert placed(subject, NINES) == {"a": 1, "b": 5}


@DIVIDED
def test_resized_replicas_stay_where_they_are_as_far_as_they_fit(strategy):
    settled = after(strict(8, strategy), {"a": 4, "b": 4})
    assert placed(settled, {"a": 4, "b": 5, "c": 50}, resized=True) == {"a": 4, "b": 4}
    assert placed(settled, {"a": 1, "b": 4, "c": 50}, resized=True) == {"a": 1, "b": 4, "c": 3}
    assert decided(settled, {"a": 3, "b": 4}, resized=True).reason == "Unschedulable"
    assert decided(settled, {"b": 50}, fleet("ab"), resized=True).reason == "SchedulerError"


@DIVIDED
def test_partial_grows_to_success_without_losing_a_replica(strategy):
    subject = after(partial(10, strategy, strict=True), {"a": 6, "b": 0})
    assert (subject.scheduled.reason, subject.targets) == ("Unschedulable", {"a": 6})
    assert subject.scheduled.message.endswith("Placed 6 of 10 replicas, 4 short.")
    assert after(subject, {"a": 0, "b": 0}, now=NOW + 60) == subject
    subject = after(subject, {"a": 0, "b": 1})
    assert subject.targets == {"a": 6, "b": 1}
    subject = after(subject, {"a": 0, "b": 50})
    assert (subject.scheduled.reason, subject.targets) == ("Success", {"a": 6, "b": 4})


def test_a_partial_placement_is_neither_fresh_nor_changed_on_its_next_turn():
    subject = after(partial(10, fresh=True, metadata={"generation": 3}), {"a": 6})
    assert not is_fresh(subject)
    assert not placement_changed(subject)
    assert subject.status.scheduler_observed_generation == 0


def test_partial_with_no_room_at_all_keeps_the_targets_that_it_had():
    decision = decided(partial(4, on={"a": 4}, terms=[term("b")]), {"a": 0, "b": 0})
    assert (decision.reason, decision.targets) == ("Unschedulable", None)


@pytest.mark.parametrize("spread", [None, [by("cluster", 1, 1)]])
def test_partial_with_no_room_at_all_says_how_many_are_short(spread):
    decision = decided(partial(4, spread=spread), {"a": 0})
    assert decision.reason == "Unschedulable"
    assert decision.message.endswith("Placed 0 of 4 replicas, 4 short.")


def test_partial_prefers_a_term_that_fits_whole_and_else_the_first_with_any_room():
    subject = partial(10, terms=[term("a"), term("b"), term("c")])
    assert placed(subject, {"a": 9, "b": 9, "c": 10}) == {"c": 10}
    decision = decided(subject, {"a": 0, "b": 2, "c": 9})
    assert (decision.targets, decision.affinity_name, decision.shortfall) == ({"b": 2}, "b", 8)


@DIVIDED
def test_partial_fills_every_overflow_tier(strategy):
    decision = decided(partial(20, strategy, terms=[term("ab", "c")]), {"a": 1, "b": 5, "c": 2})
    assert decision.targets == {"a": 1, "b": 5, "c": 2}


@pytest.mark.parametrize("way", ["cluster", "region"])
def test_partial_under_spread_moves_only_for_a_full_fit(way):
    subject = after(partial(10, spread=[by(way, 1, 1)]), {"a": 0, "b": 0, "c": 4}, REGIONS)
    assert after(subject, {"a": 9, "b": 0, "c": 1}, REGIONS).targets == {"c": 5}
    assert placed(subject, {"a": 10, "b": 0, "c": 1}, REGIONS) == {"a": 10}


def test_partial_never_splits_a_duplicated_copy():
    assert decided(partial(10, DUPLICATED, strict=True), NINES).targets is None


def test_partial_still_places_what_fits_when_a_cluster_is_silent():
    decision = decided(partial(10), {"a": 6}, fleet("ab"))
    assert (decision.reason, decision.targets) == ("SchedulerError", {"a": 6})


@DIVIDED
def test_bounds_hold_under_every_divided_strategy(strategy):
    bounds = {"a": {"max": 2}, "c": {"min": 4, "max": 4}}
    rooms = {"a": 90, "b": 50, "c": 4}
    assert placed(binding(30, strategy, bounds=bounds), rooms)["c"] == 4
    assert placed(binding(56, strategy, bounds=bounds), rooms) == {"a": 2, "b": 50, "c": 4}


def test_a_minimum_counts_as_already_assigned():
    assert placed(binding(9, EQUAL, bounds={"a": {"min": 2}}), NINES) == dict.fromkeys("abc", 3)
    assert placed(binding(9, static(b=1), bounds={"a": {"min": 2}}), NINES) == {"a": 2, "b": 7}


@DIVIDED
def test_new_bounds_move_replicas_that_are_already_placed(strategy):
    rooms = {"a": 9, "b": 9}
    for bounds in ({"a": {"max": 2}}, {"b": {"min": 6}}):
        assert placed(binding(8, strategy, on={"a": 8}, bounds=bounds), rooms) == {"a": 2, "b": 6}


def test_a_minimum_outlasts_scaling_down_and_unreadiness_but_not_scaling_to_zero():
    subject = strict(4, on={"a": 5, "b": 5}, ready={"b": 5}, bounds={"a": {"min": 2}})
    assert placed(subject, NINES) == {"a": 2, "b": 2}
    assert placed(edited(subject, replicas=0, replicaRequirements={}), NINES) == {}


def test_bounds_spill_into_overflow_and_keep_its_minimum():
    terms = [term("a", "b", "c")]
    bounds = {"a": {"max": 3}, "c": {"min": 1}}
    assert placed(binding(6, terms=terms, bounds=bounds), NINES) == {"a": 3, "b": 2, "c": 1}


def test_bounds_steer_spread_and_ordered_affinities():
    bounds = {"a": {"max": 3}}
    rooms = {"a": 90, "b": 9}
    assert placed(binding(6, spread=[by("cluster", 1, 1)], bounds=bounds), rooms) == {"b": 6}
    assert placed(binding(6, terms=[term("a"), term("b")], bounds=bounds), rooms) == {"b": 6}


def test_a_maximum_does_not_change_which_cluster_has_the_most_room():
    rooms = {"a": 5, "b": 50, "c": 20}
    assert placed(binding(10, AGGREGATED, bounds={"b": {"max": 4}}), rooms) == {"b": 4, "c": 6}
    assert placed(binding(6, AGGREGATED, bounds={"*": {"max": 4}}), rooms) == {"b": 4, "c": 2}
    two = binding(6, spread=[by("cluster", 2, 2)], bounds={"*": {"max": 3}})
    assert placed(two, rooms) == {"b": 3, "c": 3}


def test_a_group_sends_its_next_cluster_only_when_a_maximum_leaves_the_first_short():
    def scaled_to(replicas):
        spread = [by("region", 1, 1), by("cluster", 1, 1)]
        subject = binding(replicas, spread=spread, bounds={"a": {"max": 3}})
        return placed(subject, {"a": 90, "b": 9, "c": 0}, REGIONS)

    assert scaled_to(3) == {"a": 3}
    assert scaled_to(6) == {"b": 6}


def test_the_minimum_of_a_dead_cluster_holds_nothing_up():
    subject = strict(6, on={"a": 1}, bounds={"*": {"min": 2}})
    assert placed(subject, NINES, fleet("ab", a={"taints": DEAD})) == {"a": 1, "b": 5}


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        (binding(5, bounds={"*": {"min": 2}}), "SchedulerError"),
        (binding(7, bounds={"*": {"max": 2}}), "SchedulerError"),
        (binding(7, static(a=1), bounds={"a": {"max": 2}}), "SchedulerError"),
        (binding(7, DUPLICATED, bounds={"a": {"max": 2}}), "SchedulerError"),
        (binding(7, spread=[by("cluster", 1, 1)], bounds={"*": {"max": 6}}), "SchedulerError"),
        (strict(3, spread=[by("cluster", 2, 3)], bounds={"a": {"min": 3}}), "SchedulerError"),
        (binding(12, bounds={"a": {"min": 10}}), "Unschedulable"),
        (binding(20, bounds={"a": {"max": 1}}), "Unschedulable"),
        (partial(7, bounds={"*": {"max": 2}}), "Unschedulable"),
        (partial(12, bounds={"a": {"min": 10}}), "Unschedulable"),
    ],
)
def test_bounds_that_cannot_be_met_are_named(subject, reason):
    decision = decided(subject, NINES)
    assert decision.reason == reason
    assert "moorage/replica-bounds" in decision.message


def test_partial_holds_back_the_replicas_that_a_minimum_waits_for():
    subject = after(partial(10, bounds={"a": {"min": 4, "max": 4}}), {"a": 1, "b": 50})
    assert subject.targets == {"a": 1, "b": 6}
    assert placed(subject, {"a": 3, "b": 44}) == {"a": 4, "b": 6}
