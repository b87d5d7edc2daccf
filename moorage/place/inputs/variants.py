"""What a workload asks of each cluster, given that member's runtimes and the override policies."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import orjson

from moorage.api.binding import Binding
from moorage.api.kinds.table import kind_of
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.api.workload import Workload
from moorage.estimate.facts import encode
from moorage.estimate.holds.held_member import Member
from moorage.estimate.pods.shape import Demand
from moorage.place.inputs.demand import demand_as_sized
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.overrides import Overridden


def may_vary(binding: Binding, fleet: Fleet) -> bool:
    kind = kind_of(binding.spec.resource.api_version, binding.spec.resource.kind)
    return bool(fleet.overrides.policies or (kind and kind.reader == "trainer"))


def variants_of(
    binding: Binding,
    workload: Workload | None,
    clusters: Iterable[str],
    fleet: Fleet,
    member: Callable[[str], Member],
    size: Callable[[Binding, Workload], Demand | None] = demand_as_sized,
) -> Overridden:
    """The clusters in which it needs something other than `demand_of` says."""
    if workload is None or (runtime := workload.runtime) is None:
        return fleet.overrides.demands(binding, workload, clusters, size)
    key, alike = runtime.key(workload.metadata.namespace or DEFAULT_NAMESPACE), defaultdict(list)
    for name in clusters:
        alike[encode(member(name).facts.get(key))].append(name)
    found = Overridden()
    for text, names in alike.items():
        fact, variant = orjson.loads(text), workload
        if fact is not None:
            variant = workload.with_runtime(fact.get("spec", {}))
            if demand := size(binding, variant):
                found.demands.update(dict.fromkeys(names, demand))
        elif not workload.has_runtime:
            note = f"{runtime.kind} {runtime.name} is not known, so only what the job states counts"
            found.notes.update(dict.fromkeys(names, (note,)))
        patched = fleet.overrides.demands(binding, variant, names, size)
        found.demands.update(patched.demands)
        found.notes.update({n: found.notes.get(n, ()) + more for n, more in patched.notes.items()})
    return found
