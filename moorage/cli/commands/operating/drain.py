"""`moorage drain`."""

from typing import Annotated

import typer

from moorage.cli.exits import Status
from moorage.cli.options import ClusterName, Format, Output, RedisUrl, open_store

DryRun = Annotated[
    bool,
    typer.Option("--dry-run", help="Show what would move and what would stay. Change nothing."),
]
LeaveVolumes = Annotated[
    bool,
    typer.Option("--leave-volumes", help="Also move workloads whose data would stay behind."),
]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", min=0, help="How long to wait for it.")
]


def drain(
    cluster: ClusterName,
    dry_run: DryRun = False,
    leave_volumes: LeaveVolumes = False,
    timeout: Timeout = 3600,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Cordon a cluster, and move each binding that has somewhere to go.

    It exits with 1 if some stay. Those move when they can, until `cordon` or `uncordon` stops the
    drain. Interrupting this command does not stop it.

    \b
    Examples:
      moorage drain edge-1 --dry-run
      moorage drain edge-1
    """
    from moorage.api.cluster import Cordon
    from moorage.cli import draining
    from moorage.cli.lookup import check_cluster

    with open_store(redis) as store:
        check_cluster(store, cluster)
        cordon = Cordon.DRAINING_ALL if leave_volumes else Cordon.DRAINING
        if dry_run:
            moves = draining.preview(store, cluster, cordon)
        else:
            moves = draining.run(store, cluster, cordon, timeout)
    draining.page(cluster, moves, dry_run).show(output)
    if any(move.stays for move in moves):
        raise typer.Exit(Status.NOT_PLACED)
