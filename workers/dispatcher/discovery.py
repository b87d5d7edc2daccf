"""Which kinds of the table the hub serves, and lets the dispatcher list."""

from collections import defaultdict
from collections.abc import Container, Iterator

from moorage.api.kinds.table import all_kinds
from moorage.api.policies.budget import BUDGET_KIND
from moorage.kube.connection import Connection, KubeError
from moorage.kube.watching import REFUSALS

JOBS = "/apis/batch/v1/jobs"
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
BUDGETS = "/apis/policy.karmada.io/v1alpha1/federatedresourcequotas"


def collections_of(hub: Connection, known: Container[str]) -> Iterator[str]:
    """Custom kinds, each in the version that the hub prefers."""
    wanted = defaultdict(set, {"policy.karmada.io": {BUDGET_KIND}})
    for kind in all_kinds():
        if kind.is_custom_with_pods:
            wanted[kind.group].add(kind.kind)
    for group in hub.request("GET", "/apis", timeout=10)["groups"]:
        for version in group["preferredVersion"], *group["versions"]:
            if wanted[group["name"]]:
                yield from _served(hub, version["groupVersion"], wanted[group["name"]], known)


def _served(hub: Connection, api: str, kinds: set[str], known: Container[str]) -> Iterator[str]:
    """Those that it finds are taken out of `kinds`."""
    for resource in hub.request("GET", f"/apis/{api}", timeout=10)["resources"]:
        if resource["kind"] in kinds and resource["namespaced"] and "/" not in resource["name"]:
            kinds.remove(resource["kind"])
            if (path := f"/apis/{api}/{resource['name']}") not in known and _may_list(hub, path):
                yield path


def _may_list(hub: Connection, path: str) -> bool:
    try:
        hub.request("GET", path, query={"limit": 1}, timeout=10)
    except KubeError as error:
        if error.status not in REFUSALS:
            raise
        return False
    return True
