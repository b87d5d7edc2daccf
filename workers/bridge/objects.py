"""Reading Karmada's bindings and clusters as the API server sends them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from moorage.api.base import Json
from moorage.api.binding import (
    APPLIED_PLACEMENT,
    BINDING_API_VERSION,
    BRIDGE_DISABLED_PLUGINS,
    BRIDGE_KEEPS_EMPTY_TARGETS,
    BRIDGED_AS,
    DEFAULT_SCHEDULER,
    POLICY_LABELS,
    SCHEDULED,
    Binding,
)
from moorage.api.cluster import CLUSTER_API_VERSION, Cluster
from moorage.api.errors import InvalidInput
from moorage.api.kinds.pods_shown import what_is_read
from moorage.api.kinds.table import kind_of
from moorage.api.meta import LAST_APPLIED, join_key
from moorage.api.workload import ANNOTATION_PREFIX
from moorage.workers.bridge.options import BridgeOptions
from moorage.workers.bridge.overlap import as_decided

log = logging.getLogger(__name__)

CLUSTERS = f"/apis/{CLUSTER_API_VERSION}/clusters"
RESOURCE_BINDINGS = f"/apis/{BINDING_API_VERSION}/resourcebindings"
CLUSTER_RESOURCE_BINDINGS = f"/apis/{BINDING_API_VERSION}/clusterresourcebindings"

_CLAIM_LABELS = (*POLICY_LABELS, "binding.karmada.io/managed-by")
_METADATA = (
    "name",
    "namespace",
    "uid",
    "generation",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "labels",
)
_CLUSTER_SPEC = ("provider", "region", "zone", "zones", "taints", "resourceModels")


def only(data: Json, *fields: str) -> Json:
    return {field: data[field] for field in fields if field in data}


def key_of(binding: Json) -> str:
    return join_key(binding["metadata"].get("namespace", ""), binding["metadata"]["name"])


def path_of(binding: Json) -> str:
    name, namespace = quote(binding["metadata"]["name"]), binding["metadata"].get("namespace")
    if not namespace:
        return f"{CLUSTER_RESOURCE_BINDINGS}/{name}"
    return f"/apis/{BINDING_API_VERSION}/namespaces/{namespace}/resourcebindings/{name}"


def version_of(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])


def is_taken(binding: Json, scheduler_name: str) -> bool:
    """Whether a karmada-scheduler of this name would take it. An attached one has no placement."""
    labels, spec = binding["metadata"].get("labels") or {}, binding.get("spec") or {}
    if spec.get("requiredBy") and spec.get("placement") is None:
        return False
    named = spec.get("schedulerName") or DEFAULT_SCHEDULER
    return named == scheduler_name and any(labels.get(label) for label in _CLAIM_LABELS)


def trimmed(binding: Json) -> Json:
    """What is kept of a binding. It always has annotations, `spec.clusters` and a status."""
    annotations = binding["metadata"].get("annotations") or {}
    metadata = only(binding["metadata"], *_METADATA)
    metadata["annotations"] = {k: v for k, v in annotations.items() if k != LAST_APPLIED}
    spec, status = binding.get("spec") or {}, binding.get("status") or {}
    resource = spec.get("resource") or {}
    kind = kind_of(str(resource.get("apiVersion")), str(resource.get("kind")))
    reports = [
        only(report, "clusterName", "health")
        | {"status": what_is_read(report.get("status") or {}, kind)}
        for report in status.get("aggregatedStatus") or ()
    ]
    return only(binding, "apiVersion", "kind") | {
        "metadata": metadata,
        "spec": spec | {"clusters": spec.get("clusters") or []},
        "status": status | {"aggregatedStatus": reports},
    }


def condition(binding: Json, name: str) -> Json:
    """The condition of that type, or nothing."""
    conditions = binding.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if c.get("type") == name), {})


def scheduled(binding: Json) -> Json:
    return condition(binding, SCHEDULED)


def applied_placement(binding: Json) -> str:
    return str(binding["metadata"].get("annotations", {}).get(APPLIED_PLACEMENT, ""))


def targets_of(binding: Json) -> dict[str, int]:
    return {t["name"]: t.get("replicas", 0) for t in binding["spec"].get("clusters") or ()}


def has_pods(binding: Json) -> bool:
    """Whether Karmada has found any in its workload."""
    spec = binding["spec"]
    return bool(spec.get("replicas") or spec.get("components") or "replicaRequirements" in spec)


def is_observed(binding: Json) -> bool:
    """Whether a scheduler has said that the targets answer this generation."""
    observed = binding["status"].get("schedulerObservedGeneration")
    return bool(observed == binding["metadata"].get("generation"))


def to_binding(live: Json, annotations: Mapping[str, str], options: BridgeOptions) -> Binding:
    """The binding as workers are to see it, over the annotations that it inherits."""
    live = as_decided(live)
    marks = {
        # An absent annotation would mean "as stored".
        APPLIED_PLACEMENT: applied_placement(live),
        BRIDGED_AS: options.scheduler_name,
        BRIDGE_DISABLED_PLUGINS: ",".join(sorted(options.disabled_plugins)),
        BRIDGE_KEEPS_EMPTY_TARGETS: "true" if options.keep_empty_targets else "false",
    }
    merged = {**annotations, **live["metadata"]["annotations"], **marks}
    return Binding.parse(live | {"metadata": live["metadata"] | {"annotations": merged}})


def to_cluster(obj: Json) -> Cluster:
    """One that cannot be read stays listed with no room, since leaving it out would evict."""
    metadata = only(obj["metadata"], "name", "labels", "deletionTimestamp")
    spec = only(obj.get("spec") or {}, *_CLUSTER_SPEC)
    # To Karmada a cluster with no status serves no API, which takes an empty status here.
    status = only(obj.get("status") or {}, "apiEnablements", "resourceSummary")
    if conditions := (obj.get("status") or {}).get("conditions"):
        status["conditions"] = [only(condition, "type", "status") for condition in conditions]
    cluster = {"apiVersion": CLUSTER_API_VERSION, "kind": "Cluster", "metadata": metadata}
    if annotations := _usable_annotations(cluster, obj["metadata"].get("annotations") or {}):
        metadata["annotations"] = annotations
    try:
        return Cluster.parse(cluster | {"spec": spec, "status": status})
    except InvalidInput as error:
        log.warning("cannot read %s; it has no room", error, extra={"action": "unreadable"})
    spec.pop("resourceModels", None)
    with suppress(InvalidInput):
        return Cluster.parse(cluster | {"spec": spec, "status": only(status, "apiEnablements")})
    return Cluster.parse(cluster | {"status": {}})


def _usable_annotations(cluster: Json, annotations: Json) -> Json:
    """Moorage's own, less those that cannot be read."""
    usable: Json = {}
    for name in (name for name in annotations if name.startswith(ANNOTATION_PREFIX)):
        alone = {name: annotations[name]}
        try:
            Cluster.parse(cluster | {"metadata": cluster["metadata"] | {"annotations": alone}})
            usable |= alone
        except InvalidInput as error:
            log.warning(
                "going on without an annotation of %s", error, extra={"action": "unreadable"}
            )
    return usable
