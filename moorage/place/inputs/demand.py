"""What a binding needs room for, and the units that its room is counted in."""

from collections.abc import Mapping

from moorage.api.binding import Binding
from moorage.api.quantity import amounts
from moorage.api.workload import Workload
from moorage.estimate.pods.shape import Demand, Shape, owner_key
from moorage.estimate.pods.size import raised_to
from moorage.place.inputs.placement import Span, is_by_cluster


def is_divided(binding: Binding) -> bool:
    """Whether targets get numbers of replicas. Everything else goes whole."""
    spec = binding.spec
    return (spec.replicas > 0 or spec.replica_requirements is not None) and len(spec.components) < 2


def is_multi_component(binding: Binding) -> bool:
    return bool(binding.spec.components) and not is_divided(binding)


def is_non_workload(binding: Binding) -> bool:
    return not binding.spec.components and not is_divided(binding)


def is_set(binding: Binding, strict: bool = False) -> bool:
    """Whether room is counted in whole sets of its components.

    Karmada does so only for a binding that asks for just one cluster.
    """
    spreads = binding.spec.placement.spread_constraints if binding.spec.placement else ()
    return is_multi_component(binding) and (
        strict or any(is_by_cluster(c) and Span.of(c) == Span(1, 1) for c in spreads)
    )


def demand_of(binding: Binding, workload: Workload | None, strict: bool = False) -> Demand | None:
    """What to estimate before deciding, or `None` if it runs no pods."""
    return demand_as_sized(binding, sized(binding, workload), strict)


def sized(binding: Binding, workload: Workload | None) -> Workload | None:
    """The workload, with each request of its template raised to the binding's if that is larger."""
    requirements = binding.spec.replica_requirements
    if workload is None or workload.spec.template is None or requirements is None:
        return workload
    template = workload.spec.template
    pod = raised_to(template.spec, amounts(requirements.resource_request))
    if pod is template.spec:
        return workload
    spec = workload.spec.model_copy(update={"template": template.model_copy(update={"spec": pod})})
    return workload.model_copy(update={"spec": spec})


def demand_as_sized(binding: Binding, workload: Workload | None, strict: bool) -> Demand | None:
    """As `demand_of`, for a workload whose requests are final."""
    if is_divided(binding):
        return _replica(binding, workload) if binding.spec.replicas else None
    if is_set(binding, strict):
        return _set(binding)
    # Karmada ranks the other multi-component workloads without their components' requests.
    return _replica(binding, None) if binding.spec.components else None


def estimated_demand(binding: Binding, workload: Workload | None) -> Demand:
    """What `moorage estimate` counts, whatever the placement."""
    return _set(binding) if binding.spec.components else _replica(binding, sized(binding, workload))


def units(binding: Binding, targets: Mapping[str, int]) -> dict[str, int]:
    """Units of its demand by cluster: replicas, or 1 for a workload that is placed whole."""
    if is_divided(binding):
        return {name: replicas for name, replicas in targets.items() if replicas}
    return dict.fromkeys(targets, 1) if binding.spec.components else {}


def named_by(binding: Binding) -> Workload:
    """Enough of an absent workload for a policy to select it by kind or name."""
    resource = binding.spec.resource
    metadata = {"name": resource.name, "namespace": resource.namespace or binding.namespace}
    named = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return Workload.parse(named)


def _replica(binding: Binding, workload: Workload | None) -> Demand:
    namespace = _quota_namespace(binding)
    if workload is not None and workload.spec.template is not None:
        namespace = workload.metadata.namespace or namespace
        return Demand.replica(Shape.from_template(namespace, workload.spec.template))
    return Demand.replica(Shape.from_requirements(namespace, binding.spec.replica_requirements))


def _set(binding: Binding) -> Demand:
    namespace = _quota_namespace(binding)
    parts = tuple(
        (Shape.from_requirements(namespace, component.replica_requirements), component.replicas)
        for component in binding.spec.components
    )
    return Demand(parts, is_set=True)


def _quota_namespace(binding: Binding) -> str:
    return binding.spec.resource.namespace or binding.namespace


def owner_of(binding: Binding) -> str:
    """The key of the workload that its pods belong to."""
    resource = binding.spec.resource
    return owner_key(resource.namespace or binding.namespace, resource.kind, resource.name)
