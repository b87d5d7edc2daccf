"""The binding that Karmada would make from a workload and the policy that selects it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from moorage.api.base import Json
from moorage.api.binding import BINDING_API_VERSION, DEFAULT_SCHEDULER, Binding
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.api.pod import PodSpec
from moorage.api.policies.placement import Placement
from moorage.api.policies.propagation import Policy
from moorage.api.quantity import format_amount
from moorage.api.workload import Workload
from moorage.estimate.pods.size import pod_requests

# Kubernetes' own kinds that have no namespace, beside those whose name starts with `Cluster`.
_CLUSTER_SCOPED = {
    "APIService",
    "CSIDriver",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttributesClass",
    "VolumeSnapshotClass",
}

# Karmada's own namespaces, and the default of `--skipped-propagating-namespaces`.
_SKIPPED_NAMESPACE = re.compile(r"kube-.*|karmada-system|karmada-cluster|karmada-es-.*")
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")


def is_skipped(workload: Workload) -> bool:
    """Whether it is in a namespace from which Karmada propagates nothing."""
    return bool(_SKIPPED_NAMESPACE.fullmatch(workload_namespace(workload)))


def is_valid_name(name: str) -> bool:
    """Whether an API server would take it as a binding's name."""
    return len(name) <= 253 and bool(_DNS_SUBDOMAIN.fullmatch(name))


def workload_namespace(workload: Workload) -> str:
    """The namespace that kubectl would put it in, or "" for a kind that has none."""
    kind, namespace = workload.kind, workload.metadata.namespace
    if kind in _CLUSTER_SCOPED or kind in ("ClusterRole", "ClusterRoleBinding"):
        return ""
    return namespace or (
        "" if kind.startswith("Cluster") and kind != "Cluster" else DEFAULT_NAMESPACE
    )


class Policies:
    """Finds the policy that claims a workload."""

    def __init__(self, policies: Iterable[Policy]) -> None:
        # By namespace, kind and name, so that a policy for each of many workloads stays quick.
        self._index: dict[tuple[str, str, str], list[Policy]] = defaultdict(list)
        for policy in policies:
            for selector in policy.spec.resource_selectors:
                self._index[policy.namespace, selector.kind, selector.name].append(policy)

    def claiming(self, workload: Workload) -> Policy | None:
        """Namespaced before cluster-wide, then by priority, precision and the smaller name."""
        namespace = workload_namespace(workload)
        claims = [
            ((not scope, -policy.spec.priority, -precision, policy.metadata.name), policy)
            for scope in {namespace, ""}
            for name in (workload.metadata.name, "")
            for policy in self._index.get((scope, workload.kind, name), ())
            for selector in policy.spec.resource_selectors
            if (precision := selector.precision(workload, namespace))
        ]
        return min(claims, key=lambda claim: claim[0])[1] if claims else None


def inherit_annotations(workload: Workload, policy_annotations: Mapping[str, str]) -> Workload:
    """The workload with the policy's `moorage/` annotations, where it has none of that name."""
    metadata = workload.metadata.to_dict()
    metadata["annotations"] = {**policy_annotations, **workload.metadata.annotations}
    # Parsing drops the annotations that are not Moorage's.
    inherited = workload.metadata.parse(metadata)
    if inherited.annotations == workload.metadata.annotations:
        return workload
    return workload.model_copy(update={"metadata": inherited})


def derive_binding(
    workload: Workload, policy: Policy | None = None, priority: int | None = None
) -> Binding:
    """`priority` is the value of the PriorityClass that the policy names, if it names one."""
    placement = policy.spec.placement if policy else Placement()
    namespace = workload_namespace(workload)
    meta = workload.metadata
    resource = {"apiVersion": workload.api_version, "kind": workload.kind, "name": meta.name}
    spec: Json = {
        "resource": resource | _present(namespace=namespace, uid=meta.uid),
        "placement": _with_defaults(placement),
        "schedulerName": (policy and policy.spec.scheduler_name) or DEFAULT_SCHEDULER,
        "replicas": workload.replicas,
        "schedulePriority": None if priority is None else {"priority": priority},
    }
    if workload.replicas is not None and workload.template:
        spec["replicaRequirements"] = _requirements(workload.template.spec, namespace)
    elif workload.components:
        spec["components"] = [
            {"name": name, "replicas": pods, "replicaRequirements": _requirements(template.spec)}
            for name, pods, template, _ in workload.components
        ]
    if namespace:
        spec |= _present(workloadAffinityGroups=_groups(placement, meta.labels))
    return Binding.parse(
        {
            "apiVersion": BINDING_API_VERSION,
            "kind": "ResourceBinding" if namespace else "ClusterResourceBinding",
            "metadata": _present(
                name=binding_name(workload.kind, meta.name),
                namespace=namespace,
                labels=meta.labels,
                creationTimestamp=meta.creation_timestamp,
            ),
            "spec": spec,
        }
    )


def binding_name(kind: str, name: str) -> str:
    # Names of roles may hold colons, which a binding's may not.
    return f"{name}-{kind}".lower().replace(":", ".")


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def _with_defaults(placement: Placement) -> Json:
    """The placement as Karmada's API server stores it."""
    fields = placement.to_dict()
    for constraint in fields.get("spreadConstraints", ()):
        if not constraint.get("spreadByField") and not constraint.get("spreadByLabel"):
            constraint["spreadByField"] = "cluster"
        constraint["minGroups"] = constraint.get("minGroups") or 1
    if (scheduling := fields.get("replicaScheduling")) is not None:
        divided = scheduling.setdefault("replicaSchedulingType", "Divided") == "Divided"
        if divided and not scheduling.get("replicaDivisionPreference"):
            scheduling["replicaDivisionPreference"] = "Weighted"
    return fields


def _requirements(pod: PodSpec, namespace: str = "") -> Json:
    affinity = pod.affinity.node_affinity if pod.affinity else None
    return _present(
        resourceRequest={r: format_amount(r, value) for r, value in pod_requests(pod).items()},
        nodeClaim=_present(
            nodeSelector=pod.node_selector,
            hardNodeAffinity=affinity.required if affinity else None,
            tolerations=pod.tolerations,
        ),
        namespace=namespace,
        priorityClassName=pod.priority_class_name,
    )


def _groups(placement: Placement, labels: Mapping[str, str]) -> Json:
    rules = placement.workload_affinity
    if rules is None:
        return {}
    return {
        field: f"{rule.group_by_label_key}={labels[rule.group_by_label_key]}"
        for field, rule in (
            ("affinityGroup", rules.affinity),
            ("antiAffinityGroup", rules.anti_affinity),
        )
        if rule and rule.group_by_label_key in labels
    }
