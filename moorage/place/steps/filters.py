"""Step 1, filter: the clusters that a binding may go to, and why not to the others."""

from moorage.api.binding import Binding
from moorage.place.decision import Situation
from moorage.place.inputs.screen import Rejection, Screen

# These depend on the binding itself, so they are applied to a screen and are not part of it.
_EVICTED = Rejection("Eviction", "cluster(s) is in the process of eviction")
_APART = Rejection("WorkloadGroups", "cluster(s) hosted a workload of the same anti-affinity group")
_TOGETHER = Rejection("WorkloadGroups", "cluster(s) hosted no workload of the same affinity group")


def admitted(binding: Binding, screen: Screen) -> list[str]:
    """The clusters that pass every filter but that of workload groups, by name."""
    names = list(screen.admitted)
    if staying := screen.only_if_current and screen.only_if_current & binding.targets.keys():
        names = sorted([*names, *staying])
    if evicted := evicted_from(binding):
        names = [name for name in names if name not in evicted]
    return names


def eligible(binding: Binding, screen: Screen, situation: Situation) -> list[str]:
    """The clusters that pass every filter, by name."""
    names = admitted(binding, screen)
    if barred := _barred_by_groups(binding, names, situation):
        return [name for name in names if name not in barred]
    return names


def rejected(binding: Binding, screen: Screen, situation: Situation) -> dict[str, Rejection]:
    """Why each other cluster is out, by name."""
    names = admitted(binding, screen)
    reasons = {name: screen.rejection(name) or _EVICTED for name in screen.clusters.keys() - names}
    reasons |= _barred_by_groups(binding, names, situation)
    return dict(sorted(reasons.items()))


def evicted_from(binding: Binding) -> set[str]:
    tasks = binding.spec.graceful_eviction_tasks
    if not tasks or "ClusterEviction" in binding.disabled_plugins:
        return set()
    return {task.from_cluster for task in tasks}


def _barred_by_groups(
    binding: Binding, names: list[str], situation: Situation
) -> dict[str, Rejection]:
    barred: dict[str, Rejection] = {}
    for kind, group in binding.groups.items():
        peers = situation.groups.get(group, {})
        hosts = {host for key, on in peers.items() if key != binding.key for host in on}
        others = set(names) - binding.targets.keys()
        disabled = binding.disabled_plugins
        if kind == "anti-affinity" and "WorkloadAntiAffinity" not in disabled:
            barred |= dict.fromkeys(others & hosts, _APART)
        elif kind == "affinity" and hosts and "WorkloadAffinity" not in disabled:
            barred |= dict.fromkeys(others - hosts, _TOGETHER)
    return barred
