"""Short settings and common assertions for the directed tests."""

from tests.faults.history import left_behind
from tests.support.fleets import reason
from tests.support.manifests import binding
from tests.support.servers import eventually

BRIEF = {"lease_seconds": 1, "deadline_seconds": 1}


def bindings(count, stem="b", **spec):
    return [binding(f"{stem}{number}", **spec) for number in range(count)]


def placed(stack):
    return {b.key for b in stack.client.bindings() if reason(b) == "Success"}


def come_to_rest(stack, success, unschedulable=0):
    """Wait until the stored bindings have exactly these outcomes."""
    wanted = ["Success"] * success + ["Unschedulable"] * unschedulable
    eventually(lambda: sorted(str(reason(b)) for b in stack.client.bindings()) == wanted, 120)


def assert_nothing_is_left(stack):
    deletes = [stack.client.delete(found.key) for found in list(stack.client.bindings())]
    stack.client.wait_all(deletes, 90)
    eventually(lambda: left_behind(stack) == [])
