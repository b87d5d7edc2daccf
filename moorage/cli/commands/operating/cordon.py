"""`moorage cordon` and `moorage uncordon`."""

from moorage.cli.options import ClusterName, RedisUrl, open_store
from moorage.cli.render.terminal import note


def cordon(cluster: ClusterName, redis: RedisUrl = None) -> None:
    """Let a cluster keep its replicas and get no more.

    That holds until `uncordon`, for every strategy, and whatever is published about the cluster.
    It also stops a drain.

    \b
    Example:
      moorage cordon edge-1
    """
    from moorage.cli.lookup import check_cluster
    from moorage.store.operating.controls import Cordon, set_cordon

    with open_store(redis) as store:
        check_cluster(store, cluster)
        before = set_cordon(store, cluster, Cordon.CORDONED).before
    remark = {Cordon.NONE: "", Cordon.CORDONED: " already"}.get(
        before, ", and its drain is stopped"
    )
    note(f"{cluster} is cordoned{remark}.")


def uncordon(cluster: ClusterName, redis: RedisUrl = None) -> None:
    """Let a cordoned or drained cluster take replicas again.

    Moves that are under way are called off, and Duplicated copies return to it. Divided replicas
    that have left stay where they went.

    \b
    Example:
      moorage uncordon edge-1
    """
    from moorage.cli.lookup import check_cluster
    from moorage.store.operating.controls import Cordon, read_cordons, set_cordon

    with open_store(redis) as store:
        if cluster not in read_cordons(store):  # A cordon outlives its cluster.
            check_cluster(store, cluster)
        before = set_cordon(store, cluster, Cordon.NONE).before
    note(f"{cluster} is uncordoned." if before else f"{cluster} was not cordoned.")
