"""A namespace's budget over all clusters."""

from dataclasses import replace

from moorage.api.policies.override import OverridePolicy
from moorage.api.workload import Workload
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.explain.explanation import explanation_of
from tests.support.manifests import binding, deployment
from tests.support.overrides import override, patch
from tests.support.placing import edited
from tests.support.waves import entry, nodes, outcomes, snapshot, stored, verdicts, with_budgets


def world(cpu):
    return with_budgets(snapshot(a=nodes(2)), shop={"cpu": cpu})


def scaled(replicas):
    first = stored(outcomes(world(6), binding(replicas=6))["web"], held_in=(), use=None)
    return first.with_binding(edited(first.binding, replicas=replicas))


def test_growing_past_the_budget_keeps_the_targets_and_waits_for_the_budget_alone():
    refused = outcomes(world(6), scaled(7))["web"]
    assert (refused.decision.reason, refused.binding.targets) == ("QuotaExceeded", {"a": 6})
    assert (refused.wake.budget, refused.wake.backoff, refused.wake.shortage) == (True, None, None)
    assert explanation_of(stored(refused, use=None), world(6)).remedies == [
        "Ask for less, or raise cpu in shop/team from 6 to 7."
    ]


def test_using_less_is_allowed_even_above_the_budget():
    assert verdicts(outcomes(world(2), scaled(5))) == {"web": ("Success", {"a": 5})}


def test_partial_takes_what_the_budget_allows_and_the_rest_later():
    partial = binding(replicas=9, annotations={"moorage/partial": "true"})
    first = outcomes(world(5), binding("first", replicas=2), partial)["web"]
    assert (first.decision.reason, first.binding.targets) == ("QuotaExceeded", {"a": 3})
    again = outcomes(world(3), stored(first, held_in=(), use=None))["web"]
    assert again.binding.targets == {"a": 3}
    later = outcomes(world(9), stored(first, held_in=(), use=None))
    assert verdicts(later) == {"web": ("Success", {"a": 9})}


def test_an_override_that_grows_the_pods_counts_against_the_budget():
    larger = override(patch("/spec/template/spec/containers/0/resources/requests/cpu", "2"))
    found = world(5)
    fleet = Fleet(found.fleet.clusters.values(), [OverridePolicy.parse(larger)])
    subject = entry(binding(replicas=3), workload=Workload.parse(deployment(replicas=3)))
    assert outcomes(found, subject)["web"].decision.reason == "Success"
    assert outcomes(replace(found, fleet=fleet), subject)["web"].decision.reason == "QuotaExceeded"
