"""How a pod asks for volumes and devices."""

from pydantic import Field

from moorage.api.base import Quantities, View
from moorage.api.selectors import LabelSelector


class VolumeResources(View):
    requests: Quantities = Field(default_factory=dict)


class VolumeClaimSpec(View):
    access_modes: list[str] = Field(default_factory=list)
    resources: VolumeResources = Field(default_factory=VolumeResources)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    """`None` asks for the default class, and an empty name for a volume of no class."""
    volume_mode: str = "Filesystem"
    volume_name: str = ""
    volume_attributes_class_name: str = ""


class ClaimName(View):
    name: str = ""


class VolumeClaimTemplate(View):
    metadata: ClaimName = Field(default_factory=ClaimName)
    """Named only for a StatefulSet, as its claims are before their ordinals: `data-web`."""
    spec: VolumeClaimSpec = Field(default_factory=VolumeClaimSpec)


class Ephemeral(View):
    volume_claim_template: VolumeClaimTemplate = Field(default_factory=VolumeClaimTemplate)


class ExistingClaim(View):
    claim_name: str = ""


class Volume(View):
    name: str = ""
    persistent_volume_claim: ExistingClaim | None = None
    ephemeral: Ephemeral | None = None
    """A claim for each pod. A StatefulSet's claim templates are read as these."""


class PodResourceClaim(View):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class ClaimStatus(View):
    """The claim that was made from a template."""

    name: str = ""
    resource_claim_name: str = ""
