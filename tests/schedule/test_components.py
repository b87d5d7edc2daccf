"""Multi-component workloads that are not held to one cluster."""

from tests.support.manifests import binding
from tests.support.placing import DUPLICATED, components
from tests.support.waves import nodes, outcomes, snapshot, verdicts

STRICT = {"moorage/strict": "true"}


def job(name, annotations=None, **placement):
    spec = {"components": components(head=1, workers=4), "replicaRequirements": None}
    placement = {"replicaScheduling": DUPLICATED, **placement}
    return binding(name, replicas=0, annotations=annotations, placement=placement, **spec)


def test_under_strict_every_selected_cluster_fits_a_whole_set():
    world = snapshot(a=nodes(1, cpu=4), b=nodes(1, cpu=5), c=nodes(2, cpu=5))
    decided = outcomes(world, job("1", STRICT), job("2", STRICT), job("3", STRICT))
    assert verdicts(decided) == {
        "1": ("Success", {"b": 0, "c": 0}),
        "2": ("Success", {"c": 0}),
        "3": ("Unschedulable", {}),
    }


def test_under_strict_min_groups_counts_only_the_clusters_that_fit():
    two = [{"spreadByField": "cluster", "minGroups": 2, "maxGroups": 2}]
    world = snapshot(a=nodes(1, cpu=4), b=nodes(1, cpu=5))
    decided = outcomes(world, job("1", STRICT, spreadConstraints=two))
    assert verdicts(decided) == {"1": ("Unschedulable", {})}


def test_without_strict_they_go_by_pod_slots_and_still_hold_their_requests():
    two = [{"spreadByField": "cluster", "maxGroups": 2}]
    world = snapshot(a=nodes(1, cpu=99), b=nodes(2, cpu=3), c=nodes(3, cpu=2))
    only_b = {"clusterAffinity": {"clusterNames": ["b"]}}
    after = [binding(name, annotations=STRICT, placement=only_b) for name in "23"]
    assert verdicts(outcomes(world, job("1", spreadConstraints=two), *after)) == {
        "1": ("Success", {"b": 0, "c": 0}),
        "2": ("Success", {"b": 1}),
        "3": ("Unschedulable", {}),
    }
