"""The answers that karmada-scheduler gave, recorded against a real API server."""

import re

import pytest

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.selectors import untolerated
from moorage.estimate.estimator import Estimator
from moorage.place.inputs.fleet import Fleet
from moorage.place.steps.due import why_due
from moorage.schedule.plan import plan
from moorage.schedule.record import Record
from moorage.schedule.snapshot import Snapshot, members_of
from tests.support.placing import NOW, RULES
from tests.support.recorded import (
    FLEETS,
    comparable_bindings,
    overruled_by,
    recorded_answers,
    recorded_clusters,
)


def planned(folder):
    fleet = Fleet(Cluster.parse(item) for item in recorded_clusters(folder))
    snapshot = Snapshot.of(fleet, members_of(fleet.clusters.values(), {}), RULES, Estimator(), NOW)
    entries = [Record.of(Binding.parse(item)) for item in comparable_bindings(folder)]
    outcomes = plan(entries, snapshot, each=True)
    return fleet, [Binding.parse(outcome.binding.to_dict()) for outcome in outcomes]


def shape(message):
    """Karmada counts a cluster that fails several filters under any one of them."""
    message = message.partition(" Room is short")[0]
    found = re.fullmatch(r"(0/\d+ clusters are available): (.*)\.", message)
    if not found:
        return message
    reasons = found[2].split(", ")
    return (
        found[1],
        reasons == sorted(reasons),
        sum(int(r.split(" cluster(s) ")[0]) for r in reasons),
    )


def test_few_of_the_cases_are_known_differences():
    assert sum(len(recorded_answers(folder)) for folder in FLEETS) == 864 - 69


def follows_the_rule(rule, given, found, clusters):
    """What a safe default promises, in place of Karmada's answer."""
    had, has, spec = given.targets, found.targets, given.spec
    spreads = spec.placement.spread_constraints
    if found.scheduled.reason != "Success":
        return has.keys() <= had.keys()
    if rule == "whole":
        least = max((spread.min_groups for spread in spreads), default=1)
        return least <= len(has) <= max(least, len(had))
    if rule == "tainted":
        tolerations = spec.placement.cluster_tolerations
        tainted = (name for name in has if untolerated(clusters[name].spec.taints, tolerations))
        return sum(has.values()) == spec.replicas and all(has[n] <= had[n] for n in tainted)
    groups = {"cluster": set(has), "region": {clusters[name].spec.region for name in has}}
    return sum(has.values()) == spec.replicas and all(
        len(groups[spread.spread_by_field]) >= min(spread.min_groups, spec.replicas)
        for spread in spreads
    )


@pytest.mark.parametrize("folder", FLEETS, ids=lambda folder: folder.name)
def test_every_binding_gets_karmadas_answer_or_a_safe_one_and_then_rests(folder):
    fleet, bindings = planned(folder)
    inputs, answers = comparable_bindings(folder), recorded_answers(folder)
    by_name = {binding.metadata.name: binding for binding in bindings}
    for item in inputs:
        given = Binding.parse(item)
        found, expected = by_name[given.metadata.name], answers[given.metadata.name]
        reason, message = found.scheduled.reason, shape(found.scheduled.message)
        if "no enough resource" in expected["message"]:
            assert (reason, found.targets) == ("Unschedulable", given.targets), found.key
        elif expected["reason"] == "NoClusterFit":
            assert (reason, message) == ("NoClusterFit", shape(expected["message"])), found.key
            assert bool(found.targets) == bool(given.targets and given.spec.replicas), found.key
            assert all(has <= given.targets[name] for name, has in found.targets.items())
        elif rule := overruled_by(item, fleet.clusters.values()):
            assert reason in (expected["reason"], "Unschedulable"), found.key
            assert follows_the_rule(rule, given, found, fleet.clusters), (found.key, rule)
        else:
            term = found.status.scheduler_observing_affinity_name or None
            answer = {"reason": reason, "clusters": found.targets, "affinityName": term}
            assert answer | {"message": message} == expected | {
                "message": shape(expected["message"])
            }
        assert bool(why_due(found, fleet, fleet_changed=False)) == (reason != "Success"), found.key
