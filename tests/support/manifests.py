"""Manifests as users write them, for tests of the commands."""

import yaml

DYNAMIC = {
    "replicaScheduling": {
        "replicaSchedulingType": "Divided",
        "weightPreference": {"dynamicWeight": "AvailableReplicas"},
    }
}


def write(path, *documents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump_all(documents, Dumper=yaml.CSafeDumper))
    return path


def metadata(name, namespace=None, labels=None, annotations=None):
    fields = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {key: value for key, value in fields.items() if value}


def deployment(
    name="web", namespace="shop", replicas=1, cpu=1, labels=None, annotations=None, **pod
):
    containers = [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(name, namespace, labels, annotations),
        "spec": {"replicas": replicas, "template": {"spec": {"containers": containers, **pod}}},
    }


def policy(name="all", namespace="shop", select=None, placement=DYNAMIC, annotations=None, **spec):
    """A policy for Deployments. With `namespace=None` it is cluster-wide."""
    selector = {"apiVersion": "apps/v1", "kind": "Deployment", **(select or {})}
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "ClusterPropagationPolicy" if namespace is None else "PropagationPolicy",
        "metadata": metadata(name, namespace, annotations=annotations),
        "spec": {"resourceSelectors": [selector], "placement": placement, **spec},
    }


def binding(name="web", namespace="shop", replicas=1, cpu=1, labels=None, annotations=None, **spec):
    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": name}
    return {
        "apiVersion": "work.karmada.io/v1alpha2",
        "kind": "ResourceBinding",
        "metadata": metadata(name, namespace, labels, annotations),
        "spec": {
            "resource": resource,
            "replicas": replicas,
            "replicaRequirements": {"resourceRequest": {"cpu": cpu}},
            "placement": DYNAMIC,
            **spec,
        },
    }


def cluster(name, labels=None, **spec):
    return {
        "apiVersion": "cluster.karmada.io/v1alpha1",
        "kind": "Cluster",
        "metadata": metadata(name, labels=labels),
        "spec": spec,
    }


def node(name="n0", cpu=4, memory="16Gi", pods=110, labels=None, **allocatable):
    amounts = {"cpu": cpu, "memory": memory, "pods": pods, **allocatable}
    room = {resource: str(amount) for resource, amount in amounts.items()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "status": {"allocatable": room, "capacity": room},
    }


def members(folder, **cpus):
    """A members folder in which each member is one node with that many CPUs."""
    for name, cpu in cpus.items():
        write(folder / f"{name}.yaml", node(cpu=cpu))
    return folder
