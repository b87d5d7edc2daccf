"""A job as it is created in a member."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import orjson

from moorage.api.base import Json
from moorage.api.kinds.expression import dig
from moorage.api.pod import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from moorage.api.workload import Workload
from moorage.workers.dispatcher.marks import DISPATCH, HUB_UID, PREFIX, SIZED_AS

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_HUBS_OWN = "controller-uid", "batch.kubernetes.io/controller-uid"
# Kueue in a member would hold the job back a second time, and Moorage would count it as running.
_OTHER_QUEUES = DISPATCH, "kueue.x-k8s.io/queue-name"


def portable(job: Json) -> Json:
    """Without what belongs to the hub."""
    given, spec = job["metadata"], deepcopy(job.get("spec", {}))
    annotations = given.get("annotations", {}).items()
    metadata = {
        "name": given["name"],
        "namespace": given["namespace"],
        "labels": _without(given.get("labels", {}), *_HUBS_OWN, *_OTHER_QUEUES),
        "annotations": {k: v for k, v in annotations if not k.startswith((PREFIX, _LAST_APPLIED))},
    }
    spec.pop("managedBy", None)
    if job["apiVersion"] == "batch/v1" and not spec.get("manualSelector"):
        spec.pop("selector", None)
        template = spec["template"].setdefault("metadata", {})
        template["labels"] = _without(template.get("labels", {}), *_HUBS_OWN)
    # The copy stays for its logs, until the hub's object goes. To Ray, the field means its cluster.
    for policy in () if job["apiVersion"].startswith("ray.io/") else (spec, spec.get("runPolicy")):
        for field in ("ttlSecondsAfterFinished", "timeToLiveSeconds") if policy else ():
            policy.pop(field, None)
    kind = {"apiVersion": job["apiVersion"], "kind": job["kind"]}
    return kind | {"metadata": metadata, "spec": spec}


def copy_for(job: Json, nodes: Iterable[str], domains: Mapping[str, str]) -> Json:
    """Its pods prefer the nodes that are held for them, and must be in its domains."""
    made = portable(job)
    made["metadata"]["annotations"][SIZED_AS] = orjson.dumps(
        Workload.parse(made).to_dict()
    ).decode()
    made["metadata"]["labels"][HUB_UID] = job["metadata"]["uid"]
    terms = [
        {"weight": 100, "preference": {"matchFields": [_is_named(node)]}} for node in sorted(nodes)
    ]
    for template in (each for each in maps_in(made) if dig(each, ("spec", "containers"))):
        pod = template["spec"]
        if terms:
            affinity = _entered(_entered(pod, "affinity"), "nodeAffinity")
            affinity[_PREFERRED] = [*(affinity.get(_PREFERRED) or ()), *terms]
        for key in domains.keys() & _topology_keys(template):
            _entered(pod, "nodeSelector")[key] = domains[key]
    return made


def maps_in(value: Any) -> list[Json]:
    """At any depth, with itself."""
    found, level = list[Json](), [value]
    while level:
        maps = [each for each in level if isinstance(each, dict)]
        lists = (each for each in level if isinstance(each, list))
        found += maps
        level = [child for some in (*lists, *(each.values() for each in maps)) for child in some]
    return found


def _topology_keys(template: Json) -> Iterator[str]:
    for name in REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY:
        yield dig(template, ("metadata", "annotations", name))
    for term in dig(template, ("spec", "affinity", "podAffinity", _REQUIRED)) or ():
        yield term["topologyKey"]


def _is_named(node: str) -> Json:
    return {"key": "metadata.name", "operator": "In", "values": [node]}


def _entered(parent: Json, field: str) -> Json:
    """`null` reads as absent."""
    child: Json = parent.get(field) or {}
    parent[field] = child
    return child


def _without(labels: Json, *keys: str) -> Json:
    return {key: value for key, value in labels.items() if key not in keys}
