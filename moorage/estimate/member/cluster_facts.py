"""The facts of a member that come from its `Cluster`, and not from its watcher."""

from moorage.api.cluster import Cluster
from moorage.api.member_settings import most_allocated, node_pools
from moorage.api.quantity import PODS, amounts
from moorage.estimate.facts import LEFT_OUT, OVERDUE, PACKING, POOLS, encode
from moorage.estimate.member.summary import SUMMARY, summary_fact
from moorage.estimate.pods.plugins import PLUGINS, plugins_fact

CLUSTER_FACTS = frozenset({SUMMARY, PLUGINS, POOLS, PACKING, LEFT_OUT, OVERDUE})
"""A report of the member's objects leaves these alone."""

_PODS_ON_A_NODE = 110


def cluster_facts(cluster: Cluster) -> dict[str, bytes | None]:
    return {SUMMARY: summary_fact(cluster), **settings_facts(cluster)}


def settings_facts(cluster: Cluster) -> dict[str, bytes | None]:
    """From its annotations. `None` is a fact that it does not have."""
    pools = [
        {
            "name": pool.name,
            "max": pool.max,
            "labels": pool.labels,
            "allocatable": {PODS: _PODS_ON_A_NODE} | amounts(pool.allocatable),
            "taints": [[taint.key, taint.value, taint.effect] for taint in pool.taints],
            "seconds": pool.provision_seconds,
        }
        for pool in node_pools(cluster.metadata.annotations)
    ]
    weights = most_allocated(cluster.metadata.annotations)
    return {
        PLUGINS: plugins_fact(cluster),
        POOLS: encode(pools) if pools else None,
        PACKING: encode(weights) if weights else None,
    }
