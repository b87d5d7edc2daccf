"""Objects for volumes and devices, and a stand-in for a volume driver."""

from copy import deepcopy

DISK, GPUS = "disk.example.com", "gpu.example.com"
EXTENDED = "example.com/gpu"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NO_FINALIZERS = ["--disable-admission-plugins=StorageObjectInUseProtection"]


def _object(version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def on(key, *values):
    rule = {"key": key, "operator": "In", "values": list(values)}
    return {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}


# Volumes


def storage_class(name="fast", provisioner=DISK, default=False, zones=None, **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    if zones:
        fields["allowedTopologies"] = [{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}]
    made = _object("storage.k8s.io/v1", "StorageClass", name, **fields)
    if default:
        made["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    return made


def csi_node(node, slots=None, driver=DISK, keys=()):
    entry = {"name": driver, "nodeID": node, "topologyKeys": list(keys)}
    entry |= {} if slots is None else {"allocatable": {"count": slots}}
    return _object("storage.k8s.io/v1", "CSINode", node, spec={"drivers": [entry]})


def metering_driver(name=DISK):
    return _object("storage.k8s.io/v1", "CSIDriver", name, spec={"storageCapacity": True})


def capacity(name, labels, size, of="fast", namespace="shop", **fields):
    fields |= {"nodeTopology": {"matchLabels": labels}, "storageClassName": of, "capacity": size}
    return _object("storage.k8s.io/v1", "CSIStorageCapacity", name, namespace, **fields)


def claim_spec(size="10Gi", of="fast", mode="ReadWriteOnce", **fields):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": size}}, **fields}
    return spec | ({} if of is None else {"storageClassName": of})


def volume_claim(name, namespace="shop", **spec):
    return _object("v1", "PersistentVolumeClaim", name, namespace, spec=claim_spec(**spec))


def volume(name, size="10Gi", of="fast", mode="ReadWriteOnce", nodes=None, driver=DISK, **fields):
    spec = {"capacity": {"storage": size}, "accessModes": [mode], "storageClassName": of, **fields}
    spec |= {"csi": {"driver": driver, "volumeHandle": name}} if driver else {}
    spec |= {"nodeAffinity": {"required": nodes}} if nodes else {}
    return _object("v1", "PersistentVolume", name, spec=spec)


def local_disk(name, node, size="10Gi", of="local"):
    return volume(name, size, of, nodes=on(HOST, node), driver=None, local={"path": f"/{name}"})


def bound(name, namespace="shop", of="fast", mode="ReadWriteOnce", **fields):
    """A volume and its claim."""
    reference = {"namespace": namespace, "name": name}
    return [
        volume(name, of=of, mode=mode, claimRef=reference, **fields),
        volume_claim(name, namespace, of=of, mode=mode, volumeName=name),
    ]


def own_volume(name="data", **spec):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(**spec)}}}


def mount(claim):
    return {"name": claim, "persistentVolumeClaim": {"claimName": claim}}


def provision(plane):
    """Make a volume for each claim that kube-scheduler has chosen a node for."""
    waiting = [c for c in plane.list("PersistentVolumeClaim") if not c["spec"].get("volumeName")]
    for claim in waiting:
        metadata, spec = claim["metadata"], claim["spec"]
        chosen = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
        if chosen and not plane.find("PersistentVolume", metadata["uid"]):
            driver = plane.get("StorageClass", spec["storageClassName"])["provisioner"]
            made = volume(
                metadata["uid"],
                spec["resources"]["requests"]["storage"],
                spec["storageClassName"],
                spec["accessModes"][0],
                driver=driver,
                claimRef={key: metadata[key] for key in ("namespace", "name", "uid")},
            )
            made["spec"]["volumeAttributesClassName"] = spec.get("volumeAttributesClassName")
            made["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": driver}
            plane.create(made)


# Devices


def _selectors(expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", driver=GPUS, extended=None):
    spec = {"selectors": _selectors([f'device.driver == "{driver}"'])}
    spec |= {"extendedResourceName": extended} if extended else {}
    return _object("resource.k8s.io/v1", "DeviceClass", name, spec=spec)


def gpu(model="a100", numa=0, memory="80Gi"):
    attributes = {"model": {"string": model}, "numa": {"int": numa}}
    return {"attributes": attributes, "capacity": {"memory": {"value": memory}}}


def shared_gpu(**policy):
    memory = {"value": "80Gi"} | ({"requestPolicy": policy} if policy else {})
    return gpu() | {"allowMultipleAllocations": True, "capacity": {"memory": memory}}


def partition(model, slices):
    uses = [{"counterSet": "card", "counters": {"slices": {"value": str(slices)}}}]
    return gpu(model) | {"consumesCounters": uses}


def partitioned(node, partitions, slices, apart=True):
    """Since Kubernetes 1.35 the counters are in a slice `apart`."""
    counters = {
        "sharedCounters": [{"name": "card", "counters": {"slices": {"value": str(slices)}}}]
    }
    made = [resource_slice(node, partitions, slices=1 + apart)]
    made += [resource_slice(node, [], f"{node}-counters", slices=2)] * apart
    made[-1]["spec"] |= counters
    return made


def is_model(model):
    return f'device.attributes["{GPUS}"].model == "{model}"'


def resource_slice(node, devices, name=None, generation=1, slices=1):
    spec = {
        "driver": GPUS,
        "nodeName": node,
        "pool": {"name": node, "generation": generation, "resourceSliceCount": slices},
        "devices": [{"name": f"g{index}", **device} for index, device in enumerate(devices)],
    }
    return _object("resource.k8s.io/v1", "ResourceSlice", name or node, spec=spec)


def wanting(count=1, *expressions, of="gpu"):
    """`None` wants all."""
    amount = {"allocationMode": "All"} if count is None else {"count": count}
    return {"deviceClassName": of, "selectors": _selectors(expressions), **amount}


def device_spec(*requests, same=None):
    """A request that is a list takes the first of it that is available."""
    named = [
        {"name": f"r{i}", "firstAvailable": [{"name": f"s{j}", **o} for j, o in enumerate(request)]}
        if isinstance(request, list)
        else {"name": f"r{i}", "exactly": request}
        for i, request in enumerate(requests)
    ]
    constraints = [{"matchAttribute": f"{GPUS}/{same}"}] if same else []
    return {"devices": {"requests": named, "constraints": constraints}}


def device_template(name, *requests, namespace="shop", same=None):
    spec = {"spec": device_spec(*requests, same=same)}
    return _object("resource.k8s.io/v1", "ResourceClaimTemplate", name, namespace, spec=spec)


def device_claim(name, node=None, devices=("g0",), namespace="shop", of="gpu"):
    """It is allocated if given a node."""
    spec = device_spec(wanting(len(devices), of=of))
    made = _object("resource.k8s.io/v1", "ResourceClaim", name, namespace, spec=spec)
    if node:
        results = [{"request": "r0", "driver": GPUS, "pool": node, "device": d} for d in devices]
        allocation = {"devices": {"results": results}, "nodeSelector": on(HOST, node)}
        # kube-scheduler takes back the devices of a claim that no pod uses.
        user = {"resource": "pods", "name": "user", "uid": "user"}
        made["status"] = {"allocation": allocation, "reservedFor": [user]}
    return made


def own_devices(template):
    return {"name": template, "resourceClaimTemplateName": template}


def shared_devices(claim):
    return {"name": claim, "resourceClaimName": claim}


def claims_for(pod, objects):
    """The pod with claims in the place of its templates, and those claims, as controllers make."""
    pod, claims = deepcopy(pod), []
    templates = {o["metadata"]["name"]: o for o in objects if o["kind"] == "ResourceClaimTemplate"}

    def add(version, kind, entry, spec):
        name = f"{pod['metadata']['name']}-{entry['name']}"
        claims.append(_object(version, kind, name, pod["metadata"]["namespace"], spec=spec))
        return name

    for entry in pod["spec"].get("volumes", ()):
        if ephemeral := entry.pop("ephemeral", None):
            name = add(
                "v1", "PersistentVolumeClaim", entry, ephemeral["volumeClaimTemplate"]["spec"]
            )
            entry["persistentVolumeClaim"] = {"claimName": name}
    for entry in pod["spec"].get("resourceClaims", ()):
        if template := entry.pop("resourceClaimTemplateName", None):
            spec = templates[template]["spec"]["spec"]
            entry["resourceClaimName"] = add("resource.k8s.io/v1", "ResourceClaim", entry, spec)
    return pod, claims
