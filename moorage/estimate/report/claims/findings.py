"""What volumes and devices add to a member's facts, and what is kept of pods and nodes for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b

from moorage.api.claims import VolumeClaimSpec
from moorage.api.meta import DEFAULT_NAMESPACE, join_key
from moorage.api.pod import MemberMeta, Pod
from moorage.api.quantity import Amounts
from moorage.estimate.facts import encode
from moorage.estimate.pods.size import resident_requests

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
    freed_charges: Amounts = field(default_factory=dict)
    """What quotas charge for the claims that go with that pod."""


@dataclass(frozen=True, slots=True)
class NodeLabels:
    labels: Mapping[str, str]
    advertised: frozenset[str]
    """The extended resources of its status."""


@dataclass(frozen=True, slots=True)
class Claimant:
    """A pod that has claims, by their keys."""

    node: str
    volumes: Mapping[str, VolumeClaimSpec | None]
    """Each with the template that it is made from, if any."""
    devices: tuple[tuple[str, str], ...]
    """Each claim, if it has been made yet, and its template, if it has one."""
    extended: Amounts
    """Its requests that devices may serve."""
    extended_claim: str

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
        extended = {name: n for name, n in resident_requests(pod).items() if "/" in name}
        if not (volumes or devices or extended):
            return None
        status = pod.status.extended_resource_claim_status
        claim = key(status.resource_claim_name) if status else ""
        return Claimant(pod.spec.node_name, volumes, devices, extended, claim)

    def headings(self) -> list[tuple[str, str]]:
        return [
            ("on", self.node),
            *(("mounts", claim) for claim in self.volumes),
            *(("uses", claim) for claim, _ in self.devices),
            *[("requests", self.extended_claim)] * bool(self.extended_claim),
        ]


def digest(value: object) -> str:
    return blake2b(encode(value), digest_size=6).hexdigest()


def belongs_to_a_pod(metadata: MemberMeta) -> bool:
    """Such a claim comes and goes with its pod, so no workload names it."""
    return any(owner.kind == "Pod" and owner.controller for owner in metadata.owner_references)
