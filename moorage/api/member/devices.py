"""The objects inside a member that offer and claim devices, as `resource.k8s.io/v1` has them."""

from pydantic import Field, StrictBool, StrictInt

from moorage.api.base import Count, Quantity, View
from moorage.api.pod import MemberMeta
from moorage.api.selectors import NodeSelector


class Expression(View):
    expression: str


class DeviceSelector(View):
    cel: Expression


class DeviceClassSpec(View):
    selectors: list[DeviceSelector] = Field(default_factory=list)


class DeviceClass(View):
    metadata: MemberMeta
    spec: DeviceClassSpec = Field(default_factory=DeviceClassSpec)


class DeviceTaint(View):
    effect: str = ""


class DeviceCapacity(View):
    value: Quantity


class Device(View):
    name: str
    attributes: dict[str, dict[str, StrictBool | StrictInt | str]] = Field(default_factory=dict)
    """Each has one value, under the name of its type."""
    capacity: dict[str, DeviceCapacity] = Field(default_factory=dict)
    taints: list[DeviceTaint] = Field(default_factory=list)
    consumes_counters: list[View] = Field(default_factory=list)
    allow_multiple_allocations: bool = False


class Pool(View):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(View):
    driver: str = ""
    pool: Pool = Field(default_factory=Pool)
    node_name: str = ""
    devices: list[Device] = Field(default_factory=list)


class ResourceSlice(View):
    metadata: MemberMeta
    spec: SliceSpec = Field(default_factory=SliceSpec)


class Option(View):
    """One way to meet a request."""

    name: str = ""
    device_class_name: str
    selectors: list[DeviceSelector] = Field(default_factory=list)
    allocation_mode: str = "ExactCount"
    count: Count = 1
    admin_access: bool = False


class DeviceRequest(View):
    name: str
    exactly: Option | None = None
    first_available: list[Option] = Field(default_factory=list)

    @property
    def options(self) -> list[Option]:
        return [self.exactly] if self.exactly else self.first_available


class DeviceConstraint(View):
    requests: list[str] = Field(default_factory=list)
    match_attribute: str = ""


class DeviceClaim(View):
    requests: list[DeviceRequest] = Field(default_factory=list)
    constraints: list[DeviceConstraint] = Field(default_factory=list)


class ClaimSpec(View):
    devices: DeviceClaim = Field(default_factory=DeviceClaim)


class Allocated(View):
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class AllocatedDevices(View):
    results: list[Allocated] = Field(default_factory=list)


class Allocation(View):
    devices: AllocatedDevices = Field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None


class ResourceClaimStatus(View):
    allocation: Allocation | None = None


class ResourceClaim(View):
    metadata: MemberMeta
    spec: ClaimSpec = Field(default_factory=ClaimSpec)
    status: ResourceClaimStatus = Field(default_factory=ResourceClaimStatus)


class TemplateSpec(View):
    spec: ClaimSpec = Field(default_factory=ClaimSpec)


class ResourceClaimTemplate(View):
    metadata: MemberMeta
    spec: TemplateSpec = Field(default_factory=TemplateSpec)
