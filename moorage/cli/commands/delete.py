"""`moorage delete`."""

from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import AllNamespaces, Files, Namespace, RedisUrl, Selector, open_store
from moorage.cli.render.terminal import counted, note, warn

if TYPE_CHECKING:
    from moorage.store.connection import Store

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KIND] NAME...", help="Bindings as NS/NAME, or objects of a kind."),
]

# No short forms: a first word that is not listed is a binding's name, as it always was.
_KINDS = {
    "cluster": "Cluster",
    "clusters": "Cluster",
    "overridepolicy": "OverridePolicy",
    "clusteroverridepolicy": "ClusterOverridePolicy",
    "federatedresourcequota": "FederatedResourceQuota",
}


def delete(
    names: Names = None,
    files: Files = None,
    selector: Selector = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    redis: RedisUrl = None,
) -> None:
    """Forget bindings or policies, or take clusters out of the fleet.

    A deleted binding frees what it still holds. The bindings on a deleted cluster are decided
    again, and the cluster stays out until it is published again. With -f, all that `apply` or
    `submit` would publish from the files is deleted. With -l, the bindings with those labels in one
    namespace are, which is `default` unless -n or -A is given.

    \b
    Examples:
      moorage delete shop/web-deployment
      moorage delete -f manifests/
      moorage delete -n ml -l sweep=lr
      moorage delete cluster edge-1
      moorage delete overridepolicy shop/larger-in-eu
      moorage delete federatedresourcequota ml/gpus
    """
    from moorage.cli import waiting
    from moorage.cli.lookup import key_to_send
    from moorage.cli.reading.manifests import read_manifests
    from moorage.cli.reading.work import keys_in
    from moorage.client import Client
    from moorage.store.rules import rules_of

    kind = _KINDS.get(names[0].lower()) if names else None
    names = (names or [])[1 if kind else 0 :]
    if not names and (kind or not (files or selector)):
        ways = "NS/NAME, -f PATH, -l LABELS or cluster NAME"
        raise InvalidInput(f"there is nothing to delete; give {ways}")
    if selector and (names or files):
        raise InvalidInput("-l selects among the stored bindings, so it takes no name and no -f")

    with open_store(redis) as store, Client(redis) as client:
        manifests = read_manifests(files or ())
        keys = keys_in(manifests, rules_of(store.settings))
        if selector:
            keys += _selected(store, selector, None if all_namespaces else namespace or "default")
        clusters = [cluster.name for cluster in manifests.clusters.values()]
        policies: list[tuple[str, str]] = [(p.kind, p.key) for p in manifests.overrides.values()]
        policies += [(budget.kind, budget.key) for budget in manifests.budgets.values()]
        if kind == "Cluster":
            clusters += _clusters(store, names)
        elif kind:
            policies += [(kind, _policy_key(store, kind, name, namespace)) for name in names]
        else:
            keys += [key_to_send(store, name, namespace) for name in names]
        receipts = [*map(client.delete, keys), *map(client.delete_cluster, clusters)]
        receipts += [client.delete(key, kind=kind) for kind, key in policies]
        gone = counted(binding=keys, cluster=clusters, policy=policies)
        note(f"Published the deletion of {gone}.")
        waiting.await_any_worker(store, receipts)


def _selected(store: "Store", selector: str, namespace: str | None) -> list[str]:
    from moorage.cli.labels import parse_selector
    from moorage.store.operating.listing import likely_records

    labels, records = parse_selector(selector), likely_records(store, namespace, None, ())
    keys = [record.key for record in records if labels.matches(record.binding.metadata.labels)]
    if not keys:
        warn(f"no binding{f' in {namespace}' if namespace else ''} has these labels")
    return keys


# What is not stored is deleted all the same, since its event may still be on the way.


def _clusters(store: "Store", names: list[str]) -> list[str]:
    from moorage.store.members.fleet import FleetCache

    fleet = FleetCache(store).read()
    for name in names:
        if name not in fleet.clusters:
            warn(f"the fleet has no cluster {name}")
    return names


def _policy_key(store: "Store", kind: str, name: str, namespace: str | None) -> str:
    from moorage.api.meta import DEFAULT_NAMESPACE
    from moorage.cli.lookup import key_of
    from moorage.store.bindings.budgets import stored_budgets
    from moorage.store.members.fleet import stored_overrides

    if not kind.startswith("Cluster"):
        name = key_of(store, name, namespace if "/" in name else namespace or DEFAULT_NAMESPACE)
    elif "/" in name:
        raise InvalidInput(f"{name}: a {kind} has no namespace")
    budgets = {budget.key for some in stored_budgets(store).values() for budget in some}
    if name not in (stored_overrides(store) if "Override" in kind else budgets):
        warn(f"no {kind} {name} is stored")
    return name
