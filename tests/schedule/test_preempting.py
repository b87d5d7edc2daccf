"""Who is preempted, and what both sides are left with."""

import itertools
import random
from dataclasses import replace

import pytest

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.workload import Workload
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.explain.explanation import explanation_of
from moorage.schedule.record import Record, State
from moorage.schedule.snapshot import members_of
from tests.support import claims
from tests.support.fleets import summarised
from tests.support.manifests import binding, deployment, node
from tests.support.placing import after, edited
from tests.support.waves import (
    ONE_CLUSTER,
    committed,
    entry,
    nodes,
    outcomes,
    running,
    snapshot,
    stored,
    verdicts,
    with_budgets,
)

PREEMPTIBLE = {"moorage/preemptible": "true"}


def placed(name, cpu=1, on=None, priority=0, age=0, annotations=PREEMPTIBLE, **fields):
    """A binding that runs with these replicas, by cluster."""
    on = on or {"a": 1}
    fields |= {"replicas": sum(on.values()), "schedulePriority": {"priority": priority}}
    manifest = binding(name, cpu=cpu, annotations=annotations, **fields)
    manifest["metadata"]["creationTimestamp"] = f"{2025 - age}-01-01T00:00:00Z"
    return entry(after(Binding.parse(manifest), on).to_dict())


def urgent(cpu=1, replicas=1, priority=9, name="urgent", **fields):
    return binding(
        name, replicas=replicas, cpu=cpu, schedulePriority={"priority": priority}, **fields
    )


def losers(decided):
    return {v.binding.metadata.name: v.binding.targets for v in decided["urgent"].victims}


def test_the_lowest_priority_goes_first_then_the_fewest_replicas_then_the_youngest():
    sizes = {"high": 4, "old": 4, "young": 4, "one": 2, "two": 2}
    world = snapshot(a=[*nodes(1, 16), *(running(n, cpu)[0] for n, cpu in sizes.items())])
    high, old, young = (
        placed("high", 4, priority=1),
        placed("old", 4, age=2),
        placed("young", 4, age=1),
    )
    small = [placed("one", 2), placed("two", 2)]
    assert losers(outcomes(world, high, old, young, *small, urgent(4))) == {"young": {}}
    assert losers(outcomes(world, high, *small, urgent(4))).keys() == {"one", "two"}


def test_nothing_is_preempted_unless_the_room_comes_free_on_one_node():
    pods = [*running("batch", 2, 2), *running("fixed", 2, 2)]
    decided = outcomes(snapshot(a=[*nodes(2, 4), *pods]), placed("batch", 2, {"a": 2}), urgent(4))
    assert verdicts(decided) == {"urgent": ("Unschedulable", {}), "batch": ("Success", {"a": 2})}


@pytest.mark.parametrize(
    "victim",
    [
        placed("batch", 4, priority=9),
        placed("batch", 4, annotations=None),
        placed("batch", 4, placement={}),
    ],
    ids=["equal priority", "not marked", "ignores room"],
)
def test_some_are_never_preempted(victim):
    world = snapshot(a=[*nodes(1, 4), *running("batch", 4)])
    assert not outcomes(world, victim, urgent())["urgent"].victims


@pytest.mark.parametrize(("cpu", "left"), [(1, {"a": 3}), (2, {"a": 1})])
def test_a_deployment_loses_as_few_replicas_as_will_do_whichever_pods_go(cpu, left):
    world = snapshot(a=[*nodes(2, 2), *running("batch", 1, 1, 1, 1, on=[0, 0, 1, 1])])
    decided = outcomes(world, placed("batch", 1, {"a": 4}), urgent(cpu))
    assert verdicts(decided) == {"batch": ("Unschedulable", left), "urgent": ("Success", {"a": 1})}
    assert decided["batch"].binding.scheduled.message.endswith("Preempted by shop/urgent.")


def test_a_one_cluster_binding_is_taken_whole():
    world = snapshot(a=[*nodes(1, 4), *running("batch", 1, 1, 1, 1, on=[0] * 4)])
    decided = outcomes(world, placed("batch", 1, {"a": 4}, placement=ONE_CLUSTER), urgent())
    assert losers(decided) == {"batch": {}}


def test_a_victims_message_is_whole_sentences():
    world = snapshot(a=[*nodes(1, 4), *running("batch", 4)])
    batch = placed("batch", 4, annotations=PREEMPTIBLE, placement=ONE_CLUSTER)
    said = "no cluster has room for the whole workload"
    message = outcomes(world, batch, urgent())["batch"].binding.scheduled.message
    assert message == f"failed to select clusters: {said}. Preempted by shop/urgent."


def test_held_room_is_taken_back_before_the_pods_exist():
    world = snapshot(a=nodes(1, 4))
    batch = committed(world, binding("batch", replicas=4, annotations=PREEMPTIBLE))["batch"]
    decided = outcomes(world, stored(batch), urgent(replicas=3))
    (victim,) = decided["urgent"].victims
    assert (victim.binding.targets, victim.holds["a"].pods) == ({"a": 1}, 1)


def test_a_victims_room_goes_to_no_one_else_while_its_pods_remain():
    world = snapshot(a=[*nodes(1, 4), *running("batch", 4)])
    decided = outcomes(world, placed("batch", 4), urgent(3), binding("late"))
    assert verdicts(decided)["late"] == ("Unschedulable", {})
    assert decided["urgent"].holds["a"].debits["load/n0"]["cpu"] == 3000


def test_a_victim_does_not_return_to_the_cluster_that_its_pods_must_leave():
    world = snapshot(a=[node("n0", 8), node("n1", 1, memory="1Ti"), *running("batch", 1)])
    assert verdicts(outcomes(world, placed("batch"), urgent(8)))["batch"] == ("Unschedulable", {})


def test_a_victim_keeps_its_place_in_the_queue():
    world = snapshot(a=[*nodes(1, 4), *running("batch", 2), *running("fixed", 1)], b=nodes(1, 2))
    decided = outcomes(world, placed("batch", 2), urgent(3), binding("late", cpu=2))
    assert verdicts(decided)["batch"] == ("Success", {"b": 1})
    assert verdicts(decided)["late"] == ("Unschedulable", {})


def test_two_winners_never_count_on_the_same_replica():
    world = snapshot(a=[*nodes(1, 3), *running("batch", 1, 1, 1, on=[0] * 3)])
    winners = [urgent(name=name) for name in "wxyz"]
    found = verdicts(outcomes(world, placed("batch", 1, {"a": 3}), *winners))
    assert [found[name][0] for name in "wxyz"] == ["Success"] * 3 + ["Unschedulable"]
    assert found["batch"] == ("Unschedulable", {})


def test_a_summary_gives_back_the_victims_requests():
    fleet = Fleet([Cluster.parse(summarised("a", cpu=4, used=4))])
    world = replace(snapshot(), fleet=fleet, member=members_of(fleet.clusters.values(), {}).get)
    assert losers(outcomes(world, placed("batch", 1, {"a": 4}), urgent(3))) == {"batch": {"a": 1}}


def graded(nodes_of_one_cpu):
    cluster = summarised("a", cpu=16, used=16 - nodes_of_one_cpu)
    cluster["spec"]["resourceModels"] = [{"grade": 0, "ranges": [{"name": "cpu", "min": "1"}]}]
    counts = [{"grade": 0, "count": nodes_of_one_cpu}]
    cluster["status"]["resourceSummary"]["allocatableModelings"] = counts
    fleet = Fleet([Cluster.parse(cluster)])
    return replace(snapshot(), fleet=fleet, member=members_of(fleet.clusters.values(), {}).get)


@pytest.mark.parametrize(
    ("cpu", "replicas", "left"), [(2, 1, {"a": 2}), (1, 3, {"a": 1}), (3, 1, {"a": 3})]
)
def test_on_grades_a_running_pod_frees_a_node_of_its_own_size(cpu, replicas, left):
    decided = outcomes(graded(0), placed("batch", 2, {"a": 3}), urgent(cpu, replicas))
    assert decided["batch"].binding.targets == left
    assert decided["urgent"].binding.targets == ({} if cpu == 3 else {"a": replicas})


def test_on_grades_a_victim_does_not_return_before_the_winner_has_arrived():
    small = placed("batch", 2)
    world = graded(9)
    victim = committed(world, small, urgent(2))["batch"]
    shrunk = stored(victim).with_binding(edited(victim.binding, replicaRequirements={}))
    assert outcomes(world, shrunk)["batch"].binding.targets == {}
    world.member("a").set_hold("shop/urgent", None)
    assert outcomes(world, shrunk)["batch"].binding.targets == {"a": 1}


@pytest.mark.parametrize(("theirs", "left"), [(0, {"a": 2}), (2, {"a": 2}), (3, {"a": 4})])
def test_a_guarantee_is_taken_back_from_equals_that_keep_their_own(theirs, left):
    world = snapshot(a=[*nodes(1, 4), *running("batch", 1, 1, 1, 1, on=[0] * 4)])
    world = with_budgets(world, lab={"guaranteed": 2}, shop={"guaranteed": theirs})
    owed = urgent(replicas=2, priority=0, namespace="lab")
    assert outcomes(world, placed("batch", 1, {"a": 4}), owed)["batch"].binding.targets == left


def test_a_guarantee_is_taken_from_the_borrower_among_many_that_are_within_theirs():
    names = [f"own-{n}" for n in range(30)]
    pods = [running(name, 1)[0] for name in names]
    pods += [running(name, 1, namespace="ads")[0] for name in ("x", "y")]
    world = snapshot(a=[*nodes(1, 32), *pods])
    world = with_budgets(world, lab={"guaranteed": 2}, shop={"guaranteed": 30})
    borrowed = [placed(name, age=5, namespace="ads") for name in ("x", "y")]
    owed = urgent(replicas=2, priority=0, namespace="lab")
    assert losers(outcomes(world, *map(placed, names), *borrowed, owed)).keys() == {"x", "y"}


def test_a_preemptible_binding_may_borrow_kept_room():
    world = snapshot(a=[*nodes(1, 8), *running("fixed", 1)])
    keeper = urgent(8, annotations={"moorage/keep-room": "true"})
    found = verdicts(outcomes(world, keeper, binding("1", annotations=PREEMPTIBLE), binding("2")))
    assert [found[name][0] for name in "12"] == ["Success", "Unschedulable"]


def test_a_preemption_waits_for_the_limit_on_moves_and_explain_names_its_victims():
    world = snapshot(a=[*nodes(1, 4), *running("batch", 4)])
    world = replace(world, others=[placed("batch", 4).but(state=State.SETTLED)])
    waiting = outcomes(replace(world, moves_left=0, next_move_at=7), urgent())["urgent"]
    assert (waiting.decision.reason, waiting.victims, waiting.wake.at) == ("Unschedulable", (), 7)
    notes = explanation_of(stored(waiting), world).notes
    assert notes == ["It would preempt shop/batch, and leave it nothing."]


def test_the_victims_are_those_that_trying_every_set_finds():
    rng, preempted = random.Random(0), 0
    for _ in range(40):
        jobs = {f"j{n}": (rng.randint(1, 2), rng.randrange(2), rng.randrange(2)) for n in range(7)}
        pods = [running(name, cpu, on=[at])[0] for name, (cpu, at, _) in jobs.items()]
        used = [sum(cpu for cpu, at, _ in jobs.values() if at == n) for n in range(2)]
        world = snapshot(a=[*(node(f"n{n}", used[n] + 1) for n in range(2)), *pods])
        need = rng.randint(2, 6)
        entries = [placed(n, jobs[n][0], priority=jobs[n][2], age=int(n[1])) for n in jobs]
        enough = [
            some
            for count in range(1, 8)
            for some in itertools.combinations(jobs, count)
            if any(1 + sum(jobs[n][0] for n in some if jobs[n][1] == at) >= need for at in range(2))
        ]
        best = min(enough, key=lambda s: (max(jobs[n][2] for n in s), len(s), s[::-1]), default=())
        assert losers(outcomes(world, *entries, urgent(need))).keys() == set(best)
        preempted += len(best) > 1
    assert preempted > 10


@pytest.mark.parametrize("claimed", ["device", "attach slot"])
def test_what_a_victim_has_claimed_counts_as_freed(claimed):
    [pod] = running("batch", 1)
    if claimed == "device":
        own = {"resourceClaims": [claims.own_devices("one")]}
        made = claims.device_claim("made", "n0")
        made["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "batch-0"}]
        template = claims.device_template("one", claims.wanting())
        known = [claims.device_class(), claims.resource_slice("n0", [claims.gpu()]), template, made]
        pod["status"] = {"resourceClaimStatuses": [{"name": "one", "resourceClaimName": "made"}]}
    else:
        own = {"volumes": [claims.own_volume()]}
        known = [claims.storage_class(), claims.csi_node("n0", 1), *claims.bound("batch-0-data")]
    pod["spec"] |= own
    workload = deployment("urgent", cpu=1)
    workload["spec"]["template"]["spec"] |= own
    winner = Record.of(Binding.parse(urgent()), Workload.parse(workload))
    world = snapshot(a=[*nodes(1), *known, pod])
    assert verdicts(outcomes(world, winner))["urgent"] == ("Unschedulable", {})
    assert losers(outcomes(world, placed("batch"), winner)) == {"batch": {}}
