"""The members and bindings that are measured."""

import random
from collections.abc import Iterator
from functools import cache

from moorage.api.base import Json
from moorage.api.member import MEMBER_KINDS
from moorage.estimate.report.fact_writer import FactWriter

NODE = {"cpu": "64", "memory": "256Gi", "pods": "110"}
PODS_PER_NODE = 4
PODS_PER_OWNER = 10
SHAPES = [(cpu, memory) for cpu in range(100, 1001, 100) for memory in range(256, 1281, 256)]
DYNAMIC = {
    "replicaScheduling": {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": {"dynamicWeight": "AvailableReplicas"},
    }
}


def requests(cpu: int, memory: int) -> Json:
    return {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}


def node(number: int) -> Json:
    labels = {"kubernetes.io/hostname": f"node-{number}", "zone": f"z{number % 3}"}
    metadata = {"name": f"node-{number}", "labels": labels}
    return {"kind": "Node", "metadata": metadata, "status": {"allocatable": NODE}}


def pod(number: int, node: int, cpu: int, memory: int) -> Json:
    owner = f"app{number // PODS_PER_OWNER}"
    return {
        "kind": "Pod",
        "metadata": {
            "name": f"{owner}-{number}",
            "namespace": "resident",
            "labels": {"app": owner, "pod-template-hash": "5d8f7c"},
            "ownerReferences": [
                {"kind": "ReplicaSet", "name": f"{owner}-5d8f7c", "controller": True}
            ],
        },
        "spec": {
            "nodeName": f"node-{node}",
            "containers": [{"name": "app", "resources": {"requests": requests(cpu, memory)}}],
        },
    }


def _objects(nodes: int) -> Iterator[Json]:
    draw = random.Random(nodes)
    yield from map(node, range(nodes))
    sizes = [draw.choice(SHAPES) for _ in range(nodes * PODS_PER_NODE // PODS_PER_OWNER + 1)]
    for number in range(nodes * PODS_PER_NODE):
        cpu, memory = sizes[number // PODS_PER_OWNER]
        yield pod(number, number % nodes, cpu, memory)


@cache
def facts(nodes: int) -> dict[str, bytes]:
    made = FactWriter()
    for obj in _objects(nodes):
        made.put(MEMBER_KINDS[obj["kind"]].parse(obj))
    return made.facts()


def binding(name: str, replicas: int, cpu: int, memory: int) -> Json:
    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "bench", "name": name}
    return {
        "apiVersion": "work.karmada.io/v1alpha2",
        "kind": "ResourceBinding",
        "metadata": {"name": name, "namespace": "bench"},
        "spec": {
            "resource": resource,
            "replicas": replicas,
            "replicaRequirements": {"resourceRequest": requests(cpu, memory)},
            "placement": DYNAMIC,
        },
    }


def bindings(batch: str, count: int, unique: bool = False) -> list[Json]:
    """Bindings of 1 to 10 replicas, in 50 shapes or each in a shape of its own."""
    draw = random.Random(batch)
    if unique:
        sizes = [(100 + n % 901, 256 + n // 901) for n in draw.sample(range(901 * 1025), count)]
    else:
        sizes = draw.choices(SHAPES, k=count)
    return [binding(f"{batch}-{n}", draw.randint(1, 10), *size) for n, size in enumerate(sizes)]
