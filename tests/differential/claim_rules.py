"""Volumes and device claims."""

from tests.support import claims
from tests.support.claims import ZONE, gpu, is_model, own_volume, wanting


def _names(draft):
    return [node["metadata"]["name"] for node in draft.nodes]


def _add(draft, *objects):
    """The first object of a kind and name stands."""
    known = {(obj["kind"], obj["metadata"]["name"]) for obj in draft.objects}
    draft.objects += [obj for obj in objects if (obj["kind"], obj["metadata"]["name"]) not in known]


def _mount(draft, volume):
    draft.spec.setdefault("volumes", []).append(volume)


def _class(draft, name, **fields):
    _add(draft, claims.storage_class(name := f"{name}-{draft.seed}", **fields))
    return name


def _slots(draft):
    _add(draft, *(claims.csi_node(name, draft.pick(0, 1, 2, 3, 5, None)) for name in _names(draft)))


def attach_limit(draft):
    _slots(draft)
    default = draft.chance(0.3)
    name = _class(draft, "limited", default=default)
    for index in range(draft.pick(1, 1, 2)):
        _mount(draft, own_volume(f"limited{index}", of=None if default else name))
    for index in range(draft.pick(0, 1, 3)):
        _add(draft, *claims.bound(old := f"old{index}-{draft.seed}", draft.namespace, name))
        draft.resident(volumes=[claims.mount(old)])


def class_topology(draft):
    name = _class(draft, "zonal", zones=draft.rng.sample("abc", draft.pick(1, 2)))
    _mount(draft, own_volume("zonal", of=name if draft.chance(0.85) else "absent"))


def local_volumes(draft):
    name = _class(draft, "local", provisioner="kubernetes.io/no-provisioner")
    for index in range(draft.rng.randint(4, 12)):
        node, size = draft.pick(*_names(draft)), draft.pick("5Gi", "10Gi", "20Gi")
        _add(draft, claims.local_disk(f"disk{index}-{draft.seed}", node, size, name))
    for index in range(draft.pick(1, 1, 2)):
        _mount(draft, own_volume(f"local{index}", of=name, size=draft.pick("4Gi", "10Gi")))


def storage_capacity(draft):
    """Nothing here lowers a capacity as volumes are made, so each is too small or plenty."""
    driver = f"metered-{draft.seed}.example.com"
    name = _class(draft, "metered", provisioner=driver)
    _add(draft, claims.metering_driver(driver))
    places = draft.pick([{ZONE: zone} for zone in "abc"], [{claims.HOST: n} for n in _names(draft)])
    for index, labels in enumerate(places[draft.pick(0, 1) :]):
        size = draft.pick("5Gi", "9Ti", "9Ti")
        _add(draft, claims.capacity(f"part{index}", labels, size, name, draft.namespace))
    _mount(draft, own_volume("metered", of=name))


def shared_volume(draft):
    _slots(draft)
    name, mode = f"shared-{draft.seed}", draft.pick(*["ReadWriteMany"] * 3, "ReadWriteOncePod")
    nodes = draft.pick(None, claims.on(ZONE, "a", "b"))
    _add(draft, *claims.bound(name, draft.namespace, _class(draft, "nfs"), mode, nodes=nodes))
    _mount(draft, claims.mount(name))
    if draft.chance(0.4):
        draft.resident(volumes=[claims.mount(name)])


def storage_quota(draft):
    name = _class(draft, "charged")
    _mount(draft, own_volume("charged", of=name, size=draft.pick("3Gi", "10G")))
    prefix = draft.pick("", f"{name}.storageclass.storage.k8s.io/")
    key, most = draft.pick(("requests.storage", "45Gi"), ("persistentvolumeclaims", "5"))
    draft.quota({prefix + key: most})


def _whole(draft, node, offered):
    return [claims.resource_slice(node, offered)]


def _tainted(draft, node, offered):
    taints = [{"key": "hot", "effect": e} for e in ("NoSchedule", "NoExecute")]
    marked = [d | {"taints": [draft.pick(*taints)]} if draft.chance(0.4) else d for d in offered]
    return _whole(draft, node, marked)


def _partitioned(draft, node, offered):
    sorts = [("a100", 4), ("l4", 2), ("l4", 1)]
    parts = [claims.partition(*draft.pick(*sorts)) for _ in range(len(offered) + 2)]
    return claims.partitioned(node, parts, draft.pick(4, 6), apart=False)


def _shared(draft, node, offered):
    steps = {"default": "40Gi", "validRange": {"min": "8Gi", "step": "8Gi"}}
    values = {"default": "20Gi", "validValues": ["20Gi", "40Gi"]}
    return _whole(draft, node, [claims.shared_gpu(**draft.pick({}, steps, values))])


def _alike(draft, node, offered):
    return _whole(draft, node, offered[:1] * len(offered))


def _devices(draft, slices=_whole):
    """The name of their class. Some are in use."""
    name = f"gpu-{draft.seed}"
    if any(obj["kind"] == "DeviceClass" for obj in draft.objects):
        return name
    _add(draft, claims.device_class(name, extended=f"{claims.EXTENDED}-{draft.seed}"))
    for node in _names(draft)[draft.pick(0, 1) :]:
        sorts = [("a100", "80Gi"), ("l4", "24Gi")]
        count = draft.pick(1, 2, 3, 4, 6)
        offered = [gpu(m, draft.pick(0, 1), size) for m, size in draft.rng.choices(sorts, k=count)]
        _add(draft, *slices(draft, node, offered))
        if draft.chance(0.3) and slices is not _shared:
            _add(draft, claims.device_claim(f"used-{node}", node, ["g0"], draft.namespace, name))
    return name


def _claim(draft, *requests, same=None):
    """A pod gets one template: that of the last rule."""
    name = f"want{len(draft.objects)}"
    _add(draft, claims.device_template(name, *requests, namespace=draft.namespace, same=same))
    others = [c for c in draft.spec.get("resourceClaims", []) if "resourceClaimName" in c]
    draft.spec["resourceClaims"] = [*others, claims.own_devices(name)]


def device_selectors(draft):
    memory = f'device.capacity["{claims.GPUS}"].memory.compareTo(quantity("40Gi")) >= 0'
    bound = f'cel.bind(a, device.attributes["{claims.GPUS}"], a.model == "l4" || a.numa > 0)'
    chosen = draft.pick([], [is_model("a100")], [memory], [bound], [memory, bound])
    _claim(draft, wanting(draft.pick(1, 1, 2), *chosen, of=_devices(draft)))


def all_devices(draft):
    _claim(draft, wanting(None, *draft.pick([], [is_model("l4")]), of=_devices(draft)))


def matching_devices(draft):
    name = _devices(draft)
    pair = [wanting(1, of=name), wanting(1, is_model("a100"), of=name)]
    _claim(draft, *draft.pick([wanting(2, of=name)], pair), same=draft.pick("numa", "model", None))


def first_available_devices(draft):
    name = _devices(draft)
    large, small = wanting(1, is_model("a100"), of=name), wanting(2, is_model("l4"), of=name)
    _claim(draft, draft.pick([large, small], [wanting(3, of=name), large]))


def shared_devices(draft):
    name, node = _devices(draft), draft.pick(*_names(draft))
    taken = any(obj["metadata"]["name"] == f"used-{node}" for obj in draft.objects)
    if not taken:
        _add(draft, claims.device_claim(f"used-{node}", node, ["g0"], draft.namespace, name))
    draft.spec.setdefault("resourceClaims", []).append(claims.shared_devices(f"used-{node}"))


def device_quota(draft):
    name = _devices(draft)
    _claim(draft, wanting(draft.pick(1, 2), of=name))
    keys = f"{name}.deviceclass.resource.k8s.io/devices", "count/resourceclaims.resource.k8s.io"
    draft.quota({draft.pick(*keys): draft.pick("4", "7")})


def tainted_devices(draft):
    name = _devices(draft, _tainted)
    if draft.chance():
        spec = {"deviceSelector": {"pool": draft.pick(*_names(draft))}}
        spec["taint"] = {"key": draft.pick("hot", "old"), "effect": "NoSchedule"}
        rule = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule", "spec": spec}
        _add(draft, rule | {"metadata": {"name": f"rule-{draft.seed}"}})
    toleration = {"key": "hot", "operator": "Exists"} | draft.pick({}, {"effect": "NoSchedule"})
    tolerations = {"tolerations": draft.pick([], [toleration])}
    _claim(draft, wanting(draft.pick(1, 1, 2, None), of=name) | tolerations)


def partitioned_devices(draft):
    chosen = draft.pick([], [is_model("a100")], [is_model("l4")])
    _claim(draft, wanting(draft.pick(1, 1, 2), *chosen, of=_devices(draft, _partitioned)))


def capacity_requests(draft):
    """1.34 goes by the capacity of a slice's first device, so no other may differ from that."""
    name = _devices(draft, draft.pick(_shared, _shared, _alike))
    requests = draft.pick({}, {"memory": "18Gi"}, {"memory": "30Gi"}, {"memory": "50Gi"})
    _claim(draft, wanting(1, of=name) | {"capacity": {"requests": requests}})


def distinct_devices(draft):
    _claim(draft, wanting(2, of=_devices(draft)))
    # kube-scheduler 1.34 sometimes gives a claim two that are alike, so the count may be low.
    draft.picks_a_domain = True
    constraint = {"distinctAttribute": f"{claims.GPUS}/{draft.pick('numa', 'model')}"}
    draft.objects[-1]["spec"]["spec"]["devices"]["constraints"] = [constraint]


def extended_resource(draft):
    _devices(draft)
    limits = draft.main["resources"].setdefault("limits", {})
    limits[f"{claims.EXTENDED}-{draft.seed}"] = draft.pick("1", "1", "2")


def volume_attributes_quota(draft):
    volume = own_volume("tuned", of=_class(draft, "tuned"))
    volume["ephemeral"]["volumeClaimTemplate"]["spec"]["volumeAttributesClassName"] = "gold"
    _mount(draft, volume)
    scope = {"scopeName": "VolumeAttributesClass", "operator": draft.pick("In", "NotIn")}
    scope["values"] = [draft.pick("gold", "tin")]
    draft.quota({"persistentvolumeclaims": "2"}, scopeSelector={"matchExpressions": [scope]})


VOLUME_RULES = [
    attach_limit,
    class_topology,
    local_volumes,
    storage_capacity,
    shared_volume,
    storage_quota,
    volume_attributes_quota,
]
DEVICE_RULES = [
    tainted_devices,
    partitioned_devices,
    capacity_requests,
    distinct_devices,
    extended_resource,
    device_quota,
    device_selectors,
    all_devices,
    matching_devices,
    first_available_devices,
    shared_devices,
]
RULES = VOLUME_RULES + DEVICE_RULES
