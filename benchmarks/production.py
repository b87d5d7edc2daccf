"""The production world: node pools and zones, quotas, and workloads with rules of their own."""

import random
from collections.abc import Iterator
from functools import cache

from benchmarks.worlds import DYNAMIC, requests
from moorage.api.base import Json
from moorage.api.member import MEMBER_KINDS
from moorage.estimate.report.fact_writer import FactWriter

HOST, ZONE, POOL = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "pool"
GPU = "nvidia.com/gpu"
NAMESPACES = [f"team-{number}" for number in range(50)]
SIZES = [(cpu, memory) for cpu in range(100, 2001, 100) for memory in range(128, 2561, 128)]
ONE_CLUSTER = {"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]}

_POOLS = {
    "small": {"cpu": "16", "memory": "64Gi"},
    "large": {"cpu": "64", "memory": "256Gi"},
    "memory": {"cpu": "32", "memory": "256Gi"},
    "gpu": {"cpu": "96", "memory": "768Gi", GPU: "8"},
}
_TEN_NODES = ["small"] * 5 + ["large"] * 3 + ["memory", "gpu"]
_PODS_PER_NODE, _PODS_PER_OWNER = 15, 5
# Writing a member's facts is slow, so clusters share this many sets of running pods.
_LAYOUTS = 5
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pool_of(node: int) -> str:
    return _TEN_NODES[node % 10]


def zone_of(node: int) -> str:
    return f"zone-{node % 3}"


def objects(cluster: int, nodes: int) -> Iterator[Json]:
    """Everything in one member."""
    yield from _nodes_and_pods(cluster % _LAYOUTS, nodes)
    yield from _quotas(cluster, nodes)


def facts(cluster: int, nodes: int, quotas: bool = True) -> dict[str, bytes]:
    shared = _writer(cluster % _LAYOUTS, nodes, quotas)
    return (_put(shared, _quotas(cluster, nodes)) if quotas else shared).facts()


def writer(cluster: int, nodes: int) -> FactWriter:
    """The member's own, to which pods can be added."""
    return _put(FactWriter(), objects(cluster, nodes))


@cache
def _writer(layout: int, nodes: int, is_given_quotas: bool) -> FactWriter:
    return _put(FactWriter(), _nodes_and_pods(layout, nodes))


def _put(writer: FactWriter, found: Iterator[Json]) -> FactWriter:
    for obj in found:
        writer.put(MEMBER_KINDS[obj["kind"]].parse(obj))
    return writer


def _object(kind: str, name: str, namespace: str = "", **fields: object) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def _nodes_and_pods(layout: int, nodes: int) -> Iterator[Json]:
    draw = random.Random(layout)
    defaults = {"type": "Container", "defaultRequest": requests(100, 128)}
    for namespace in NAMESPACES:
        yield _object("Namespace", namespace)
        yield _object("LimitRange", "defaults", namespace, spec={"limits": [defaults]})
    yield from map(_node, range(nodes))
    for number in range(nodes * _PODS_PER_NODE // _PODS_PER_OWNER):
        name, namespace = f"running-{layout}-{number}", draw.choice(NAMESPACES)
        spec = _pod_spec(draw.randrange(100, 501, 50), draw.randrange(128, 1025, 128))
        if number % 4 == 0:
            spec |= _apart(name)
        for replica in range(_PODS_PER_OWNER):
            node = (number * _PODS_PER_OWNER + replica) % nodes
            pod = _object("Pod", f"{name}-{replica}", namespace)
            pod["metadata"]["labels"] = {"app": name, "pod-template-hash": "5d8f7c"}
            owner = {"kind": "ReplicaSet", "name": f"{name}-5d8f7c", "controller": True}
            pod["metadata"]["ownerReferences"] = [owner]
            yield pod | {"spec": spec | {"nodeName": f"node-{node}"}}


def _node(number: int) -> Json:
    name, pool = f"node-{number}", pool_of(number)
    taints = [{"key": GPU, "effect": "NoSchedule"}] * (pool == "gpu")
    status = {"allocatable": _POOLS[pool] | {"pods": "110"}}
    node = _object("Node", name, spec={"taints": taints}, status=status)
    node["metadata"]["labels"] = {HOST: name, POOL: pool, ZONE: zone_of(number)}
    return node


def _quotas(cluster: int, nodes: int) -> Iterator[Json]:
    """A namespace may have from a fortieth to a sixth of the cluster."""
    draw = random.Random(f"quotas {cluster}")
    for namespace in NAMESPACES:
        hard = {
            "requests.cpu": str(draw.randint(nodes, 6 * nodes)),
            "requests.memory": f"{draw.randint(4 * nodes, 24 * nodes)}Gi",
            "pods": str(draw.randint(3 * nodes, 18 * nodes)),
        }
        yield _object("ResourceQuota", "team", namespace, spec={"hard": hard})


def _pod_spec(cpu: int, memory: int) -> Json:
    return {"containers": [{"name": "app", "resources": {"requests": requests(cpu, memory)}}]}


def _apart(app: str) -> Json:
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {_REQUIRED: [term]}}}


def spread(app: str, *keys: str) -> Json:
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": app}}
    return {"topologySpreadConstraints": [rule | {"topologyKey": key} for key in keys]}


def bindings(
    batch: str, count: int, clusters: list[str], sets: bool = True
) -> list[tuple[Json, Json]]:
    """Each binding with its workload. One in twenty is a set of three components."""
    draw = random.Random(batch)
    made = []
    for number in range(count):
        name, namespace = f"{batch}-{number}", draw.choice(NAMESPACES)
        if sets and number % 20 == 19:
            pods = (1, draw.randint(1, 3), draw.randint(2, 8))
            pair = components(name, namespace, [(n, *draw.choice(SIZES)) for n in pods])
        else:
            pod, placement = _draw_pod(draw, name), _draw_placement(draw, clusters)
            pair = deployment(name, namespace, draw.randint(1, 10), pod, placement)
        pair[0]["spec"]["schedulePriority"] = {"priority": draw.choice((0, 100, 1000))}
        made.append(pair)
    return made


def _draw_pod(draw: random.Random, name: str) -> Json:
    pod, pool = _pod_spec(*draw.choice(SIZES)), draw.random()
    if pool < 0.05:
        resources = pod["containers"][0]["resources"]
        resources["requests"][GPU], resources["limits"] = "1", {GPU: "1"}
        pod["tolerations"] = [{"key": GPU, "operator": "Exists"}]
    elif pool < 0.35:
        pod["nodeSelector"] = {POOL: draw.choice(("small", "large", "memory"))}
    if draw.random() < 0.2:
        pod |= _apart(name)
    if draw.random() < 0.2:
        pod |= spread(name, ZONE)
    return pod


def _draw_placement(draw: random.Random, clusters: list[str]) -> Json:
    lot, three = draw.random(), draw.sample(clusters, min(3, len(clusters)))
    divided = {"replicaSchedulingType": "Divided"}
    if lot < 0.6:
        return DYNAMIC
    if lot < 0.8:
        return {"replicaScheduling": divided | {"replicaDivisionPreference": "Aggregated"}}
    scheduling: Json = {"replicaSchedulingType": "Duplicated"}
    if lot < 0.9:
        weights = [
            {"targetCluster": {"clusterNames": [name]}, "weight": weight}
            for weight, name in enumerate(three, 1)
        ]
        scheduling = divided | {"replicaDivisionPreference": "Weighted"}
        scheduling["weightPreference"] = {"staticWeightList": weights}
    return {"clusterAffinity": {"clusterNames": three}, "replicaScheduling": scheduling}


def deployment(
    name: str, namespace: str, replicas: int, pod: Json, placement: Json
) -> tuple[Json, Json]:
    claim = {field: pod[field] for field in ("nodeSelector", "tolerations") if field in pod}
    needs = {"resourceRequest": pod["containers"][0]["resources"]["requests"]}
    needs |= {"nodeClaim": claim} if claim else {}
    spec = {"replicas": replicas, "replicaRequirements": needs, "placement": placement}
    binding, workload = _pair("apps/v1", "Deployment", name, namespace, spec)
    labels = {"app": name, "team": namespace}
    template = {"metadata": {"labels": labels}, "spec": pod}
    selector = {"matchLabels": {"app": name}}
    workload["spec"] = {"replicas": replicas, "selector": selector, "template": template}
    return binding, workload


def components(name: str, namespace: str, parts: list[tuple[int, int, int]]) -> tuple[Json, Json]:
    """Each part is a number of pods, with the CPU and memory of one."""
    listed = [
        {
            "name": f"part-{number}",
            "replicas": pods,
            "replicaRequirements": {"resourceRequest": requests(cpu, memory)},
        }
        for number, (pods, cpu, memory) in enumerate(parts)
    ]
    spec = {"components": listed, "placement": ONE_CLUSTER}
    return _pair("example.com/v1", "Pipeline", name, namespace, spec)


def _pair(api_version: str, kind: str, name: str, namespace: str, spec: Json) -> tuple[Json, Json]:
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name}}
    kind_of = {"apiVersion": api_version, "kind": kind}
    resource = kind_of | {"namespace": namespace, "name": name}
    binding = {
        "apiVersion": "work.karmada.io/v1alpha2",
        "kind": "ResourceBinding",
        "metadata": metadata,
        "spec": {"resource": resource, **spec},
    }
    return binding, kind_of | {"metadata": metadata}
