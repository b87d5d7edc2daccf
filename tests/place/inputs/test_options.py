"""What is read from a binding and its workload before anything is decided."""

import pytest

from moorage.api.errors import InvalidInput
from moorage.api.workload import Workload
from moorage.place.decision import Rules
from moorage.place.inputs.demand import demand_of, estimated_demand, units
from moorage.place.inputs.options import Bound, options_of
from tests.support.manifests import deployment
from tests.support.placing import RULES, binding, by, components

BOUNDS = "moorage/replica-bounds"


def options(on_binding, on_workload=None, rules=RULES):
    workload = Workload.parse(deployment(annotations=on_workload))
    return options_of(binding(1, metadata={"annotations": on_binding}), workload, rules)


def test_the_binding_overrules_the_workload_which_overrules_the_installation():
    found = options(
        {"moorage/strict": "true"},
        {"moorage/strict": "false", "moorage/partial": "false"},
        Rules(partial=True),
    )
    assert (found.strict, found.partial) == (True, False)
    assert options({}, rules=Rules(strict=True)).strict


def test_a_named_bound_replaces_the_wildcard_whole():
    found = options({BOUNDS: '{"a": {"min": 1}, "b": {}, "*": {"max": 2}}'})
    assert [found.bound(name) for name in "abc"] == [Bound(min=1), Bound(), Bound(max=2)]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("moorage/stric", "moorage/strict"),
        ("Moorage/strict", "moorage/strict"),
        ("moorage.io/strict", "moorage/strict"),
        ("morage/partial", "moorage/partial"),
        ("moorage-partial", "moorage/partial"),
        ("moorage/bounds", BOUNDS),
        ("moorage/replicaBounds", BOUNDS),
    ],
)
def test_a_misspelt_annotation_is_refused_with_the_nearest_name(name, meant):
    with pytest.raises(InvalidInput, match=f"annotation '{name}' .* mean {meant}"):
        options({name: "true"})


def test_other_peoples_annotations_are_none_of_its_business():
    assert not options({"storage/strict": "true", "example.com/moorage": "x"}).strict


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("moorage/strict", "yes"),
        ("moorage/partial", ""),
        ("moorage/prefer", "cheapest"),
        ("moorage/prefer", "lowest:"),
        ("moorage/prefer", "lowest: price"),
        (BOUNDS, "a: 1"),
        (BOUNDS, "[]"),
        (BOUNDS, '{"a": 1}'),
        (BOUNDS, '{"a": {"maximum": 1}}'),
        (BOUNDS, '{"a": {"min": -1}}'),
        (BOUNDS, '{"a": {"min": true}}'),
        (BOUNDS, '{"a": {"max": 1.5}}'),
        (BOUNDS, '{"a": {"min": 3, "max": 2}}'),
    ],
)
def test_a_malformed_value_is_refused_by_name(name, text):
    with pytest.raises(InvalidInput, match=name):
        options({}, {name: text})


def test_what_runs_no_pods_needs_no_estimate():
    assert demand_of(binding(0), None) is None
    assert demand_of(binding(0, replicaRequirements={}), None) is None


def test_the_pod_template_wins_over_the_bindings_requirements():
    subject = binding(1, replicaRequirements={"resourceRequest": {"cpu": "1"}, "namespace": "x"})
    ((bare, _),) = demand_of(subject, None).parts
    ((full, _),) = demand_of(subject, Workload.parse(deployment(cpu=3))).parts
    assert (bare.bare, bare.namespace, full.bare) == (True, "shop", False)
    assert full.spec.containers[0].resources.requests == {"cpu": "3"}


def test_components_count_as_sets_only_when_they_go_to_one_cluster():
    anywhere = binding(0, components=components(x=1, y=4))
    together = binding(0, components=components(x=1, y=4), spread=[by("cluster", 0, 1)])
    assert demand_of(together, None) == estimated_demand(anywhere, None)
    assert [pods for _, pods in demand_of(together, None).parts] == [1, 4]
    assert units(together, {"a": 0}) == {"a": 1}
