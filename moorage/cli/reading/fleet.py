"""A fleet from files alone, for the commands that need no Redis."""

import time
from collections.abc import Mapping

from moorage.api.cluster import Cluster
from moorage.cli.reading.manifests import Manifests
from moorage.cli.reading.members import Facts
from moorage.cli.render.terminal import warn
from moorage.config.settings import Settings
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.snapshot import Snapshot, by_namespace, members_of
from moorage.store.rules import rules_of


def snapshot_of(
    manifests: Manifests, snapshots: Mapping[str, Facts], settings: Settings
) -> Snapshot:
    fleet, members = assemble(manifests, snapshots)
    rules, estimator = rules_of(settings), Estimator(settings.disabled_plugins)
    budgets = by_namespace(manifests.budgets.values())
    return Snapshot(fleet, members.__getitem__, rules, estimator, time.time(), budgets=budgets)


def assemble(
    manifests: Manifests, snapshots: Mapping[str, Facts]
) -> tuple[Fleet, dict[str, Member]]:
    """The clusters, and what is known of the room in each."""
    clusters = {n: Cluster.named(n) for n in snapshots if n not in manifests.clusters.deleted}
    clusters |= {cluster.name: cluster for cluster in manifests.clusters.values()}
    if not clusters:
        warn("there is no cluster; give Cluster objects with -f, or snapshots with --members")
    fleet = Fleet(clusters.values(), manifests.overrides.values())
    return fleet, members_of(fleet.clusters.values(), snapshots)
