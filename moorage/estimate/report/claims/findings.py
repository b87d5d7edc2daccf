"""What volumes and devices add to a member's facts, and what is kept of pods and nodes for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b

from moorage.api.claims import VolumeClaimSpec
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.pod import MemberMeta, Pod
from moorage.api.quantity import Amounts
from moorage.estimate.facts import encode

ALL = "*"
"""The heading of the objects that are read as a whole."""


@dataclass(frozen=True, slots=True)
class Findings:
    facts: Mapping[str, object] = field(default_factory=dict)
    allocatable: Amounts = field(default_factory=dict)
    """Further resources of the node that is reported on."""
    free: Amounts = field(default_factory=dict)
    charges: Amounts = field(default_factory=dict)
    """What quotas charge for the object that is reported on, by their keys."""
    claimed: Amounts = field(default_factory=dict)
    """What the pod that is reported on gives back to its node when it goes."""


@dataclass(frozen=True, slots=True)
class NodeLabels:
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Claimant:
    """A pod that has claims, by their keys."""

    node: str
    volumes: Mapping[str, VolumeClaimSpec | None]
    """Each with the template that it is made from, if any."""
    devices: tuple[tuple[str, str], ...]
    """Each claim, if it has been made yet, and its template, if it has one."""

    @staticmethod
    def of(pod: Pod) -> "Claimant | None":
        def key(name: str) -> str:
            return name and join_key(pod.metadata.namespace or DEFAULT_NAMESPACE, name)

        volumes: dict[str, VolumeClaimSpec | None] = {}
        for volume in pod.spec.volumes:
            if volume.ephemeral:
                template = volume.ephemeral.volume_claim_template
                volumes[key(f"{pod.metadata.name}-{volume.name}")] = template.spec
            elif volume.persistent_volume_claim:
                volumes[key(volume.persistent_volume_claim.claim_name)] = None
        made = {s.name: s.resource_claim_name for s in pod.status.resource_claim_statuses}
        devices = tuple(
            (
                key(claim.resource_claim_name or made.get(claim.name, "")),
                key(claim.resource_claim_template_name),
            )
            for claim in pod.spec.resource_claims
        )
        return Claimant(pod.spec.node_name, volumes, devices) if volumes or devices else None

    def headings(self) -> list[tuple[str, str]]:
        return [
            ("on", self.node),
            *(("mounts", claim) for claim in self.volumes),
            *(("uses", claim) for claim, _ in self.devices),
        ]


def digest(value: object) -> str:
    return blake2b(encode(value), digest_size=6).hexdigest()


def belongs_to_a_pod(metadata: MemberMeta) -> bool:
    """Such a claim comes and goes with its pod, so no workload names it."""
    return any(owner.kind == "Pod" and owner.controller for owner in metadata.owner_references)
