"""What is reported of each node, class, claim and pod that has to do with volumes."""

from collections import Counter
from collections.abc import Hashable, Iterator

from moorage.api.member import storage
from moorage.api.member.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.quantity import PODS, Amounts
from moorage.api.selectors import NodeSelector
from moorage.estimate.facts import add_to, less
from moorage.estimate.pods import claims
from moorage.estimate.pods.claims import ATTACH, NO_LIMIT, KnownClaim, KnownClass, fact_of
from moorage.estimate.report.claims import volume_supply
from moorage.estimate.report.claims.findings import (
    ALL,
    Claimant,
    Findings,
    NodeLabels,
    belongs_to_a_pod,
)
from moorage.estimate.report.claims.objects import Objects
from moorage.estimate.report.claims.volume_supply import any_of, one_of, sole_label, supply

_CSI_DRIVERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
"""The drivers that have taken over from the built-in provisioners."""
_ZONE_LABELS = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone")


def headings(obj: object) -> Iterator[Hashable]:
    if isinstance(obj, PersistentVolume):
        if claim := obj.spec.claim_ref:
            yield "for", claim.namespace, claim.name
        if storage.PROVISIONED_BY not in obj.metadata.annotations or _is_local(obj):
            yield from (obj.spec.storage_class_name, sole_label(obj.spec.node_affinity.required))
    elif isinstance(obj, CSIStorageCapacity):
        yield from (obj.storage_class_name, sole_label(volume_supply.capacity_nodes(obj)))
    elif isinstance(obj, PersistentVolumeClaim):
        yield from (obj.spec.volume_name, ("of", set_of(obj)))
    elif isinstance(obj, VolumeAttachment):
        yield obj.spec.node_name
    else:
        yield ALL


def on_node(objects: Objects, name: str, node: NodeLabels) -> tuple[Amounts, Amounts]:
    """What the node has, and what is free."""
    whole, free = volume_supply.on_node(objects, name, node.labels.items())
    csi = objects.get(CSINode, name)
    limits = {d.name: d.allocatable.count for d in (csi.spec.drivers if csi else ())}
    attached = {
        a.spec.source.persistent_volume_name: a.spec.attacher
        for a in objects.under(VolumeAttachment, name)
    }
    for key in {key for pod in objects.under(Claimant, ("on", name)) for key in pod.volumes}:
        claim = objects.get(PersistentVolumeClaim, key)
        attached[(claim and claim.spec.volume_name) or key] = _driver(objects, claim)
        # A pod can be seen bound, which ends its hold, before its claim is seen to have a volume.
        if claim and not _volume_name(objects, claim):
            source = objects.value(supply, claim.spec.storage_class_name or "")
            free = less(free, source.taken_by(claim.spec) or {})
    used = Counter(attached.values())
    for driver in objects.value(_limited):
        if driver not in limits and driver in objects.value(_required):
            whole[ATTACH + driver] = free[ATTACH + driver] = 0
        elif (limit := limits.get(driver)) is None:
            whole[ATTACH + driver] = free[ATTACH + driver] = NO_LIMIT
        else:
            whole[ATTACH + driver], free[ATTACH + driver] = limit, limit - used[driver] - used[ALL]
    return whole, free


def of_class(objects: Objects, name: str) -> Findings | None:
    known, source = objects.get(StorageClass, name), objects.value(supply, name)
    if known is None and not source.stocks:
        return None
    terms = [
        [one_of(rule.key, rule.values) for rule in term.match_label_expressions]
        for term in (known.allowed_topologies if known and source.stocks is None else ())
    ]
    driver = _class_driver(objects, name)
    pools = volume_supply.pools(objects, name)
    fact = KnownClass(
        supply=source,
        waits=volume_supply.waits(known),
        nodes=any_of(terms) if terms else None,
        limited_by=driver if driver in objects.value(_limited) else "",
        topology_keys=objects.value(_topology_keys).get(driver, []),
        pools=sorted(pools),
    )
    return Findings({claims.STORAGE_CLASS + name: fact_of(fact), **pools})


def of_default(objects: Objects, _: str) -> Findings | None:
    name = objects.value(_default_class)
    return Findings({claims.DEFAULT_CLASS: name} if name else {})


def of_claim(objects: Objects, key: str) -> Findings | None:
    if (claim := objects.get(PersistentVolumeClaim, key)) is None:
        return None
    charges = claims.volume_charges(claim.spec, claim.spec.storage_class_name or "")
    if belongs_to_a_pod(claim.metadata):
        return Findings(charges=charges)
    users = [pod.node for pod in objects.under(Claimant, ("mounts", key)) if pod.node]
    driver, name = _driver(objects, claim), _volume_name(objects, claim)
    volume = objects.get(PersistentVolume, name)
    fact = KnownClaim(
        spec=claim.spec.model_copy(update={"volume_name": name}),
        leaving=claim.metadata.deletion_timestamp is not None,
        lost=bool(name) and volume is None,
        nodes=volume and _reached_from(volume),
        selected_node="" if name else claim.metadata.annotations.get(storage.SELECTED_NODE, ""),
        limited_by=driver if driver in objects.value(_limited) else "",
        mounted_on=sorted(set(users)),
        free={PODS: 1 - len(users)} if "ReadWriteOncePod" in claim.spec.access_modes else None,
    )
    return Findings({claims.VOLUME_CLAIM + key: fact_of(fact)}, charges=charges)


def of_set(objects: Objects, key: str) -> Findings | None:
    """Whether a StatefulSet has claims that outlived their pods, and that new pods will reuse."""
    found = objects.under(PersistentVolumeClaim, ("of", key)) if key else []
    namespace = key.partition("/")[0]
    idle = sum(
        not objects.under(Claimant, ("mounts", f"{namespace}/{claim.metadata.name}"))
        for claim in found
        if claim.spec.volume_name
    )
    return Findings({claims.RETAINED + key: idle} if idle else {}) if found else None


def of_pod(objects: Objects, pod: Claimant) -> Findings:
    """An ephemeral volume goes with its pod, and any other only gives back its attach slot."""
    found = Findings()
    for key, spec in pod.volumes.items():
        claim = objects.get(PersistentVolumeClaim, key)
        if claim:
            driver = _driver(objects, claim)
            if driver in objects.value(_limited) and objects.value(_has_one_user, key):
                add_to(found.claimed, {ATTACH + driver: 1})
        if spec:
            name = claims.class_name(spec, objects.value(_default_class))
            add_to(found.freed_charges, charges := claims.volume_charges(spec, name))
            add_to(found.charges, {} if claim else charges)
            if claim and (source := objects.value(supply, name)).metered and source.local:
                add_to(found.claimed, source.taken_by(spec) or {})
    return found


def set_of(claim: PersistentVolumeClaim) -> str:
    """Its key without the ordinal, if a StatefulSet may have made it."""
    stem, _, ordinal = claim.metadata.name.rpartition("-")
    namespace = claim.metadata.namespace or DEFAULT_NAMESPACE
    return join_key(namespace, stem) if ordinal.isdigit() else ""


def _has_one_user(objects: Objects, claim: str) -> bool:
    return len(objects.under(Claimant, ("mounts", claim))) == 1


def _default_class(objects: Objects) -> str:
    """Of several, the API server takes the newest, and of those the first."""
    defaults = [
        known.metadata
        for known in objects.under(StorageClass, ALL)
        if "true" in map(known.metadata.annotations.get, storage.DEFAULT_CLASS)
    ]
    return max(defaults, key=lambda meta: meta.creation_timestamp).name if defaults else ""


def _limited(objects: Objects) -> set[str]:
    drivers = (driver for node in objects.under(CSINode, ALL) for driver in node.spec.drivers)
    limited = {driver.name for driver in drivers if driver.allocatable.count is not None}
    return limited | objects.value(_required)


def _required(objects: Objects) -> set[str]:
    """The drivers that keep pods off a node where they do not run."""
    drivers = objects.under(CSIDriver, ALL)
    return {each.metadata.name for each in drivers if each.spec.prevent_pod_scheduling_if_missing}


def _topology_keys(objects: Objects) -> dict[str, list[str]]:
    drivers = (driver for node in objects.under(CSINode, ALL) for driver in node.spec.drivers)
    return {driver.name: driver.topology_keys for driver in drivers if driver.topology_keys}


def _class_driver(objects: Objects, name: str) -> str:
    stocks, known = objects.value(supply, name).stocks, objects.get(StorageClass, name)
    if known and stocks is None:
        return _CSI_DRIVERS.get(known.provisioner, known.provisioner)
    return max((stock.driver for stock in stocks or ()), default="")


def _driver(objects: Objects, claim: PersistentVolumeClaim | None) -> str:
    """A claim that has not been seen yet could be of any."""
    if claim is None:
        return ALL
    if volume := objects.get(PersistentVolume, claim.spec.volume_name):
        return volume.spec.csi.driver or volume.metadata.annotations.get(storage.MIGRATED_TO, "")
    return _class_driver(objects, claim.spec.storage_class_name or "")


def _volume_name(objects: Objects, claim: PersistentVolumeClaim) -> str:
    if claim.spec.volume_name:
        return claim.spec.volume_name
    heading = "for", claim.metadata.namespace or DEFAULT_NAMESPACE, claim.metadata.name
    reserved = (v for v in objects.under(PersistentVolume, heading) if v.status.phase != "Released")
    return next((volume.metadata.name for volume in reserved), "")


def _reached_from(volume: PersistentVolume) -> NodeSelector | None:
    """Older volumes give their zones as labels."""
    labels = volume.metadata.labels
    rules = [one_of(key, labels[key].split("__")) for key in _ZONE_LABELS if key in labels]
    return volume.spec.node_affinity.required or (any_of([rules]) if rules else None)


def _is_local(volume: PersistentVolume) -> bool:
    """The local static provisioner signs the volumes that it finds, though it makes none."""
    return volume.metadata.annotations[storage.PROVISIONED_BY].startswith(
        "local-volume-provisioner"
    )
