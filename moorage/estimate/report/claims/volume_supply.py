"""Where a class's volumes come from: those that were made ahead, or a driver's capacity.

What lies on one node is a resource of that node. What several nodes reach is a *pool*, which is
an account of its own.
"""

from collections import defaultdict
from collections.abc import Iterable

from moorage.api.member.storage import (
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from moorage.api.meta import join_key
from moorage.api.quantity import Amounts, amount
from moorage.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from moorage.estimate.facts import add_to
from moorage.estimate.pods.claims import STORAGE, VOLUME_POOL, VOLUMES, Pool, Stock, Supply, fact_of
from moorage.estimate.report.claims.findings import NodeLabels, digest
from moorage.estimate.report.claims.objects import Objects

HOSTNAME = "kubernetes.io/hostname"

_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
# Each size is a resource of every node. Sizes between those that are kept count as the lower.
_MOST_SIZES = 8

Label = tuple[str, str]


def supply(objects: Objects, name: str) -> Supply:
    known = objects.get(StorageClass, name)
    if known and known.provisioner not in _NO_PROVISIONER:
        driver = objects.get(CSIDriver, known.provisioner)
        if not (driver and driver.spec.storage_capacity and waits(known)):
            return Supply(name=name)
        places = map(capacity_nodes, objects.under(CSIStorageCapacity, name))
        return Supply(name=name, metered=True, local=_any_is_a_node(objects, places))
    volumes = objects.under(PersistentVolume, name)
    sorts = defaultdict(list)
    for volume in volumes:
        sorts[_sort(volume)].append(volume)
    local = _any_is_a_node(objects, (volume.spec.node_affinity.required for volume in volumes))
    return Supply(name=name, local=local, stocks=[_stock(sorts[sort]) for sort in sorted(sorts)])


def waits(known: StorageClass | None) -> bool:
    return known is not None and known.volume_binding_mode == "WaitForFirstConsumer"


def on_node(objects: Objects, node: str, labels: Iterable[Label]) -> tuple[Amounts, Amounts]:
    """What the node has of all classes, and how much of that is free."""
    whole: Amounts = {}
    free: Amounts = {}
    for label in (label for label in labels if label[0] == HOSTNAME or label[1] == node):
        for volume in objects.under(PersistentVolume, label):
            add_to(whole, _counts_as(objects, volume))
            add_to(free, _counts_as(objects, volume), _is_available(objects, volume))
        for capacity in objects.under(CSIStorageCapacity, label):
            resource = STORAGE + capacity.storage_class_name
            whole[resource] = free[resource] = max(free.get(resource, 0), min(_bytes(capacity)))
    return whole, free


def pools(objects: Objects, name: str) -> dict[str, object]:
    """The facts of the class's pools."""
    source, found = objects.value(supply, name), dict[str, Pool]()

    def pool(nodes: NodeSelector | None, largest: int | None = None) -> Amounts:
        key = VOLUME_POOL + join_key(name, digest([nodes and nodes.to_dict(), largest]))
        return found.setdefault(key, Pool(nodes=nodes, largest=largest, free={})).free

    if source.stocks and not source.local:
        for volume in objects.under(PersistentVolume, name):
            # A pool that is used up stays, at 0, so that holds on it show as overdrafts.
            free = pool(volume.spec.node_affinity.required)
            for resource in _counts_as(objects, volume):
                free[resource] = free.get(resource, 0) + _is_available(objects, volume)
    elif source.metered and not source.local:
        for capacity in objects.under(CSIStorageCapacity, name):
            total, largest = _bytes(capacity)
            free = pool(capacity_nodes(capacity), largest if largest < total else None)
            free[STORAGE + name] = max(free.get(STORAGE + name, 0), total)
    return {key: fact_of(one) for key, one in found.items()}


def capacity_nodes(capacity: CSIStorageCapacity) -> NodeSelector | None:
    if (topology := capacity.node_topology) is None:
        return NodeSelector(node_selector_terms=[])
    rules = [one_of(key, [value]) for key, value in sorted(topology.match_labels.items())]
    rules += topology.match_expressions
    return any_of([rules]) if rules else None


def one_of(key: str, values: list[str]) -> Requirement:
    return Requirement(key=key, operator="In", values=values)


def any_of(terms: Iterable[list[Requirement]]) -> NodeSelector:
    return NodeSelector(node_selector_terms=[NodeSelectorTerm(match_expressions=t) for t in terms])


def sole_label(nodes: NodeSelector | None) -> Label | None:
    """The label, if the selector asks for just one."""
    match nodes.node_selector_terms if nodes else None:
        case [NodeSelectorTerm(match_expressions=[rule], match_fields=[])]:
            if rule.operator == "In" and len(rule.values) == 1:
                return rule.key, rule.values[0]
    return None


def _any_is_a_node(objects: Objects, places: Iterable[NodeSelector | None]) -> bool:
    for key, value in filter(None, map(sole_label, places)):
        node = objects.get(NodeLabels, value)
        if key == HOSTNAME or (node and node.labels.get(key) == value):
            return True
    return False


def _sort(volume: PersistentVolume) -> str:
    spec = volume.spec
    modes = digest([spec.volume_mode, sorted(spec.access_modes)])
    return f"{VOLUMES}{spec.storage_class_name}#{modes}"


def _stock(volumes: list[PersistentVolume]) -> Stock:
    sizes, first = sorted(set(map(_size, volumes))), volumes[0]
    return Stock(
        name=_sort(first),
        volume_mode=first.spec.volume_mode,
        access_modes=sorted(first.spec.access_modes),
        labels=dict(set.intersection(*(set(v.metadata.labels.items()) for v in volumes))),
        sizes=sizes[:: -(-len(sizes) // _MOST_SIZES)],
        volumes=len(volumes),
        driver=max(volume.spec.csi.driver for volume in volumes),
    )


def _counts_as(objects: Objects, volume: PersistentVolume) -> Amounts:
    """It counts as a volume of each size up to its own."""
    stocks, sort = objects.value(supply, volume.spec.storage_class_name).stocks, _sort(volume)
    sizes = (size for stock in stocks or () if stock.name == sort for size in stock.sizes)
    return {f"{sort}>={size}": 1 for size in sizes if size <= _size(volume)}


def _is_available(objects: Objects, volume: PersistentVolume) -> bool:
    claimed = volume.spec.claim_ref or objects.under(PersistentVolumeClaim, volume.metadata.name)
    return volume.status.phase == "Available" and not (
        claimed or volume.metadata.deletion_timestamp
    )


def _size(volume: PersistentVolume) -> int:
    return amount("storage", volume.spec.capacity.get("storage", "0"))


def _bytes(capacity: CSIStorageCapacity) -> tuple[int, int]:
    """In all, and in one volume."""
    total, largest = capacity.capacity, capacity.maximum_volume_size
    return amount("storage", total or largest or "0"), amount("storage", largest or total or "0")
