"""Each role's account and rights, as `moorage connect` applies them and `deploy/` has them.

They follow from the kinds that Moorage reads, so a new kind needs no change here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from moorage.api.base import Json
from moorage.api.kinds.table import all_kinds
from moorage.api.member import KINDS

_RBAC = "rbac.authorization.k8s.io"
_FOLLOW = "list", "watch"
_CLUSTERS = "clusters.cluster.karmada.io"
_BINDINGS = "resourcebindings.work.karmada.io", "clusterresourcebindings.work.karmada.io"
_BUDGETS = "federatedresourcequotas.policy.karmada.io"
_POLICIES = [
    f"{scope}{kind}policies.policy.karmada.io"
    for kind in ("propagation", "override")
    for scope in ("", "cluster")
]


class Account(NamedTuple):
    name: str
    namespace: str

    @property
    def subject(self) -> Json:
        return {"kind": "ServiceAccount", **self._asdict()}


BRIDGE = Account("moorage-bridge", "moorage-bridge")
SHADOW = Account("moorage-shadow", "moorage-shadow")
PROXIED_WATCHER = Account("moorage-watcher", "moorage-watcher")
WATCHER = Account("moorage-watcher", "moorage-member")
HUB = Account("moorage-hub", "moorage-hub")
DISPATCHER = Account("moorage-dispatcher", "moorage-dispatcher")


def for_bridge() -> list[Json]:
    rules = [
        *_rules(_FOLLOW, _CLUSTERS, _BUDGETS, *_POLICIES, *_workloads()),
        *_rules(("get", *_FOLLOW, "patch"), *_BINDINGS),
        *_rules(("patch",), *_BINDINGS, part="/status"),
        *_rules(("create",), "events"),
    ]
    lease = _rules(("get",), "leases.coordination.k8s.io", names=["karmada-scheduler"])
    return [
        *_account(BRIDGE, in_karmada=True),
        *_role(BRIDGE.name, rules, [BRIDGE]),
        *_role(BRIDGE.name, lease, [BRIDGE], "karmada-system"),
    ]


def for_shadow() -> list[Json]:
    rules = _rules(_FOLLOW, _CLUSTERS, *_BINDINGS, *_POLICIES, *_workloads())
    # By their Services it finds the members that have an estimator.
    estimators = _rules(("list",), "services")
    return [
        *_account(SHADOW, in_karmada=True),
        *_role(SHADOW.name, rules, [SHADOW]),
        *_role(SHADOW.name, estimators, [SHADOW], "karmada-system"),
    ]


def for_proxied_watcher() -> list[Json]:
    """The cluster proxy impersonates its caller, so a policy sends the rights to every member."""
    callers = [PROXIED_WATCHER, BRIDGE, SHADOW]
    proxy = [*_rules(_FOLLOW, _CLUSTERS), *_rules(("get",), _CLUSTERS, part="/proxy")]
    # Karmada lets its impersonator act as the callers, but not as their groups, which it also
    # claims. Naming the groups as callers instead would open the proxy to every account.
    groups = ["system:serviceaccounts", *(f"system:serviceaccounts:{c.namespace}" for c in callers)]
    impersonation = _rules(("impersonate",), "groups", names=groups)
    impersonator = Account("karmada-impersonator", "karmada-cluster")
    sent = [
        *_role("moorage-proxied-watcher", _watching(), callers),
        *_role("moorage-impersonate-groups", impersonation, [impersonator]),
    ]
    selectors = [
        {"apiVersion": each["apiVersion"], "kind": each["kind"], "name": each["metadata"]["name"]}
        for each in sent
    ]
    everywhere = {"clusterTolerations": [{"operator": "Exists"}]}
    policy = manifest(
        "policy.karmada.io/v1alpha1", "ClusterPropagationPolicy", "moorage-proxied-watcher"
    )
    return [
        *_account(PROXIED_WATCHER, in_karmada=True),
        *_role("moorage-cluster-proxy", proxy, callers),
        *sent,
        policy | {"spec": {"resourceSelectors": selectors, "placement": everywhere}},
    ]


def for_watcher() -> list[Json]:
    return [*_account(WATCHER), *_role(WATCHER.name, _watching(), [WATCHER])]


def for_hub() -> list[Json]:
    rules = [
        *_rules(("get",), "configmaps", "secrets"),
        *_rules(("create",), "events"),
        *_rules(_FOLLOW, "priorityclasses.scheduling.k8s.io", _BUDGETS),
        *_rules((*_FOLLOW, "patch"), *_jobs()),
        *_rules(("patch",), *_jobs(), part="/status"),
    ]
    return [*_account(HUB), *_role(HUB.name, rules, [HUB])]


def for_dispatcher() -> list[Json]:
    """In a member. It can watch too, by the role of `for_watcher`."""
    rules = [
        *_rules(("get", "create", "update"), "configmaps", "secrets"),
        *_rules(("get", *_FOLLOW, "create", "delete"), *_jobs()),
    ]
    return [
        *_account(DISPATCHER),
        *_role(DISPATCHER.name, rules, [DISPATCHER]),
        _binding("moorage-dispatcher-watches", WATCHER.name, [DISPATCHER]),
    ]


class Right(NamedTuple):
    """With the fields of an access review."""

    verb: str
    group: str
    resource: str
    subresource: str
    name: str
    namespace: str

    def __str__(self) -> str:
        resource = f"{self.resource}.{self.group}".rstrip(".")
        return f"{self.verb} {resource}/{self.subresource}".rstrip("/")


def rights_in(role: Json) -> Iterator[Right]:
    namespace = role["metadata"].get("namespace", "")
    for rule in role.get("rules") or ():
        for path in rule.get("resources", ()):
            resource, _, part = path.partition("/")
            yield from (
                Right(verb, group, resource, part, name, namespace)
                for verb in rule["verbs"]
                for group in rule["apiGroups"]
                for name in rule.get("resourceNames", [""])
            )


def rights_of(account: Account, objects: Sequence[Json]) -> list[Right]:
    bound = [each["roleRef"] for each in objects if account.subject in each.get("subjects", ())]
    roles = (
        each for each in objects if _reference(each["kind"], each["metadata"]["name"]) in bound
    )
    return sorted({right for role in roles for right in rights_in(role)})


def manifest(api_version: str, kind: str, name: str, namespace: str = "", **more: Json) -> Json:
    """`more` goes into its metadata."""
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | more
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _workloads() -> list[str]:
    return [kind.resource for kind in all_kinds() if kind.size != "none"]


def _jobs() -> list[str]:
    return ["jobs.batch", *(kind.resource for kind in all_kinds() if kind.is_custom_with_pods)]


def _watching() -> list[Json]:
    return _rules(_FOLLOW, *(f"{kind.resource}.{kind.group}" for kind in KINDS.values()))


def _rules(
    verbs: Iterable[str], *resources: str, part: str = "", names: Sequence[str] = ()
) -> list[Json]:
    """A resource is written as for kubectl, as in `jobs.batch`."""
    by_group = defaultdict(list)
    for resource in resources:
        plural, _, group = resource.partition(".")
        by_group[group].append(plural + part)
    only = {"resourceNames": list(names)} if names else {}
    return [
        {"apiGroups": [group], "resources": plurals, **only, "verbs": list(verbs)}
        for group, plurals in sorted(by_group.items())
    ]


def _account(account: Account, in_karmada: bool = False) -> list[Json]:
    namespace = manifest("v1", "Namespace", account.namespace)
    if in_karmada:  # Karmada would otherwise create it in every member.
        namespace["metadata"]["labels"] = {"namespace.karmada.io/skip-auto-propagation": "true"}
    return [namespace, manifest("v1", "ServiceAccount", *account)]


def _role(name: str, rules: list[Json], to: list[Account], namespace: str = "") -> list[Json]:
    role = manifest(f"{_RBAC}/v1", _role_kind(namespace), name, namespace)
    return [role | {"rules": rules}, _binding(name, name, to, namespace)]


def _binding(name: str, role: str, to: list[Account], namespace: str = "") -> Json:
    binding = manifest(f"{_RBAC}/v1", f"{_role_kind(namespace)}Binding", name, namespace)
    subjects = [account.subject for account in to]
    return binding | {"roleRef": _reference(_role_kind(namespace), role), "subjects": subjects}


def _role_kind(namespace: str) -> str:
    return "Role" if namespace else "ClusterRole"


def _reference(kind: str, name: str) -> Json:
    return {"apiGroup": _RBAC, "kind": kind, "name": name}
