"""What the manifests ask to have placed: each binding, given or derived, with its workload."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from moorage.api.binding import FINISHED, Binding
from moorage.api.errors import InvalidInput
from moorage.api.kinds.table import kind_of
from moorage.api.kinds.unlisted import why_unsized
from moorage.api.policies.propagation import Policy
from moorage.api.workload import Workload
from moorage.cli.reading.files import located
from moorage.cli.reading.manifests import Entry, Manifests, resource_key
from moorage.cli.render.terminal import warn
from moorage.estimate.pods.shape import Demand
from moorage.place.decision import Rules
from moorage.place.inputs.demand import estimated_demand, is_divided, named_by, sized
from moorage.place.inputs.derive import (
    Policies,
    derive_binding,
    inherit_annotations,
    is_skipped,
    is_valid_name,
    workload_namespace,
)
from moorage.place.inputs.options import options_of
from moorage.place.inputs.priority_classes import under_classes
from moorage.place.inputs.variants import variants_of
from moorage.place.steps.ask import minds_room
from moorage.schedule.snapshot import Snapshot

Work = tuple[Binding, Workload | None]

_UNCHECKED = (
    'it goes to its clusters whether or not its pods fit; add moorage/strict: "true", '
    "or divide it by dynamic weight or Aggregated"
)


def work_in(manifests: Manifests, rules: Rules) -> list[Work]:
    """Every binding, validated in full. Workloads that get none are reported on stderr."""
    policies = Policies(manifests.policies.values())
    work: dict[str, Entry[Work]] = {}
    for entry in (*_given(manifests, policies), *_derived(manifests, policies)):
        binding, workload = entry.value
        with located(entry.where):
            if earlier := work.get(binding.key):
                raise InvalidInput(f"its binding {binding.key} also comes from {earlier.where}")
            options = options_of(binding, workload, rules)
        undivided = workload and workload.components and not is_divided(binding)
        if undivided and not minds_room(binding, options):
            warn(f"{entry.where}: {_UNCHECKED}")
        work[binding.key] = entry
    return [_with_its_end(*entry.value) for entry in work.values()]


def keys_in(manifests: Manifests, rules: Rules) -> list[str]:
    """The bindings that `apply` makes of the files, or with no policy that `submit` does."""
    if manifests.policies.present or manifests.bindings.present:
        return [binding.key for binding, _ in work_in(manifests, rules)]
    keys = []
    for key, entry in manifests.workloads.present.items():
        if key in manifests.generated:
            warn(f"{entry.where}: each run has a name of its own, so delete it by -l or by name")
        elif key in manifests.pod_runners:
            keys.append(derive_binding(entry.value).key)
    return keys


def _with_its_end(binding: Binding, workload: Workload | None) -> Work:
    """An export holds jobs that are over. As workers do, `plan` is to leave those alone."""
    if workload and workload.finished and not binding.is_finished:
        data, end = binding.to_dict(), workload.moorage_end
        conditions = data.setdefault("status", {}).setdefault("conditions", [])
        conditions.append({"type": FINISHED, "status": "True", **(end.to_dict() if end else {})})
        return Binding.parse(data), workload
    return binding, workload


@dataclass(frozen=True, slots=True)
class Counted:
    """What a binding or a workload asks of each cluster, whatever its placement."""

    namespace: str
    name: str
    units: int
    demands: Mapping[str, Demand]
    notes: Mapping[str, tuple[str, ...]]


def counted_in(manifests: Manifests, snapshot: Snapshot) -> list[Counted]:
    """Every binding, and every other workload that runs pods. It needs no policy."""
    work = [(b.metadata.name, b, _workload_of(b, manifests)) for b in manifests.bindings.values()]
    for key, entry in _unbound_workloads(manifests).items():
        if entry.value.template or entry.value.components:
            work.append((entry.value.metadata.name, derive_binding(entry.value), entry.value))
        elif key in manifests.pod_runners:
            warn(f"{entry.where}: {_why_uncounted(entry.value)}")
    if not work:
        warn("the input holds no binding, and no workload with a pod template")
    counted, fleet = [], snapshot.fleet
    for name, binding, workload in work:
        changed = variants_of(
            binding, workload, fleet.clusters, fleet, snapshot.member, estimated_demand
        )
        demands = dict.fromkeys(fleet.clusters, estimated_demand(binding, sized(binding, workload)))
        units = binding.spec.replicas if is_divided(binding) else 1
        counted.append(
            Counted(binding.namespace, name, units, demands | changed.demands, changed.notes)
        )
    return counted


def _workload_of(binding: Binding, manifests: Manifests) -> Workload | None:
    entry = manifests.workloads.present.get(_workload_key(binding))
    return entry.value if entry else None


def _unbound_workloads(manifests: Manifests) -> dict[str, Entry[Workload]]:
    """The workloads that no binding in the manifests refers to."""
    bound = {_workload_key(binding) for binding in manifests.bindings.values()}
    return {key: entry for key, entry in manifests.workloads.present.items() if key not in bound}


def _workload_key(binding: Binding) -> str:
    resource = binding.spec.resource
    namespace = resource.namespace or binding.namespace
    return resource_key(resource.api_version, resource.kind, namespace, resource.name)


def _given(manifests: Manifests, policies: Policies) -> Iterator[Entry[Work]]:
    for entry in manifests.bindings.present.values():
        workload = _workload_of(entry.value, manifests)
        subject = workload or named_by(entry.value)
        if policy := policies.claiming(subject):
            subject = inherit_annotations(subject, policy.metadata.annotations)
        binding = under_classes(entry.value, workload, manifests.priorities)
        yield Entry((binding, subject if subject.metadata.annotations else workload), entry.where)


def _derived(manifests: Manifests, policies: Policies) -> Iterator[Entry[Work]]:
    unselected = []
    for key, entry in _unbound_workloads(manifests).items():
        policy = policies.claiming(entry.value)
        if policy is None and key in manifests.pod_runners:
            why = _why_unselected(entry.value, manifests.policies.values())
            warn(f"{entry.where}: no policy selects it, so it is not placed{why}")
        elif policy is None:
            unselected.append(f"{entry.value.kind} {entry.value.metadata.name}")
        elif is_skipped(entry.value):
            warn(f"{entry.where}: Karmada propagates nothing from its namespace, so it is left out")
        else:
            counted = entry.value.components or (entry.value.replicas == 0)
            if not counted and key in manifests.pod_runners:
                warn(f"{entry.where}: {_why_uncounted(entry.value)}")
            yield _derive(entry, policy, manifests)
    if unselected:
        warn(f"no policy selects these, so they are not placed: {', '.join(unselected)}")
    if any(workload.kind == "Node" for workload in manifests.workloads.values()):
        warn("-f does not read a member's nodes; put its file in a folder and give --members DIR")


def _why_uncounted(workload: Workload) -> str:
    if why := why_unsized(workload.api_version, workload.kind, workload.moorage_unlisted_pods):
        return f"its pods are not counted: {why}"
    if kind_of(workload.api_version, workload.kind):
        return "it has no pod template of its own, so its pods are not counted"
    return "this kind has no replicas, so its pods are not counted"


def _why_unselected(workload: Workload, policies: list[Policy]) -> str:
    if not policies:
        return "; add a PropagationPolicy to the input"
    # What `helm template` prints often has no namespace, while the policy has one.
    namespace = workload_namespace(workload)
    for policy in (policy for policy in policies if policy.namespace not in ("", namespace)):
        if any(s.precision(workload, policy.namespace) for s in policy.spec.resource_selectors):
            name = policy.metadata.name
            return f"; its namespace is {namespace}, but the policy {name} is in {policy.namespace}"
    return ""


def _derive(entry: Entry[Workload], policy: Policy, manifests: Manifests) -> Entry[Work]:
    where = f"{entry.where}, under {policy.kind} {policy.metadata.name}"
    priority, name = None, ""
    if reference := policy.spec.schedule_priority:
        name = reference.priority_class_name
        if name in manifests.priorities:
            priority = manifests.priorities[name].value
        else:
            warn(f"{where}: PriorityClass {name} is not in the input, so its priority is 0")
    with located(where):
        workload = inherit_annotations(entry.value, policy.metadata.annotations)
        binding = derive_binding(workload, policy, priority)
        binding = under_classes(binding, workload, manifests.priorities, name)
    if not is_valid_name(name := binding.metadata.name):
        warn(f"{where}: {name} is not a valid name for a binding, so Karmada would make none")
    return Entry((binding, workload), where)
