"""`moorage delete`."""

from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import Files, Namespace, RedisUrl, open_store
from moorage.cli.render.terminal import counted, note, warn

if TYPE_CHECKING:
    from moorage.store.connection import Store

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NS/NAME... | cluster NAME...]", help="Bindings, or clusters."),
]

_TIMEOUT_SECONDS = 60


def delete(
    names: Names = None, files: Files = None, namespace: Namespace = None, redis: RedisUrl = None
) -> None:
    """Forget bindings, or take clusters out of the fleet.

    A deleted binding frees what it still holds. The bindings on a deleted cluster are decided
    again, and the cluster stays out until it is published again. With -f, every binding and
    cluster that `apply` would publish from the files is deleted.

    \b
    Examples:
      moorage delete shop/web-deployment
      moorage delete -f manifests/
      moorage delete cluster edge-1
    """
    from moorage.cli import waiting
    from moorage.cli.reading.manifests import read_manifests
    from moorage.cli.reading.work import work_in
    from moorage.client import Client
    from moorage.store.rules import rules_of

    if names in (["cluster"], ["clusters"]) or not (names or files):
        raise InvalidInput("there is nothing to delete; give NS/NAME, -f PATH or cluster NAME")
    with open_store(redis) as store, Client(redis) as client:
        manifests = read_manifests(files or ())
        keys = [binding.key for binding, _ in work_in(manifests, rules_of(store.settings))]
        clusters = [cluster.name for cluster in manifests.clusters.values()]
        if names and names[0] in ("cluster", "clusters"):
            clusters += _clusters(store, names[1:])
        elif names:
            keys += [_key(store, name, namespace) for name in names]
        receipts = [*map(client.delete, keys), *map(client.delete_cluster, clusters)]
        note(f"Published the deletion of {counted(binding=keys, cluster=clusters)}.")
        if not waiting.warn_if_no_worker(store):
            waiting.await_intake(store, receipts, waiting.Patience(store, _TIMEOUT_SECONDS))


# What is not stored is deleted all the same, since its event may still be on the way.


def _key(store: "Store", name: str, namespace: str | None) -> str:
    from moorage.cli.lookup import key_of, not_stored
    from moorage.store.bindings.records import read_records

    key = key_of(store, name, namespace)
    if not read_records(store, [key]):
        warn(not_stored(store, key))
    return key


def _clusters(store: "Store", names: list[str]) -> list[str]:
    from moorage.store.members.fleet import FleetCache

    _, fleet = FleetCache(store).read()
    for name in names:
        if name not in fleet.clusters:
            warn(f"the fleet has no cluster {name}")
    return names
