"""The short fault run, and proof that its checks can fail."""

import orjson
import pytest

from tests.faults.harness import Plan, Run, run
from tests.faults.history import History, left_behind
from tests.faults.injections import KINDS
from tests.support.fleets import add_member
from tests.support.manifests import binding
from tests.support.servers import eventually

SHORT = {"lease_seconds": 2, "deadline_seconds": 2}


def headings(violations):
    return {violation.partition(":")[0] for violation in violations}


@pytest.mark.parametrize(
    ("redis", "kinds"),
    [
        ("sentinel", [name for name, kind in KINDS.items() if kind.needs != "managed"]),
        ("managed", [name for name, kind in KINDS.items() if kind.needs == "managed"]),
    ],
    ids=["sentinel", "managed"],
)
def test_one_fault_of_each_kind_breaks_no_promise(tmp_path, redis, kinds):
    size = {"events": 1000, "rate": 100, "workers": 2, "nodes": 10}
    report = run(
        Plan(faults=len(kinds), kinds=kinds, redis=redis, settings=SHORT, **size), tmp_path
    )
    assert report.violations == []
    assert report.faults.keys() == set(kinds)
    assert report.events >= 1000


def test_without_holds_cpus_slots_and_devices_are_promised_twice(tmp_path):
    wanted = {"overcommitted", "slot", "device"}

    class Overdrawn(Run):
        def inject_all(self):
            eventually(lambda: wanted <= headings(self.history.violations), 120)
            self.patience = 3

    plan = Plan(events=0, rate=100, workers=1, nodes=4, without="holds")
    assert wanted <= headings(run(plan, tmp_path, Overdrawn).violations)


def test_it_fails_if_the_lead_never_passes_on(tmp_path):
    class Lost(Run):
        def inject_all(self):
            self.orders.once("aggregate", "kill-process")
            self.orders.wait_until_taken("aggregate")
            self.patience = 3 * SHORT["lease_seconds"]

    plan = Plan(events=0, rate=100, workers=1, without="election", settings=SHORT)
    assert "unanswered" in headings(run(plan, tmp_path, Lost).violations)


@pytest.mark.parametrize(
    ("event_id", "generation", "heading"), [(b"3-0", 1, "generation"), (b"1-0", 2, "order")]
)
def test_a_result_that_goes_backwards_is_a_violation(event_id, generation, heading):
    history = History(nodes=1)
    for covered, number in ((b"2-0", 2), (event_id, generation)):
        obj = binding()
        obj["metadata"]["generation"] = number
        result = {b"result": orjson.dumps(obj), b"type": b"DECIDED", b"event_id": covered}
        history.see_result("9-0", result)
    assert headings(history.violations) == {heading}


def test_a_hold_or_a_key_that_remains_is_found(stack):
    add_member(stack)
    stack.decide(binding())
    assert {"facts:a hold/shop/web", "states", "objects", "hold-times:a"} <= set(left_behind(stack))


def test_a_result_past_a_budget_is_a_violation():
    history = History(nodes=1, budgets={"shop": 2})
    for name in ("first", "second"):
        obj = binding(name, replicas=2, clusters=[{"name": name, "replicas": 2}])
        result = {b"result": orjson.dumps(obj), b"type": b"DECIDED", b"event_id": b"1-0"}
        history.see_result("9-0", result)
        assert headings(history.violations) == ({"budget"} if name == "second" else set())


def test_a_result_that_was_read_and_is_gone_is_found(stack):
    add_member(stack)
    first, _ = stack.decide(binding("first"), binding("second"))
    history, stream = History(nodes=1), stack.store.key("results")
    for number, fields in stack.store.redis.xrange(stream):
        history.see_result(number.decode(), fields)
    assert history.undone(stack.store) == []
    stack.store.redis.xdel(stream, first.id)
    assert history.undone(stack.store) == [first.id]
