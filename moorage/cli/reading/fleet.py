"""A fleet from files alone, for the commands that need no Redis."""

from collections.abc import Mapping

from moorage.api.cluster import Cluster
from moorage.cli.reading.manifests import Manifests
from moorage.cli.reading.members import Facts
from moorage.cli.render.terminal import warn
from moorage.estimate.holds.held_member import Member
from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.snapshot import members_of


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
