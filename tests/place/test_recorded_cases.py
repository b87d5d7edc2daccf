"""The answers that karmada-scheduler gave, recorded against a real API server."""

import re

import pytest

from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.estimate.estimator import Estimator
from moorage.place.inputs.fleet import Fleet
from moorage.place.steps.due import why_due
from moorage.schedule.plan import plan
from moorage.schedule.record import Record
from moorage.schedule.snapshot import Snapshot, members_of
from tests.support.placing import NOW, RULES
from tests.support.recorded import FLEETS, comparable_bindings, recorded_answers, recorded_clusters


def planned(folder):
    fleet = Fleet(Cluster.parse(item) for item in recorded_clusters(folder))
    snapshot = Snapshot.of(fleet, members_of(fleet.clusters.values(), {}), RULES, Estimator(), NOW)
    entries = [Record.of(Binding.parse(item)) for item in comparable_bindings(folder)]
    outcomes = plan(entries, snapshot, each=True)
    return fleet, [Binding.parse(outcome.binding.to_dict()) for outcome in outcomes]


def shape(message):
    """Karmada counts a cluster that fails several filters under any one of them."""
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


@pytest.mark.parametrize("folder", FLEETS, ids=lambda folder: folder.name)
def test_every_binding_gets_karmadas_answer_and_then_rests(folder):
    fleet, bindings = planned(folder)
    answers = {
        binding.metadata.name: {
            "reason": binding.scheduled.reason,
            "clusters": binding.targets,
            "affinityName": binding.status.scheduler_observing_affinity_name or None,
            "message": shape(binding.scheduled.message),
        }
        for binding in bindings
    }
    expected = recorded_answers(folder)
    assert answers == {name: e | {"message": shape(e["message"])} for name, e in expected.items()}
    for binding in bindings:
        failed = binding.scheduled.reason != "Success"
        assert bool(why_due(binding, fleet, fleet_changed=False)) == failed, binding.key
