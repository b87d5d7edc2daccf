"""The facts about volumes and devices, which the watcher's side writes and their rules read."""

from pydantic import Field

from moorage.api.base import Json, View
from moorage.api.claims import VolumeClaimSpec
from moorage.api.quantity import Amounts, amount
from moorage.api.selectors import NodeSelector

# Facts. Each is followed by a name.
LISTED = "listed/"
"""Present for `volumes`, and for `devices`, where their kinds were read."""
STORAGE_CLASS = "storageclass/"
VOLUME_POOL = "volumepool/"
VOLUME_CLAIM = "volumeclaim/"
RETAINED = "retainedclaims/"
DEVICE_TEMPLATE = "devicetemplate/"
DEVICE_CLAIM = "deviceclaim/"
DEFAULT_CLASS = "defaultclass/storage"
EXTENDED_RESOURCES = "deviceclasses/extended"
"""The class that serves each extended resource."""

# Resources of nodes. The colon keeps them apart from any that Kubernetes has.
ATTACH = "attach:"
VOLUMES = "volumes:"
STORAGE = "storage:"
DEVICES = "devices:"
DEVICE_CLAIMS = "deviceclaims:"

IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"
"""With its name, an extended resource that every class serves."""
IN_ATTRIBUTES_CLASS = " in "
"""Joins a quota's key and a VolumeAttributesClass, for the quotas that have that scope."""

NO_LIMIT = 100_000
"""The attach slots of a node that states no limit, for a driver that has one elsewhere."""


class Stock(View):
    """Volumes that were made ahead, and that differ only in size and place."""

    name: str
    volume_mode: str
    access_modes: list[str]
    labels: dict[str, str]
    """Those that all of them have."""
    sizes: list[int]
    volumes: int
    driver: str


class Supply(View):
    """Where the volumes of a class come from."""

    name: str
    stocks: list[Stock] | None = None
    """`None` if a driver makes them on demand."""
    metered: bool = False
    """Whether the driver reports its capacity."""
    local: bool = False
    """Whether it is counted on nodes, and not in pools."""

    def taken_by(self, claim: VolumeClaimSpec) -> Amounts | None:
        """`None` if no volume would ever do."""
        size = claimed_bytes(claim)
        if self.stocks is None:
            return {STORAGE + self.name: size} if self.metered and size else {}
        if (stock := self.stock_for(claim)) is None:
            return None
        # It takes the smallest that is large enough, which every smaller claim could have had.
        least = min(known for known in stock.sizes if known >= size)
        return {f"{stock.name}>={known}": 1 for known in stock.sizes if known <= least}

    def stock_for(self, claim: VolumeClaimSpec) -> Stock | None:
        suitable = [
            stock
            for stock in self.stocks or ()
            if stock.volume_mode == claim.volume_mode
            and set(stock.access_modes) >= set(claim.access_modes)
            and stock.sizes[-1] >= claimed_bytes(claim)
        ]
        chosen = [s for s in suitable if claim.selector and claim.selector.matches(s.labels)]
        return max(chosen or suitable, key=lambda stock: stock.volumes, default=None)


class KnownClass(View):
    supply: Supply
    waits: bool = False
    """Whether a volume is chosen only once its pod has a node."""
    nodes: NodeSelector | None = None
    limited_by: str = ""
    """Its driver, if nodes limit how many of its volumes they attach."""
    topology_keys: list[str] = Field(default_factory=list)
    pools: list[str] = Field(default_factory=list)


class Pool(View):
    """An account: volumes or capacity that several nodes reach."""

    free: Amounts
    nodes: NodeSelector | None = None
    largest: int | None = None


class KnownClaim(View):
    spec: VolumeClaimSpec
    leaving: bool = False
    lost: bool = False
    """It names a volume that is not known."""
    nodes: NodeSelector | None = None
    selected_node: str = ""
    limited_by: str = ""
    mounted_on: list[str] = Field(default_factory=list)
    free: Amounts | None = None
    """It is an account if only one pod may use it."""


class DeviceNeeds(View):
    """Of a template, or of a claim that pods share."""

    size: Amounts = Field(default_factory=dict)
    """What it takes from a node. Nothing, once it is allocated."""
    rivals: list[str] = Field(default_factory=list)
    """Resources that stand for the same devices, in a way that does not add up."""
    extended: Amounts = Field(default_factory=dict)
    """The most that it takes of the extended resources that the same devices serve."""
    extended_rivals: list[str] = Field(default_factory=list)
    """Those of them with which it does not add up."""
    refusal: str = ""
    unchecked: str = ""
    """The devices that its count leaves out."""
    nodes: NodeSelector | None = None
    charges: Amounts = Field(default_factory=dict)
    free: Amounts | None = None
    """A shared claim is an account of the pods that may yet use it."""


def fact_of(view: View, **more: object) -> Json:
    return view.model_dump(mode="json", exclude_defaults=True) | more


def claimed_bytes(claim: VolumeClaimSpec) -> int:
    return amount("storage", claim.resources.requests.get("storage", "0"))


def class_name(claim: VolumeClaimSpec, default: str) -> str:
    return default if claim.storage_class_name is None else claim.storage_class_name


def volume_charges(claim: VolumeClaimSpec, storage_class: str) -> Amounts:
    charges = {"persistentvolumeclaims": 1, "requests.storage": claimed_bytes(claim)}
    if storage_class:
        charges |= {
            f"{storage_class}.storageclass.storage.k8s.io/{k}": n for k, n in charges.items()
        }
    scope = IN_ATTRIBUTES_CLASS + claim.volume_attributes_class_name
    charges["count/persistentvolumeclaims"] = 1
    return charges | {key + scope: amount for key, amount in charges.items()}


def class_key(device_class: str) -> str:
    """How a quota names its devices."""
    return f"{device_class}.deviceclass.resource.k8s.io/devices"
