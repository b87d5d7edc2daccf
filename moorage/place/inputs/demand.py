"""What a binding needs room for, and the units that its room is counted in."""

from collections.abc import Iterable, Mapping

from moorage.api.binding import DISPATCHED, Binding, ReplicaRequirements
from moorage.api.kinds.table import kind_of
from moorage.api.pod import PodTemplate, Topology
from moorage.api.quantity import Amounts, amounts
from moorage.api.workload import Workload
from moorage.estimate.pods.injected import container_names
from moorage.estimate.pods.shape import Demand, Shape, owner_key
from moorage.estimate.pods.size import pod_requests, raised_to
from moorage.place.inputs.in_turn import at_once
from moorage.place.inputs.placement import Span, is_by_cluster, is_one_cluster


def is_divided(binding: Binding) -> bool:
    """Whether targets get numbers of replicas. Everything else goes whole."""
    spec = binding.spec
    return (spec.replicas > 0 or spec.replica_requirements is not None) and len(spec.components) < 2


def is_multi_component(binding: Binding) -> bool:
    return bool(binding.spec.components) and not is_divided(binding)


def is_non_workload(binding: Binding) -> bool:
    return not binding.spec.components and not is_divided(binding)


def is_job(binding: Binding) -> bool:
    """Whether it runs to an end, so that two copies at once would do the work twice."""
    kind = kind_of(binding.spec.resource.api_version, binding.spec.resource.kind)
    return bool(kind and kind.is_job)


def is_set(binding: Binding) -> bool:
    """Whether Karmada too would count whole sets of its components: it asks for one cluster."""
    spreads = binding.spec.placement.spread_constraints if binding.spec.placement else ()
    return is_multi_component(binding) and any(
        is_by_cluster(c) and Span.of(c) == Span(1, 1) for c in spreads
    )


def has_volumes(demand: Demand) -> bool:
    """Whether its pods keep data that outlives them. Only a StatefulSet's claims have a name."""
    return any(
        volume.persistent_volume_claim
        or (volume.ephemeral and volume.ephemeral.volume_claim_template.metadata.name)
        for shape, _ in demand.parts
        for volume in shape.spec.volumes
    )


def demand_of(binding: Binding, workload: Workload | None) -> Demand | None:
    """What each unit of it takes, or `None` if it runs no pods."""
    return demand_as_sized(binding, sized(binding, workload))


def sized(binding: Binding, workload: Workload | None) -> Workload | None:
    """The workload, with each request of its template raised to the binding's if that is larger."""
    requirements = binding.spec.replica_requirements
    if workload is None or (template := workload.template) is None or requirements is None:
        return workload
    raised = _raised(template, amounts(requirements.resource_request))
    return workload if raised is template else workload.with_template(raised)


def demand_as_sized(binding: Binding, workload: Workload | None) -> Demand | None:
    """As `demand_of`, for a workload whose requests are final."""
    if not is_divided(binding):
        return _whole_set(binding, workload)
    return _replica(binding, workload) if binding.spec.replicas else None


def without_requests(binding: Binding) -> Demand:
    """What Karmada ranks by for components that it does not count as a set."""
    return _replica(binding, None)


def estimated_demand(binding: Binding, workload: Workload | None) -> Demand:
    """What `moorage estimate` counts for a sized workload, even one that runs no pods now."""
    counts_sets = binding.spec.components or not (workload and workload.template)
    whole = _whole_set(binding, workload) if counts_sets and not is_divided(binding) else None
    return whole or _replica(binding, workload)


def _whole_set(binding: Binding, workload: Workload | None) -> Demand | None:
    """The pods that each target of an undivided binding gets. Its workload knows them best."""
    if workload and workload.components:
        names = {n for c in workload.components for n in container_names(c.template.spec)}
        parts = [
            (_shape(binding, workload, template, names - container_names(template.spec)), pods)
            for pods, template in at_once(workload.components)
        ]
    else:
        parts = [
            (_bare(binding, c.replica_requirements), c.replicas) for c in binding.spec.components
        ]
    return Demand(tuple(parts), is_set=True) if parts else None


def units(binding: Binding, targets: Mapping[str, int]) -> dict[str, int]:
    """Units of its demand by cluster: replicas, or 1 for a workload that is placed whole."""
    if is_divided(binding):
        return {name: replicas for name, replicas in targets.items() if replicas}
    return dict.fromkeys(targets, 1)


def named_by(binding: Binding) -> Workload:
    """Enough of an absent workload for a policy to select it by kind or name."""
    resource = binding.spec.resource
    metadata = {"name": resource.name, "namespace": resource.namespace or binding.namespace}
    named = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return Workload.parse(named)


def _replica(binding: Binding, workload: Workload | None) -> Demand:
    if workload and (template := workload.template or _largest(workload)):
        return Demand.replica(_shape(binding, workload, template))
    return Demand.replica(_bare(binding, binding.spec.replica_requirements))


def _shape(
    binding: Binding, workload: Workload, template: PodTemplate, siblings: Iterable[str] = ()
) -> Shape:
    kind = kind_of(workload.api_version, workload.kind)
    if DISPATCHED in binding.metadata.annotations:
        spec = template.spec.model_copy(update={"dispatched": True})
        template = template.model_copy(update={"spec": spec})
    return Shape.from_template(
        workload.metadata.namespace or _namespace(binding),
        _kept_together(binding, template),
        owner=owner_of(binding),
        # A bare Pod is charged to `count/pods` as any pod is.
        resource=kind and kind.kind != "Pod" and kind.resource,
        siblings=sorted(siblings),
    )


def _kept_together(binding: Binding, template: PodTemplate) -> PodTemplate:
    """A submitted job with affinity to itself is given a domain, which its pods are then sent to.

    Karmada passes no domain on, so under the bridge the one with least room must be assumed.
    """
    spec, labels = template.spec, template.metadata.labels
    rules = spec.affinity.pod_affinity if spec.affinity else None
    if not (rules and is_job(binding) and is_one_cluster(binding.spec.placement)):
        return template
    keys = {
        term.topology_key
        for term in rules.required
        if term.label_selector and term.label_selector.matches(labels)
    }
    if binding.is_bridged or spec.topology or len(keys) != 1:
        return template
    spec = spec.model_copy(update={"topology": Topology(key=min(keys), required=True)})
    return template.model_copy(update={"spec": spec})


def _bare(binding: Binding, requirements: ReplicaRequirements | None) -> Shape:
    return Shape.from_requirements(_namespace(binding), requirements)


def _largest(workload: Workload) -> PodTemplate | None:
    """A binding may divide pods that differ. Room for this one is room for any of them."""
    sizes = [(pod_requests(c.template.spec), c.template) for c in workload.components]
    if not sizes:
        return None
    most = {resource: max(s.get(resource, 0) for s, _ in sizes) for s, _ in sizes for resource in s}
    _, template = max(sizes, key=lambda pair: len(pair[0].items() & most.items()))
    return _raised(template, most)


def _raised(template: PodTemplate, least: Amounts) -> PodTemplate:
    spec = raised_to(template.spec, least)
    return template if spec is template.spec else template.model_copy(update={"spec": spec})


def _namespace(binding: Binding) -> str:
    return binding.spec.resource.namespace or binding.namespace


def owner_of(binding: Binding) -> str:
    """The key of the workload that its pods belong to."""
    resource = binding.spec.resource
    return owner_key(_namespace(binding), resource.kind, resource.name)
