"""The objects inside a member that offer and claim devices, as `resource.k8s.io/v1` has them."""

from pydantic import Field, StrictBool, StrictInt

from moorage.api.base import Count, Quantities, Quantity, View
from moorage.api.pod import MemberMeta
from moorage.api.selectors import NodeSelector

Attribute = StrictBool | StrictInt | str


class Expression(View):
    expression: str


class DeviceSelector(View):
    cel: Expression


class DeviceClassSpec(View):
    selectors: list[DeviceSelector] = Field(default_factory=list)
    extended_resource_name: str = ""


class DatedMeta(MemberMeta):
    creation_timestamp: str = ""


class DeviceClass(View):
    metadata: DatedMeta
    spec: DeviceClassSpec = Field(default_factory=DeviceClassSpec)


class DeviceTaint(View):
    key: str = ""
    value: str = ""
    effect: str = ""


class DeviceToleration(DeviceTaint):
    operator: str = "Equal"

    def tolerates(self, taint: DeviceTaint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator, self.value) == ("Equal", taint.value)


class TaintedDevices(View):
    driver: str = ""
    pool: str = ""
    device: str = ""


class TaintRuleSpec(View):
    device_selector: TaintedDevices = Field(default_factory=TaintedDevices)
    taint: DeviceTaint = Field(default_factory=DeviceTaint)


class DeviceTaintRule(View):
    metadata: MemberMeta
    spec: TaintRuleSpec = Field(default_factory=TaintRuleSpec)


class ValidRange(View):
    min: Quantity = "0"
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(View):
    default: Quantity | None = None
    valid_values: list[Quantity] = Field(default_factory=list)
    valid_range: ValidRange = Field(default_factory=ValidRange)


class DeviceCapacity(View):
    value: Quantity
    request_policy: RequestPolicy = Field(default_factory=RequestPolicy)


class CounterSet(View):
    name: str = ""
    counters: dict[str, DeviceCapacity] = Field(default_factory=dict)


class Consumption(View):
    counter_set: str = ""
    counters: dict[str, DeviceCapacity] = Field(default_factory=dict)


class Device(View):
    name: str
    attributes: dict[str, dict[str, Attribute | list[Attribute]]] = Field(default_factory=dict)
    """Each has one value, under the name of its type."""
    capacity: dict[str, DeviceCapacity] = Field(default_factory=dict)
    taints: list[DeviceTaint] = Field(default_factory=list)
    consumes_counters: list[Consumption] = Field(default_factory=list)
    allow_multiple_allocations: bool = False
    node_name: str = ""
    """In a slice that names no node."""


class Pool(View):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(View):
    driver: str = ""
    pool: Pool = Field(default_factory=Pool)
    node_name: str = ""
    devices: list[Device] = Field(default_factory=list)
    shared_counters: list[CounterSet] = Field(default_factory=list)


class ResourceSlice(View):
    metadata: MemberMeta
    spec: SliceSpec = Field(default_factory=SliceSpec)


class CapacityRequests(View):
    requests: Quantities = Field(default_factory=dict)


class Option(View):
    """One way to meet a request."""

    name: str = ""
    device_class_name: str
    selectors: list[DeviceSelector] = Field(default_factory=list)
    allocation_mode: str = "ExactCount"
    count: Count = 1
    admin_access: bool = False
    tolerations: list[DeviceToleration] = Field(default_factory=list)
    capacity: CapacityRequests = Field(default_factory=CapacityRequests)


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
    distinct_attribute: str = ""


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
    consumed_capacity: Quantities | None = None
    share_id: str = Field(default="", alias="shareID")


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
