"""Cordons, drains, failback and the limit on moves."""

import random
from dataclasses import replace

import pytest

from moorage.schedule.explain.explanation import explanation_of
from tests.support.manifests import DYNAMIC, binding
from tests.support.placing import (
    AGGREGATED,
    DUPLICATED,
    EQUAL,
    NOW,
    by,
    components,
    edited,
    term,
)
from tests.support.waves import committed, nodes, outcomes, snapshot, stored

DIVIDED = [DYNAMIC["replicaScheduling"], AGGREGATED, EQUAL]


def web(strategy=AGGREGATED, replicas=4, annotations=None, spec=(), **placement):
    placement = {"replicaScheduling": strategy, **placement}
    return binding(replicas=replicas, annotations=annotations, placement=placement) | {
        "spec": binding(replicas=replicas, placement=placement)["spec"] | dict(spec)
    }


def world(cordons=None, **cpus):
    made = snapshot(**{name: nodes(1, cpu) for name, cpu in cpus.items()})
    return replace(made, fleet=made.fleet.with_cordons(cordons or {}))


def placed(subject, **cpus):
    """The binding as it is stored once it runs in a fleet of these clusters."""
    return stored(outcomes(world(**cpus), subject)["web"], held_in=(), fleet=None)


def then(entry, found):
    return outcomes(found, entry)["web"]


@pytest.mark.parametrize("strategy", DIVIDED)
@pytest.mark.parametrize("fresh", [False, True])
def test_a_cordoned_cluster_keeps_its_replicas_and_gets_no_more(strategy, fresh):
    entry = placed(web(strategy), a=9)
    again = {"rescheduleTriggeredAt": "2099-01-01T00:00:00Z"} if fresh else {}
    scaled = entry.with_binding(edited(entry.binding, replicas=10, **again))
    assert then(scaled, world({"a": "cordoned"}, a=99, b=9)).binding.targets == {"a": 4, "b": 6}


def test_a_cordoned_copy_stays_at_its_size():
    entry = placed(web(DUPLICATED), a=9, b=9)
    scaled = entry.with_binding(edited(entry.binding, replicas=5))
    found = world({"a": "cordoned", "c": "cordoned"}, a=9, b=9, c=9)
    assert then(scaled, found).binding.targets == {"a": 4, "b": 5}


def test_explain_says_that_a_cordon_is_in_the_way():
    found = world({"a": "cordoned"}, a=9)
    refused = outcomes(found, web())["web"]
    assert refused.decision.message == "0/1 clusters are available: 1 cluster(s) had been cordoned."
    assert explanation_of(stored(refused), found).remedies[0].startswith("Run moorage uncordon a")


@pytest.mark.parametrize("strategy", DIVIDED)
def test_a_drain_moves_replicas_only_into_room_that_it_holds(strategy):
    entry = placed(web(strategy), a=9)
    moved = then(entry, world({"a": "draining"}, a=9, b=1, c=3))
    assert (moved.binding.targets, moved.why) == ({"b": 1, "c": 3}, "drain of a")
    assert moved.decision.respects_room
    assert moved.holds.keys() == {"b", "c"}

    stuck = then(entry, world({"a": "draining"}, a=9, b=1, c=2))
    assert (stuck.decision, stuck.binding) == (None, entry.binding)
    assert stuck.waiting.startswith("It stays in a until it has somewhere to go")
    assert (stuck.wake.shortage.clusters, stuck.wake.backoff) == ({"b", "c"}, None)
    assert stuck.wake.fleet


@pytest.mark.parametrize(
    ("spread", "others", "targets"),
    [
        (None, {}, "b"),
        ([by("cluster", 2, 2)], {}, "ab"),
        ([by("cluster", 2, 2)], {"c": 3}, "ab"),
        ([by("cluster", 2, 2)], {"c": 4}, "bc"),
    ],
)
def test_a_drain_drops_a_copy_only_if_the_spread_still_holds(spread, others, targets):
    entry = placed(web(DUPLICATED, spreadConstraints=spread), a=9, b=9)
    found = world({"a": "draining"}, a=9, b=9, **others)
    assert then(entry, found).binding.targets == dict.fromkeys(targets, 4)


def test_a_drain_moves_components_only_where_the_whole_set_fits():
    spec = {"components": components(x=1, y=3), "replicaRequirements": None}
    entry = placed(web(DUPLICATED, 0, spec=spec), a=9)
    assert then(entry, world({"a": "draining"}, a=9, b=3, c=4)).binding.targets == {"c": 0}


def test_a_drain_may_return_to_an_earlier_affinity_term():
    entry = placed(web(clusterAffinities=[term("a"), term("b")]), b=9)
    after = then(entry, world({"b": "draining"}, a=9, b=9)).binding
    assert (after.targets, after.status.scheduler_observing_affinity_name) == ({"a": 4}, "a")


def test_a_job_finishes_where_it_is_and_a_non_workload_leaves_last():
    resource = {"apiVersion": "batch/v1", "kind": "Job", "name": "web"}
    job = placed(web(spec={"resource": resource}), a=9)
    settings = placed(web(DUPLICATED, 0, spec={"replicaRequirements": None}), a=9, b=9)
    draining, emptied = (world({"a": state}, a=9, b=9) for state in ("draining", "emptied"))
    assert then(job, draining).binding.targets == {"a": 4}
    assert then(settings, draining).binding.targets.keys() == {"a", "b"}
    assert then(settings, emptied).binding.targets.keys() == {"b"}


def test_moves_beyond_the_limit_keep_their_targets_and_their_condition():
    bindings = [binding(name, placement={}) for name in "123"]
    entries = [stored(o, fleet=None, held_in=()) for o in committed(world(a=9), *bindings).values()]
    nowhere = replace(world(), moves_left=2, next_move_at=NOW + 60)
    first, second, third = outcomes(nowhere, *entries).values()
    assert first.binding.targets == second.binding.targets == {}
    assert (third.decision, third.binding, third.wake.at) == (None, entries[2].binding, NOW + 60)
    (note,) = explanation_of(entries[2], replace(nowhere, moves_left=0)).notes
    assert note.startswith("A move is due (it has to leave a)")


@pytest.mark.parametrize(
    "edit",
    [{"replicas": 1}, {"placement": {"clusterAffinity": {"clusterNames": ["b"]}}}],
)
def test_what_its_owner_asks_for_is_no_move(edit):
    entry = placed(web(), a=9)
    entry = entry.with_binding(edited(entry.binding, **edit))
    after = then(entry, replace(world(a=9, b=9), moves_left=0))
    assert after.binding.targets.get("a", 0) < 4


@pytest.mark.parametrize("strategy", [AGGREGATED, DUPLICATED])
def test_a_one_cluster_binding_with_a_stuck_pod_moves_whole_or_stays(strategy):
    entry = placed(web(strategy, spreadConstraints=[by("cluster", 1, 1)]), a=9)
    entry = replace(entry, stuck={"a": 1}, fleet="")
    moved = then(entry, replace(world(a=9, b=4), moves_left=0)).binding
    assert moved.targets == {"b": 4}
    assert moved.scheduled.message.endswith("Moved from a, where its pods could not start.")
    stayed = then(entry, world(a=9, b=3))
    assert (stayed.decision, stayed.binding, stayed.waiting) == (None, entry.binding, "")


def test_failback_waits_until_the_earlier_term_has_been_able_for_long_enough():
    terms, annotations = [term("a"), term("b")], {"moorage/failback": "60"}
    entry = placed(web(EQUAL, annotations=annotations, clusterAffinities=terms), b=9)

    def look(seconds, **cpus):
        nonlocal entry
        outcome = then(entry, replace(world(b=9, **cpus), now=NOW + seconds))
        entry = replace(entry, able_since=outcome.unmade.able_since)
        return outcome

    assert look(0, a=3).wake.shortage.clusters == {"a"}
    assert look(10, a=4).wake.at == NOW + 70
    assert look(50).wake.at is None
    assert look(60, a=4).wake.at == NOW + 120
    assert look(119, a=4).binding.targets == {"b": 4}
    back = look(120, a=4)
    assert (back.binding.targets, back.why, back.moves) == ({"a": 4}, "failback to a", 1)
    assert then(stored(back), world(a=4, b=9)).waiting == ""


def test_a_binding_that_lands_on_a_later_term_is_looked_at_again():
    terms = [term("a"), term("b")]
    subject = web(annotations={"moorage/failback": "0"}, clusterAffinities=terms)
    assert outcomes(world(b=9), subject)["web"].wake.at == NOW
    assert outcomes(world(a=9), subject)["web"].wake.at is None


def test_in_random_fleets_a_cordon_adds_nothing_and_a_drain_loses_nothing():
    rng, moved = random.Random(0), 0
    for _ in range(150):
        strategy = rng.choice([*DIVIDED, DUPLICATED])
        options = {
            f"moorage/{name}": rng.choice(["true", "false"]) for name in ("strict", "partial")
        }
        spread = rng.choice([None, [by("cluster", 1, 1)], [by("cluster", 2, 3)]])
        subject = web(strategy, rng.randint(2, 8), options, spreadConstraints=spread)
        entry = placed(subject, a=9, b=9, c=rng.choice([0, 9]))
        before = entry.binding.targets
        cordons = {name: rng.choice(["cordoned", "draining"]) for name in rng.sample("abcd", 2)}
        rooms = {name: rng.choice([0, 2, 9]) for name in "abcd"}
        outcome = then(entry, world(cordons, **rooms))
        after = outcome.binding.targets
        assert outcome.standing == "Success"
        assert all(after.get(name, 0) <= before.get(name, 0) for name in cordons)
        assert all(after.get(n) == before.get(n) for n in cordons if cordons[n] == "cordoned")
        if outcome.cause == "Drain":
            moved += 1
            assert all(n - before.get(name, 0) <= rooms[name] for name, n in after.items())
            assert sum(after.values()) >= entry.binding.spec.replicas
    assert moved > 20


@pytest.mark.parametrize("cordons", [{"b": "draining"}, {}], ids=["drain", "failback"])
def test_a_move_that_lacks_only_an_answer_is_tried_again_by_the_clock(cordons):
    subject = web(annotations={"moorage/failback": "0"}, clusterAffinities=[term("a"), term("b")])
    entry, found = placed(subject, b=9), world(cordons, a=9, b=9)
    found.member("a").set_stale(True)
    waiting = then(entry, found)
    assert (waiting.binding.targets, waiting.wake.at) == ({"b": 4}, NOW + 10)
    assert then(entry, world(cordons, a=0, b=9)).wake.at is None
