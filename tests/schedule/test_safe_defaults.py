"""Where Karmada's answer does harm, with no option set. The values follow from the rules."""

from dataclasses import replace

import pytest

from moorage.api.cluster import Cluster
from moorage.api.workload import Workload
from moorage.estimate.estimator import Estimator
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.snapshot import Snapshot, members_of
from tests.support import placing
from tests.support.fleets import facts_of, summarised
from tests.support.manifests import DYNAMIC, binding, deployment, node
from tests.support.placing import (
    AGGREGATED,
    DEAD,
    DUPLICATED,
    EQUAL,
    NOW,
    RULES,
    after,
    by,
    components,
    decided,
    edited,
    fleet,
    placed,
    static,
)
from tests.support.waves import entry, nodes, outcomes, running, snapshot, stored, verdicts

NOT_READY = {
    "status": {
        "conditions": [{"type": "Ready", "status": "False"}],
        "apiEnablements": [{"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}]}],
    }
}
each_division = pytest.mark.parametrize("strategy", [placing.DYNAMIC, AGGREGATED, EQUAL])


@each_division
@pytest.mark.parametrize(("count", "left"), [(2, {"a": 1, "c": 1}), (1, {"a": 1})])
def test_a_scale_down_takes_from_a_dead_cluster_whatever_it_last_reported(strategy, count, left):
    subject = placing.binding(count, strategy, on={"a": 1, "c": 5}, ready={"a": 1, "c": 5})
    assert placed(subject, {"a": 9, "c": 90}, fleet("ac", c=NOT_READY)) == left


def test_a_scale_down_then_takes_replicas_that_are_not_ready():
    subject = placing.binding(4, on={"a": 2, "b": 6, "c": 2}, ready={"a": 2, "b": 2, "c": 2})
    assert placed(subject, dict.fromkeys("abc", 9), fleet("abc", c=NOT_READY)) == {"a": 2, "b": 2}


@each_division
@pytest.mark.parametrize("trouble", [NOT_READY, {"taints": DEAD}])
def test_a_scale_up_sends_nothing_to_a_cluster_in_trouble(strategy, trouble):
    subject = placing.binding(9, strategy, on={"a": 1, "c": 2})
    assert placed(subject, {"a": 9, "c": 90}, fleet("ac", c=trouble)) == {"a": 7, "c": 2}


def test_a_new_binding_waits_when_only_a_dead_cluster_has_room():
    decision = decided(placing.binding(2), {"a": 0, "c": 90}, fleet("ac", c=NOT_READY))
    assert (decision.reason, decision.wanted) == ("Unschedulable", ("a",))
    assert decision.message.endswith("Not ready: c.")


def test_an_edited_label_deletes_nothing_and_the_binding_moves_once_a_cluster_fits():
    in_prod = {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}
    prod, rooms = {"labels": {"env": "prod"}}, {"a": 9, "b": 9}
    web = after(placing.binding(4, placement=in_prod), rooms, fleet("ab", a=prod))
    for replicas, left in ((6, 4), (3, 3), (3, 3)):
        web = after(edited(web, replicas=replicas), rooms)
        assert (web.scheduled.reason, web.targets) == ("NoClusterFit", {"a": left})
    assert placed(web, rooms, fleet("ab", b=prod)) == {"b": 3}


def test_a_typo_keeps_all_but_what_was_evicted():
    web = after(placing.binding(2, DUPLICATED), {"a": 9, "b": 9})
    typo = {"clusterAffinity": {"clusterNames": ["aa"]}}
    web = edited(web, placement=typo, gracefulEvictionTasks=[{"fromCluster": "b"}])
    assert after(web, {"a": 9, "b": 9}).targets == {"a": 2}


@pytest.mark.parametrize("strategy", [placing.DYNAMIC, AGGREGATED])
def test_each_of_min_groups_gets_a_replica_as_far_as_there_are_replicas(strategy):
    zones = fleet("abc", a={"zone": "x"}, b={"zone": "x"}, c={"zone": "y"})
    rooms, spread = {"a": 99, "b": 50, "c": 1}, [by("zone", 2, 2), by("cluster", 2, 2)]
    assert placed(placing.binding(4, strategy, spread=spread), rooms, zones) == {"a": 3, "c": 1}
    assert placed(placing.binding(1, strategy, spread=spread), rooms, zones) == {"a": 1}
    full = decided(placing.binding(4, strategy, spread=spread), rooms | {"c": 0}, zones)
    assert full.reason == "Unschedulable"


def test_a_binding_that_only_lacks_room_is_unschedulable_whatever_its_spread():
    subject = placing.binding(9, spread=[by("cluster", 1, 2)])
    assert decided(subject, {"a": 1, "b": 1, "c": 1}).reason == "Unschedulable"


def test_components_under_a_divided_policy_go_whole_to_as_few_clusters_as_allowed():
    job, rooms = {"components": components(chief=1, worker=4)}, {"a": 0, "b": 1, "c": 2}
    assert placed(placing.binding(0, AGGREGATED, **job), rooms) == {"c": 0}
    two = placing.binding(0, AGGREGATED, spread=[by("cluster", 2, 3)], **job)
    assert placed(two, rooms) == {"b": 0, "c": 0}
    assert placed(placing.binding(0, static(a=2, c=1), **job), rooms) == {"a": 0}
    nowhere = decided(placing.binding(0, AGGREGATED, **job), dict.fromkeys("abc", 0))
    assert nowhere.reason == "Unschedulable"
    copies = placing.binding(0, AGGREGATED, on={"a": 0, "b": 0}, fresh=True, **job)
    assert placed(copies, rooms) == {"a": 0, "b": 0}


def test_a_cron_job_runs_in_one_cluster_that_is_alive():
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly"}
    served = [{"groupVersion": "batch/v1", "resources": [{"kind": "CronJob"}]}]
    dead = {"status": NOT_READY["status"] | {"apiEnablements": served}}
    assert placed(placing.binding(resource=cron), {}, fleet("abc", a=dead)) == {"b": 0}
    assert placed(placing.binding(resource=cron, on={"c": 0}), {}, fleet("abc")) == {"c": 0}


def world(*clusters, **watched):
    found = Fleet([*map(Cluster.parse, clusters), *map(Cluster.named, watched)])
    facts = {name: facts_of(objects) for name, objects in watched.items()}
    return Snapshot.of(found, members_of(found.clusters.values(), facts), RULES, Estimator(), NOW)


def resized(start, to, cpu, **fields):
    """Four replicas of one CPU in a, which then ask for another size."""
    first = stored(outcomes(start, binding(replicas=4, **fields))["web"], held_in=())
    assert first.binding.targets == {"a": 4}
    wanted = {"resourceRequest": {"cpu": cpu}}
    return outcomes(to, first.with_binding(edited(first.binding, replicaRequirements=wanted)))


def test_a_larger_request_moves_only_the_replicas_that_no_longer_fit():
    full = snapshot(a=[*nodes(1, 4), *running("web", 1, 1, 1, 1, on=[0] * 4)], b=nodes(1))
    assert verdicts(resized(snapshot(a=nodes(1, 4)), full, 2)) == {
        "web": ("Success", {"a": 2, "b": 2})
    }


@pytest.mark.parametrize(("cpu", "left"), [("500m", {"a": 4}), (2, {"a": 2, "b": 2})])
def test_in_a_full_summary_the_old_replicas_free_their_size(cpu, left):
    full = world(summarised("a", 4, used=4), summarised("b", 8))
    assert resized(world(summarised("a", 4)), full, cpu)["web"].binding.targets == left


def test_on_a_summary_only_the_growth_is_held():
    found = resized(world(summarised("a", 9)), world(summarised("a", 9, used=4)), 2)["web"]
    assert found.holds["a"].debits["summary"]["cpu"] == 4000


@pytest.mark.parametrize(
    ("replicas", "selector", "targets"),
    [
        (4, {"disk": "ssd"}, {"a": 4}),
        (6, {"disk": "ssd"}, {"a": 4, "pull": 2}),
        (4, {}, {"pull": 4}),
    ],
)
def test_room_that_was_checked_is_used_first(replicas, selector, targets):
    mixed = world(summarised("pull", 400), a=[node(cpu=4, labels={"disk": "ssd"})])
    workload = Workload.parse(deployment(replicas=replicas, nodeSelector=selector))
    web = entry(binding(replicas=replicas), workload=workload)
    assert outcomes(mixed, web)["web"].binding.targets == targets


def test_replicas_do_not_go_back_for_a_while_to_where_they_could_not_start():
    roomy = snapshot(a=nodes(9))
    web = entry(binding(replicas=4, clusters=[{"name": "a", "replicas": 2}])).avoiding("a", NOW)
    waiting = outcomes(roomy, web)["web"]
    assert (waiting.decision.reason, waiting.wake.at) == ("Unschedulable", NOW + 600)
    assert verdicts(outcomes(replace(roomy, now=NOW + 600), web)) == {"web": ("Success", {"a": 4})}


def test_a_policy_that_names_its_amounts_says_how_short_room_is():
    small = snapshot(a=nodes(1, 4), b=nodes(1, 9))
    first = outcomes(small, binding(replicas=6, placement={}))["web"]
    assert first.binding.targets == {"a": 6, "b": 6}
    assert first.decision.message.endswith("Room is short: a by 2 replicas.")
    again = outcomes(small, stored(first, held_in=(), fleet=None))["web"]
    assert again.decision.message == first.decision.message
    assert "short" not in outcomes(small, binding(placement=DYNAMIC))["web"].decision.message
