"""Which reports each object starts. From then on a report follows whatever it reads."""

from collections.abc import Callable, Iterator

from moorage.api.member import KINDS, MemberObject, Node
from moorage.api.member.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate
from moorage.api.member.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from moorage.api.pod import Pod
from moorage.api.quantity import amounts
from moorage.estimate.pods.size import is_finished
from moorage.estimate.report.claims import device_facts, devices, volume_facts
from moorage.estimate.report.claims.findings import Claimant, Findings, NodeLabels
from moorage.estimate.report.claims.objects import Objects

_Report = tuple[Callable[[Objects, str], Findings | None], str]

_HEADINGS = {
    "volumes": volume_facts.headings,
    "devices": devices.headings,
    "device taints": devices.headings,
}
_NOTHING = Findings()


class ClaimReporter:
    def __init__(self) -> None:
        self._objects = Objects()
        self._reported: dict[_Report, Findings] = {}
        # Nodes wait here until the member shows a volume or a device, as many never do.
        self._waiting: dict[str, NodeLabels | None] | None = {}

    @staticmethod
    def reads(kind: type) -> bool:
        return KINDS[kind.__name__].feature in _HEADINGS

    def set(self, kind: type, key: str, obj: MemberObject | None) -> None:
        """`key` is the object's namespace and name, and `None` removes it."""
        if kind is Node:
            self._set_node(key, _labels(obj) if isinstance(obj, Node) else None)
        elif kind is Pod:
            pod = Claimant.of(obj) if isinstance(obj, Pod) and not is_finished(obj) else None
            self._objects.put(Claimant, key, pod, pod.headings() if pod else ())
            if pod:
                self._objects.follow(_of_pod, key)
        elif headings := _HEADINGS.get(KINDS[kind.__name__].feature):
            self._objects.put(kind, key, obj, headings(obj) if obj else ())
            for report in _reports(key, obj):
                self._objects.follow(*report)
            waiting, self._waiting = self._waiting or {}, None
            for name, labels in waiting.items():
                self._set_node(name, labels)

    def changes(self) -> Iterator[tuple[str, Findings, Findings]]:
        """For each changed report: the key of its object, and its findings before and now."""
        for report, findings in self._objects.changes():
            before = self._reported.pop(report, _NOTHING)
            if findings:
                self._reported[report] = findings
            yield report[1], before, findings or _NOTHING

    def _set_node(self, name: str, labels: NodeLabels | None) -> None:
        if self._waiting is None:
            self._objects.put(NodeLabels, name, labels)
            self._objects.follow(_of_node, name)
        elif labels:
            self._waiting[name] = labels
        else:
            self._waiting.pop(name, None)


def _labels(node: Node) -> NodeLabels:
    has = amounts(node.status.allocatable or node.status.capacity)
    return NodeLabels(node.metadata.labels, frozenset(r for r, n in has.items() if n and "/" in r))


def _of_node(objects: Objects, name: str) -> Findings | None:
    if (node := objects.get(NodeLabels, name)) is None:
        return None
    volumes, volumes_free = volume_facts.on_node(objects, name, node)
    offered, offered_free = device_facts.on_node(objects, name)
    return Findings(allocatable=volumes | offered, free=volumes_free | offered_free)


def _of_pod(objects: Objects, key: str) -> Findings | None:
    """A pod that exists has no hold on quotas, so it stands in for claims that do not exist yet."""
    if (pod := objects.get(Claimant, key)) is None:
        return None
    volumes, offered = volume_facts.of_pod(objects, pod), device_facts.of_pod(objects, pod)
    return Findings(
        charges=volumes.charges | offered.charges,
        claimed=volumes.claimed | offered.claimed,
        freed_charges=volumes.freed_charges | offered.freed_charges,
    )


def _reports(key: str, obj: object) -> list[_Report]:
    match obj:
        case StorageClass():
            return [(volume_facts.of_class, obj.metadata.name), (volume_facts.of_default, "")]
        case PersistentVolume():
            return [(volume_facts.of_class, obj.spec.storage_class_name)]
        case PersistentVolumeClaim():
            return [(volume_facts.of_claim, key), (volume_facts.of_set, volume_facts.set_of(obj))]
        case DeviceClass():
            return [(device_facts.of_classes, "")]
        case ResourceClaimTemplate():
            return [(device_facts.of_template, key)]
        case ResourceClaim():
            return [(device_facts.of_claim, key)]
    return []
