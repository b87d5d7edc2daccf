"""Builders of pod specs and of the objects that admit them, as plain dicts where they nest."""

from moorage.api.pod import Pod
from moorage.api.workload import PodTemplate
from moorage.estimate.pods.shape import Shape


def container(requests=None, limits=None, name="main", **fields):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "pause", "resources": resources, **fields}


def sidecar(requests=None, limits=None, name="sidecar"):
    return container(requests, limits, name, restartPolicy="Always")


def shape(*containers, namespace="shop", **spec):
    template = {"spec": {"containers": list(containers) or [container()], **spec}}
    return Shape.from_template(namespace, PodTemplate.parse(template))


def resident(*containers, status=None, **spec):
    spec = {"containers": list(containers), **spec}
    return Pod.parse({"metadata": {"name": "resident"}, "spec": spec, "status": status})
