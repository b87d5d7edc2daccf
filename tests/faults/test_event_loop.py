"""A worker whose event loop stands still for a while, as it does on a silent connection."""

import pytest

from tests.faults.crew import faulty_workers, orders_of
from tests.support.fleets import add_member, becomes, reason
from tests.support.manifests import binding


@pytest.fixture
def faulty(new_stack):
    stack = new_stack(deadline_seconds=3)
    faulty_workers(stack)
    add_member(stack, "a")
    return stack


def stall_during(stack, point):
    """The task that passes the point goes on a second later, while the loop stands still."""
    orders = orders_of(stack)
    orders.once(point, "sleep 1")
    stack.client.publish(binding("first"))
    orders.wait_until_taken(point)
    orders.once("event-loop", "sleep 5")
    orders.wait_until_taken("event-loop")


def test_a_process_is_not_ended_for_a_task_that_it_has_finished(faulty):
    stall_during(faulty, "estimate-a")
    becomes(faulty, "shop/first", "Success")
    for name in ("second", "third"):
        assert reason(*faulty.decide(binding(name))) == "Success"
    assert "exited with" not in faulty.logs()


@pytest.mark.parametrize("stalled", [False, True])
def test_a_worker_outlives_what_a_killed_process_left_in_its_pipe(faulty, stalled):
    orders_of(faulty).once("before-answer", "die-writing")
    if stalled:
        stall_during(faulty, "estimate-a")
    else:
        faulty.client.publish(binding("first"))
    becomes(faulty, "shop/first", "Success")
    assert orders_of(faulty).done("die-writing") == 1
    assert "UnpicklingError" not in faulty.logs()
