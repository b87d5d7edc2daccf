"""A waiting binding keeps room where it could run, and leaves the rest to others."""

from dataclasses import replace

import pytest

from moorage.schedule.explain.ahead import kept_room
from moorage.schedule.explain.explanation import explanation_of
from tests.support.manifests import DYNAMIC, binding
from tests.support.placing import NOW
from tests.support.waves import (
    ONE_CLUSTER,
    entry,
    nodes,
    outcomes,
    running,
    snapshot,
    stored,
    verdicts,
)

KEEPS = {"moorage/keep-room": "true", "moorage/strict": "true"}


def large(replicas, name="0-large", placement=ONE_CLUSTER, annotations=KEEPS, **spec):
    return binding(
        name, replicas=replicas, cpu=8, placement=placement, annotations=annotations, **spec
    )


def small(cluster, replicas=1):
    placement = DYNAMIC | {"clusterAffinity": {"clusterNames": [cluster]}}
    return binding(f"small-{cluster}", replicas=replicas, placement=placement)


def busy(count, *used):
    """Nodes of 8 CPUs, the first of which have so many in use."""
    return [*nodes(count), *running("other", *used)]


def reasons(world, *bindings):
    return [reason for reason, _ in verdicts(outcomes(world, *bindings)).values()]


def test_a_binding_that_no_one_cluster_could_hold_keeps_nothing():
    world = snapshot(a=nodes(8), b=nodes(8))
    urgent = entry(
        large(9, annotations=None, schedulePriority={"priority": 9}), short_since=NOW - 1
    )
    assert reasons(world, urgent, small("a", 64), small("b", 64))[1:] == ["Success", "Success"]
    hopeless = outcomes(world, large(9))["0-large"]
    assert reasons(world, large(9), small("a", 64))[1] == "Success"
    assert "It will never fit" in explanation_of(stored(hopeless), world).notes[0]


def test_room_is_kept_in_the_one_cluster_that_is_nearest_to_taking_it():
    world = snapshot(a=busy(2, 6, 6), b=busy(2, 1), c=nodes(1))
    decided = outcomes(world, large(2), small("a"), small("b"), small("c", 8))
    assert [reason for reason, _ in verdicts(decided).values()] == [
        "Unschedulable",
        "Success",
        "Unschedulable",
        "Success",
    ]


@pytest.mark.parametrize(("replicas", "reason"), [(3, "Success"), (4, "Unschedulable")])
def test_only_the_nodes_that_it_needs_are_kept(replicas, reason):
    world = snapshot(a=busy(3, 1, 5, 2))
    assert reasons(world, large(2), small("a", replicas))[1] == reason


def test_a_divided_binding_keeps_what_fits_everywhere_and_the_rest_in_one_place():
    world = snapshot(a=busy(2, 1), b=busy(2, 4))
    decided = outcomes(world, large(3, placement=DYNAMIC), small("a"), small("b", 4))
    assert [reason for reason, _ in verdicts(decided).values()][1:] == ["Unschedulable", "Success"]


def test_without_the_annotation_room_is_not_kept_from_an_equal():
    waiting = entry(large(1, annotations=None), short_since=NOW - 1)
    assert reasons(snapshot(a=busy(1, 1)), waiting, small("a"))[1] == "Success"


def test_each_keeps_a_node_of_its_own_however_many_wait():
    world = snapshot(a=busy(41, *[1] * 41))
    waiting = [large(1, name=f"{n:02}") for n in range(40)]
    assert reasons(world, *waiting, small("a", 7))[-1] == "Success"
    assert reasons(world, *waiting, small("a", 8))[-1] == "Unschedulable"


def test_room_is_kept_in_the_nearest_of_many_clusters():
    world = snapshot(**{f"c{n:02}": busy(1, 8) for n in range(30)}, z=busy(1, 1))
    assert reasons(world, large(1), small("z")) == ["Unschedulable", "Unschedulable"]


def test_explain_says_who_keeps_what_from_whom():
    world = snapshot(a=busy(1, 3))
    keeper, blocked = map(stored, outcomes(world, large(1), small("a")).values())
    world = replace(world, others=[keeper])
    told = explanation_of(blocked, world)
    assert told.notes == ["shop/0-large is ahead of it, and keeps cpu 5 in a."]
    assert told.remedies[0].startswith("Wait for shop/0-large to be placed")
    assert explanation_of(keeper, world).notes == [
        "It keeps cpu 5 in a from the bindings behind it."
    ]
    (kept,) = kept_room(world)
    assert (kept.binding, kept.cluster, kept.resources["cpu"]) == ("shop/0-large", "a", 5000)


def test_explain_asks_for_no_room_that_no_node_could_have():
    world = snapshot(a=nodes(2, cpu=4), b=busy(1, 1))
    told = explanation_of(stored(outcomes(world, large(1))["0-large"]), world)
    assert told.remedies[0].startswith("Make room for 1 more replica in b")

    world = snapshot(a=nodes(2, cpu=4))
    told = explanation_of(stored(outcomes(world, large(1))["0-large"]), world)
    assert not any("Make room" in remedy for remedy in told.remedies)
    assert told.remedies[-1] == "Have each pod request less: no node in a has cpu 8."
