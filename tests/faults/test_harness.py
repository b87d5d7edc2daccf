"""The short fault run, and proof that its checks can fail."""

import orjson
import pytest

from tests.faults.harness import Plan, run
from tests.faults.history import History, left_behind
from tests.faults.injections import KINDS
from tests.support.fleets import add_member
from tests.support.manifests import binding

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
    assert {recovery.kind for recovery in report.recoveries} == set(kinds)
    assert report.events >= 1000


def test_it_fails_without_the_commits_room_check(tmp_path):
    lies = {"faults": 2, "kinds": ("lie-in-cache",)}
    plan = Plan(events=300, workers=1, nodes=5, patience=30, without="room-check", **lies)
    assert "overcommitted" in headings(run(plan, tmp_path).violations)


def test_it_fails_without_lease_recovery(tmp_path):
    lost = {"faults": 1, "kinds": ("lose-message",), "settings": SHORT}
    plan = Plan(events=200, workers=1, patience=6, without="lease-recovery", **lost)
    assert "unanswered" in headings(run(plan, tmp_path).violations)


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
    assert {"facts:a hold/shop/web", "binding:shop/web", "held:a"} <= set(left_behind(stack))


def test_a_result_past_a_budget_is_a_violation():
    history = History(nodes=1, budgets={"shop": 2})
    for name in ("first", "second"):
        obj = binding(name, replicas=2, clusters=[{"name": name, "replicas": 2}])
        result = {b"result": orjson.dumps(obj), b"type": b"DECIDED", b"event_id": b"1-0"}
        history.see_result("9-0", result)
        assert headings(history.violations) == ({"budget"} if name == "second" else set())
