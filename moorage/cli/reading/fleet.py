"""A fleet from files alone, for the commands that need no Redis."""

import time
from collections.abc import Mapping
from dataclasses import replace

from moorage.api.cluster import Cluster
from moorage.cli.reading.manifests import Manifests
from moorage.cli.reading.members import Facts
from moorage.cli.render.terminal import warn
from moorage.config.settings import Settings
from moorage.estimate.estimator import Estimator
from moorage.estimate.facts import OVERDUE
from moorage.estimate.member.node_pools import overdue_fact
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.snapshot import Snapshot, by_namespace, members_of
from moorage.store.rules import rules_of


def snapshot_of(
    manifests: Manifests, snapshots: Mapping[str, Facts], settings: Settings
) -> Snapshot:
    clusters = {n: Cluster.named(n) for n in snapshots if n not in manifests.clusters.deleted}
    clusters |= {cluster.name: cluster for cluster in manifests.clusters.values()}
    if not clusters:
        warn("there is no cluster; give Cluster objects with -f, or snapshots with --members")
    fleet = Fleet(clusters.values(), manifests.overrides.values())
    members, now = members_of(clusters.values(), snapshots), time.time()
    for member in members.values():
        member.apply({OVERDUE: overdue_fact(member.facts, now)})
    rules, estimator = rules_of(settings), Estimator(settings.disabled_plugins)
    budgets = by_namespace(manifests.budgets.values())
    return replace(Snapshot.of(fleet, members, rules, estimator, now), budgets=budgets)
