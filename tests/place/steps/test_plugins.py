"""What each name in `--plugins` turns off, by the source of karmada-scheduler's plugins."""

import pytest

from moorage.api.binding import BRIDGE_DISABLED_PLUGINS
from moorage.api.policies.placement import PLUGINS
from tests.support.placing import DEAD, DUPLICATED, EQUAL, binding, by, fleet, placed, term

ROOMS = {"a": 5, "b": 9}
ONE = [by("cluster", 1, 1)]
PEER_ON_A = {"shop/other": {"a"}}

# A binding's arguments, what is special about cluster b, and the targets with and without.
CASES = {
    "APIEnablement": ({}, {"status": {"apiEnablements": []}}, "a", "ab"),
    "ClusterAffinity": ({"terms": [term("a")]}, {}, "a", "ab"),
    "ClusterEviction": ({"gracefulEvictionTasks": [{"fromCluster": "b"}]}, {}, "a", "ab"),
    "ClusterLocality": ({"on": {"a": 2}, "spread": ONE}, {}, "a", "b"),
    "SpreadConstraint": ({"strategy": EQUAL, "spread": [by("region")]}, {}, "a", "ab"),
    "TaintToleration": ({"strict": True}, {"taints": DEAD}, "a", "ab"),
    "WorkloadAffinity": ({"workloadAffinityGroups": {"affinityGroup": "g"}}, {}, "a", "ab"),
    "WorkloadAntiAffinity": ({"workloadAffinityGroups": {"antiAffinityGroup": "g"}}, {}, "b", "ab"),
}


def targets(arguments, b, disabled):
    subject = binding(2, **{"strategy": DUPLICATED, **arguments})
    subject.metadata.annotations[BRIDGE_DISABLED_PLUGINS] = ",".join(disabled)
    groups = {"affinity/shop/g": PEER_ON_A, "anti-affinity/shop/g": PEER_ON_A}
    return "".join(placed(subject, ROOMS, fleet("ab", a={"region": "x"}, b=b), groups=groups))


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_plugin_has_its_effect_unless_it_is_the_one_turned_off(plugin):
    arguments, b, with_it, without_it = CASES[plugin]
    assert targets(arguments, b, set(PLUGINS) - {plugin}) == with_it
    assert targets(arguments, b, [plugin]) == without_it


def test_spread_by_region_still_passes_over_a_cluster_without_one():
    assert targets({"spread": [by("region")]}, {}, ["SpreadConstraint"]) == "a"
