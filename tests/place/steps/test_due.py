"""When a binding is decided, and what a decision writes into it."""

import json

import pytest

from moorage.api.base import to_timestamp
from moorage.api.binding import APPLIED_PLACEMENT, Binding
from moorage.place.decision import Rules
from moorage.place.inputs.options import Bound, Options
from moorage.place.steps.due import follows_fleet, is_left_alone, why_due
from moorage.place.steps.record import catch_up
from tests.support.placing import (
    AGGREGATED,
    DEAD,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    NOW,
    RULES,
    after,
    binding,
    by,
    components,
    edited,
    fleet,
    term,
)

ROOMS = {"a": 10, "b": 10}
LATER = NOW + 60


def due(subject, clusters=None, fleet_changed=False, **more):
    return bool(why_due(subject, clusters or fleet("ab"), fleet_changed=fleet_changed, **more))


def replaced(subject, **placement):
    return edited(subject, placement=subject.spec.placement.to_dict() | placement)


def with_metadata(subject, **fields):
    data = subject.to_dict()
    return Binding.parse(data | {"metadata": data["metadata"] | fields})


@pytest.mark.parametrize(
    ("fields", "left_alone"),
    [
        ({}, False),
        ({"schedulerName": "moorage"}, False),
        ({"schedulerName": "other"}, True),
        ({"suspension": {"scheduling": True}}, True),
        ({"suspension": {"dispatching": True}}, False),
        ({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, True),
    ],
)
def test_which_bindings_are_left_alone(fields, left_alone):
    assert is_left_alone(binding(1, **fields), RULES) == left_alone


def test_an_empty_scheduler_name_means_the_default_scheduler():
    assert is_left_alone(binding(1), Rules(scheduler_names=frozenset({"moorage"})))


def test_a_new_binding_is_due_until_it_is_placed():
    assert due(binding(4))
    assert not due(after(binding(4), ROOMS))


@pytest.mark.parametrize("strategy", [DYNAMIC, EQUAL, DUPLICATED])
@pytest.mark.parametrize("replicas", [2, 8])
def test_scaling_makes_it_due(strategy, replicas):
    assert due(edited(after(binding(4, strategy), ROOMS), replicas=replicas))


@pytest.mark.parametrize(
    ("subject", "follows"),
    [
        (binding(4, DUPLICATED), True),
        (binding(4, None), True),
        (binding(0, AGGREGATED), True),
        (binding(4, EQUAL), False),
        (binding(4, {}), False),
        (binding(0, DYNAMIC, replicaRequirements={}), False),
        (binding(0, AGGREGATED, components=components(x=1, y=1)), False),
    ],
)
def test_only_duplicated_bindings_and_non_workloads_follow_the_fleet(subject, follows):
    settled = after(subject, ROOMS)
    assert follows_fleet(settled) == due(settled, fleet_changed=True) == follows
    assert not due(settled)


def test_a_target_that_is_going_away_makes_it_due_but_a_taint_does_not():
    settled = after(binding(4), ROOMS)
    assert due(settled, fleet("a"))
    assert due(settled, fleet("ab", b={"metadata": {"deletionTimestamp": to_timestamp(NOW)}}))
    assert due(edited(settled, gracefulEvictionTasks=[{"fromCluster": "b"}]))
    assert not due(settled, fleet("ab", b={"taints": DEAD}), fleet_changed=True)


def test_a_duplicated_binding_returns_to_a_cluster_once_its_eviction_ends():
    evicted = binding(2, DUPLICATED, gracefulEvictionTasks=[{"fromCluster": "b"}])
    settled = after(with_metadata(evicted, generation=1), ROOMS)
    assert not due(with_metadata(settled, generation=2))
    assert due(with_metadata(edited(settled, gracefulEvictionTasks=[]), generation=2))


def test_a_duplicated_binding_replaces_an_evicted_cluster():
    settled = after(binding(2, DUPLICATED, spread=[by("cluster", 2, 2)]), ROOMS)
    left = [{"name": "a", "replicas": 2}]
    assert due(
        edited(settled, clusters=left, gracefulEvictionTasks=[{"fromCluster": "b"}]), fleet("abc")
    )


def test_a_changed_placement_makes_it_due_but_empty_fields_do_not():
    settled = after(binding(4), ROOMS)
    assert due(replaced(settled, clusterAffinity={"exclude": ["c"]}))
    assert due(replaced(settled, clusterTolerations=[{"operator": "Exists"}]))
    assert due(replaced(settled, spreadConstraints=[by("cluster", 1, 2)]))
    assert due(replaced(settled, replicaScheduling=AGGREGATED))
    assert due(replaced(settled, clusterAffinity={"labelSelector": {"matchLabels": {"x": ""}}}))
    assert not due(replaced(settled, clusterTolerations=[], clusterAffinity={"exclude": []}))


def test_an_empty_replica_scheduling_differs_from_an_absent_one():
    assert due(replaced(after(binding(4, None), {"a": 9}), replicaScheduling={}), fleet("a"))


def test_the_annotation_is_compared_parsed_and_a_damaged_one_moves_nothing():
    settled = after(binding(4), ROOMS)
    reworded = json.dumps(settled.spec.placement.to_dict(), indent=2, sort_keys=True)
    for text in (reworded, "{oops"):
        assert not due(with_metadata(settled, annotations={APPLIED_PLACEMENT: text}))
    assert due(with_metadata(settled, annotations={}))


def test_of_ordered_affinities_only_the_observed_term_counts():
    settled = after(binding(4, terms=[term("z"), term("a")]), ROOMS)
    assert settled.status.scheduler_observing_affinity_name == "a"
    assert not due(replaced(settled, clusterAffinities=[term("b"), term("a")]))
    assert due(replaced(settled, clusterAffinities=[term("z"), term("a", "b")]))
    assert due(replaced(settled, clusterAffinities=[term("z"), term("b")]))


@pytest.mark.parametrize("ahead", [1, 30.5, 3600])
def test_a_reschedule_is_due_once_even_if_its_time_is_ahead_of_the_clock(ahead):
    asked = to_timestamp(NOW + ahead).replace("Z", ".5Z")
    fresh = edited(after(binding(4), ROOMS), rescheduleTriggeredAt=asked)
    assert due(fresh)
    assert not due(after(fresh, ROOMS, now=NOW + 10))


def test_resized_components_make_a_set_due():
    job = binding(0, AGGREGATED, spread=[by("cluster", 1, 1)], components=components(x=1, y=2))
    assert due(edited(after(job, ROOMS), components=components(x=1, y=3)))


def test_targets_outside_new_bounds_make_it_due():
    settled = after(binding(4), {"a": 9, "b": 0})
    assert due(settled, options=Options(bounds={"a": Bound(max=3)}))
    assert due(settled, options=Options(bounds={"b": Bound(min=1)}))
    assert not due(settled, options=Options(bounds={"a": Bound(min=1, max=4)}))


def test_a_failure_that_was_taken_back_is_cleared_without_moving_anything():
    settled = after(binding(4, EQUAL), {"a": 9})
    failed = after(replaced(settled, spreadConstraints=[by("zone"), by("region")]), ROOMS)
    reverted = replaced(failed, spreadConstraints=[])
    assert reverted.scheduled.reason == "SchedulerError"
    assert due(reverted)
    cleared = after(reverted, ROOMS)
    assert (cleared.scheduled.reason, cleared.targets) == ("Success", {"a": 4})


def test_a_success_is_recorded_in_full_and_leaves_other_conditions_alone():
    applied = {"type": "FullyApplied", "status": "True", "extra": 1}
    subject = binding(4, metadata={"generation": 7}, status={"conditions": [applied]})
    written = after(subject, ROOMS).to_dict()
    assert written["spec"]["clusters"] == [{"name": n, "replicas": 2} for n in "ab"]
    assert json.loads(written["metadata"]["annotations"][APPLIED_PLACEMENT]) == {
        "replicaScheduling": DYNAMIC
    }
    scheduled = {
        "type": "Scheduled",
        "status": "True",
        "reason": "Success",
        "message": "Binding has been scheduled successfully.",
        "lastTransitionTime": to_timestamp(NOW),
    }
    assert written["status"] == {
        "conditions": [applied, scheduled],
        "schedulerObservedGeneration": 7,
        "lastScheduledTime": to_timestamp(NOW),
    }


def test_scaling_moves_the_scheduled_time_but_not_the_transition_time():
    scaled = after(edited(after(binding(4), ROOMS), replicas=5), ROOMS, now=LATER)
    assert scaled.status.last_scheduled_time == to_timestamp(LATER)
    assert scaled.scheduled.last_transition_time == to_timestamp(NOW)


def test_a_failure_moves_nothing_but_the_condition():
    settled = after(binding(4, metadata={"generation": 1}), ROOMS)
    asking = replaced(edited(settled, replicas=99), replicaScheduling=AGGREGATED)
    asking = with_metadata(asking, generation=2)
    failed = after(asking, ROOMS, now=LATER)
    assert (failed.metadata, failed.spec) == (asking.metadata, asking.spec)
    assert failed.status.scheduler_observed_generation == 1
    assert failed.status.last_scheduled_time == to_timestamp(NOW)
    assert failed.scheduled.status == "False"
    assert failed.scheduled.last_transition_time == to_timestamp(LATER)
    assert after(failed, ROOMS, now=LATER + 60) == failed


def test_no_cluster_fit_applies_the_placement_only_if_nothing_runs():
    for on, is_applied in (({"a": 4}, False), (None, True)):
        written = after(binding(4, on=on, terms=[term("z")]), ROOMS)
        assert written.targets == (on or {})
        assert (APPLIED_PLACEMENT in written.metadata.annotations) == is_applied
        assert written.to_dict()["status"].keys() == {"conditions"}


def test_what_goes_whole_has_no_replicas_and_only_sets_list_their_components():
    def clusters(**fields):
        return after(binding(0, AGGREGATED, **fields), {"a": 1}).to_dict()["spec"]["clusters"]

    one = [by("cluster", 1, 1)]
    listed = [{"name": "x", "replicas": 1}, {"name": "y", "replicas": 2}]
    assert clusters() == [{"name": "a"}]
    assert clusters(components=components(x=1, y=2)) == [{"name": "a"}]
    assert clusters(components=components(x=1), spread=one) == [{"name": "a"}]
    assert clusters(components=components(x=1, y=2), spread=one) == [
        {"name": "a", "components": listed}
    ]


def test_unchanged_targets_keep_their_order():
    assert list(after(binding(4, on={"b": 1, "a": 3}), ROOMS).targets) == ["b", "a"]


def test_catching_up_moves_only_the_observed_generation():
    bumped = with_metadata(after(binding(4, metadata={"generation": 1}), ROOMS), generation=2)
    expected = bumped.to_dict()
    expected["status"]["schedulerObservedGeneration"] = 2
    assert catch_up(bumped).to_dict() == expected
