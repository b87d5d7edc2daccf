"""What an outcome says of why it came about, and of what would change it."""

import pytest

from moorage.schedule.explain.explanation import explanation_of
from tests.support.manifests import DYNAMIC, binding
from tests.support.placing import edited, static
from tests.support.waves import ONE_CLUSTER, entry, nodes, outcomes, snapshot, stored, verdicts


def outcome(subject):
    return outcomes(snapshot(a=nodes(1), b=nodes(1)), subject)["web"]


def only(name):
    return DYNAMIC | {"clusterAffinity": {"clusterNames": [name]}}


def awaited(found):
    """Whether it follows the fleet, where it lacks room and how much, and its timer."""
    wake, shortage = found.wake, found.wake.shortage
    return wake.fleet, shortage and (sorted(shortage.clusters), shortage.units), wake.backoff


@pytest.mark.parametrize(
    ("subject", "wake"),
    [
        (binding(), (False, None, None)),
        (binding(placement={}), (True, None, None)),
        (binding(placement=only("z")), (True, None, None)),
        (binding(replicas=9, placement=only("b")), (True, (["b"], 9), "slow")),
        (binding(placement=None), (True, None, "quick")),
        (binding(placement=None, requiredBy=[{"name": "app"}]), (False, None, None)),
    ],
)
def test_an_outcome_waits_only_for_what_could_change_it(subject, wake):
    assert awaited(outcome(subject)) == wake


def test_a_one_cluster_binding_that_lacks_room_waits_like_any_other():
    found = outcome(binding(replicas=9, placement=ONE_CLUSTER))
    assert found.decision.reason == "Unschedulable"
    assert awaited(found) == (True, (["a", "b"], 9), "slow")


def test_an_outcome_names_its_cause():
    first = outcome(binding(replicas=2))
    scaled = entry(edited(first.binding, replicas=3).to_dict())
    assert (first.why, outcome(scaled).why) == ("it is new", "its replicas changed")
    assert (
        outcomes(snapshot(a=nodes(1)), stored(first, held_in=()))["web"].why == "it has to leave b"
    )
    waiting = stored(outcome(binding(replicas=20)))
    assert outcomes(snapshot(a=nodes(3)), waiting)["web"].why == "room was freed"


def test_a_stale_member_matters_only_to_a_strategy_that_minds_room_and_explain_agrees():
    world = snapshot(a=nodes(1), b=nodes(1))
    world.member("a").set_stale(True)
    decided = outcomes(
        world,
        binding("copies", replicas=5, cpu=0, placement={}),
        binding("weights", replicas=9, cpu=0, placement={"replicaScheduling": static(a=2, b=1)}),
        binding("by-room", replicas=9),
    )
    assert verdicts(decided) == {
        "copies": ("Success", {"a": 5, "b": 5}),
        "weights": ("Success", {"a": 6, "b": 3}),
        "by-room": ("SchedulerError", {}),
    }
    first, second, *_ = explanation_of(stored(decided["by-room"]), world).remedies
    assert first == "Restore the watch on a."
    assert second.startswith("Make room for 1 more replica in b")
