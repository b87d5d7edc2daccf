"""The objects inside a member that decide where a volume can be had."""

from typing import Any

from pydantic import Field, field_validator

from moorage.api.base import Count, Labels, Quantities, Quantity, View
from moorage.api.claims import VolumeClaimSpec
from moorage.api.pod import MemberMeta
from moorage.api.selectors import LabelSelector, NodeSelector

DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
MIGRATED_TO = "pv.kubernetes.io/migrated-to"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


class StorageMeta(MemberMeta):
    creation_timestamp: str = ""
    annotations: Labels = Field(default_factory=dict)

    @field_validator("annotations", mode="before")
    @classmethod
    def _only_those_read(cls, annotations: Any) -> Any:
        if not isinstance(annotations, dict):
            return annotations
        read = (*DEFAULT_CLASS, PROVISIONED_BY, MIGRATED_TO, SELECTED_NODE)
        return {key: annotations[key] for key in read if key in annotations}


class PersistentVolumeClaim(View):
    metadata: StorageMeta
    spec: VolumeClaimSpec = Field(default_factory=VolumeClaimSpec)


class CSISource(View):
    driver: str = ""


class ClaimReference(View):
    namespace: str = ""
    name: str = ""


class VolumeAffinity(View):
    required: NodeSelector | None = None


class VolumeSpec(View):
    access_modes: list[str] = Field(default_factory=list)
    capacity: Quantities = Field(default_factory=dict)
    claim_ref: ClaimReference | None = None
    csi: CSISource = Field(default_factory=CSISource)
    node_affinity: VolumeAffinity = Field(default_factory=VolumeAffinity)
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"


class VolumeStatus(View):
    phase: str = "Available"


class PersistentVolume(View):
    metadata: StorageMeta
    spec: VolumeSpec = Field(default_factory=VolumeSpec)
    status: VolumeStatus = Field(default_factory=VolumeStatus)


class TopologyValues(View):
    key: str
    values: list[str] = Field(min_length=1)


class Topology(View):
    match_label_expressions: list[TopologyValues] = Field(default_factory=list)


class StorageClass(View):
    metadata: StorageMeta
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: list[Topology] = Field(default_factory=list)


class AttachLimit(View):
    count: Count | None = None


class NodeDriver(View):
    name: str
    allocatable: AttachLimit = Field(default_factory=AttachLimit)
    topology_keys: list[str] = Field(default_factory=list)


class CSINodeSpec(View):
    drivers: list[NodeDriver] = Field(default_factory=list)


class CSINode(View):
    metadata: MemberMeta
    spec: CSINodeSpec = Field(default_factory=CSINodeSpec)


class CSIDriverSpec(View):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(View):
    metadata: MemberMeta
    spec: CSIDriverSpec = Field(default_factory=CSIDriverSpec)


class CSIStorageCapacity(View):
    metadata: MemberMeta
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(View):
    persistent_volume_name: str = ""


class AttachmentSpec(View):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = Field(default_factory=AttachmentSource)


class VolumeAttachment(View):
    metadata: MemberMeta
    spec: AttachmentSpec = Field(default_factory=AttachmentSpec)
