"""Under the bridge, a binding's old replicas run until its new ones are ready.

Its targets are where it is going, and alone count towards its budget. An annotation has what it
is leaving, and the bridge gives Karmada the two together.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from moorage.api.binding import APPLIED_PLACEMENT, Binding, Overlap, TargetCluster
from moorage.api.kinds.readiness import is_ready, serving
from moorage.api.workload import Workload
from moorage.place.inputs.demand import is_divided, is_job
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import Options
from moorage.place.inputs.placement import Strategy, strategy_of
from moorage.place.steps.ask import is_indivisible, runs_pods
from moorage.place.steps.due import has_failed, is_filtered_out, is_fresh, placement_changed
from moorage.place.steps.filters import evicted_from
from moorage.place.steps.moving import is_drained, may_fail_back
from moorage.place.steps.staying import scaled_down

CALLED_OFF = "its move was called off"


@dataclass(frozen=True, slots=True)
class Mover:
    """One binding's moves."""

    fleet: Fleet
    options: Options
    workload: Workload | None
    size: str
    """The digest of its pods as they now are."""

    def called_off(self, binding: Binding, overlap: Overlap) -> Binding | None:
        """The binding as it stood before, if the move has lost its cause or its destination."""
        overlap = overlap.model_copy(update={"old": self._still_there(binding, overlap.old)})
        if not overlap.leaving(binding.targets):
            return None
        before = _as_before(binding, overlap)
        is_undone = overlap.can_be_undone and not self._has_to_move(before, overlap)
        is_dead_end = not _is_duplicated(binding) and self.fleet.not_ready.intersection(
            _gaining(binding, overlap.old)
        )
        return before if is_undone or is_dead_end else None

    def begun(self, before: Binding, after: Binding, blank: Overlap) -> Overlap | None:
        """The overlap for a decision. `blank` has what the bindings cannot tell."""
        if is_job(before) or (is_indivisible(before, self.options) and not self._runs_pods(before)):
            return None
        if is_divided(after) and not (_is_duplicated(after) or _gaining(after, before.targets)):
            return None
        old, reports = before.targets, {r.cluster_name: r for r in before.status.aggregated_status}
        for name, stays in ((name, after.targets.get(name)) for name in before.targets):
            ready = serving(before.spec.resource, reports[name]) if name in reports else 0
            # Replicas that do not serve are no loss.
            if self._runs_pods(before) and ready <= (stays or 0):
                old[name] = min(old[name], stays or 0)
                if stays is None:
                    del old[name]
        was = {
            "old": old,
            "placement": before.metadata.annotations.get(APPLIED_PLACEMENT, ""),
            "affinity_name": before.status.scheduler_observing_affinity_name,
            "scheduled_at": before.status.last_scheduled_time,
        }
        overlap = blank.model_copy(update=was)
        can_be_undone = self._has_to_move(_as_before(after, overlap), overlap)
        return overlap.model_copy(update={"can_be_undone": can_be_undone})

    def left_of(
        self, binding: Binding, overlap: Overlap, is_in_use: Callable[[str], bool]
    ) -> Overlap | None:
        """`None` once the move is over. What runs no pods stays where it `is_in_use`."""
        old, targets = self._still_there(binding, overlap.old), binding.targets
        if not self._runs_pods(binding):
            old = {name: has for name, has in old.items() if name in targets or is_in_use(name)}
        elif self._has_arrived(binding, old):
            return None
        overlap = overlap.model_copy(update={"old": old})
        return overlap if overlap.leaving(targets) else None

    def awaited(self, binding: Binding, old: Mapping[str, int]) -> list[str]:
        """The targets that are not ready yet."""
        gaining, targets = _gaining(binding, old), binding.targets
        if is_divided(binding) and not _is_duplicated(binding):
            return [name for name in gaining if not self._is_ready(binding, name)]
        # A dead cluster's copy is not waited for, but some copy must serve.
        live = [name for name in targets if name not in self.fleet.not_ready]
        waiting = [name for name in live if not self._is_ready(binding, name)]
        return list(targets) if waiting == live else [n for n in waiting if n in gaining]

    def _has_arrived(self, binding: Binding, old: Mapping[str, int]) -> bool:
        targets = binding.targets
        if has_failed(binding) and (not targets or sum(targets.values()) < sum(old.values())):
            return False
        return not self.awaited(binding, old)

    def _is_ready(self, binding: Binding, name: str) -> bool:
        workload = self.workload
        replicas = binding.targets[name] or (workload and workload.replicas) or 1
        generation = workload.metadata.generation if workload else 0
        return any(
            report.cluster_name == name
            and is_ready(binding.spec.resource, report, replicas, generation)
            for report in binding.status.aggregated_status
        )

    def _still_there(self, binding: Binding, old: Mapping[str, int]) -> dict[str, int]:
        """Replicas in a cluster that is dead, has evicted them or is being deleted are let go."""
        fleet, targets = self.fleet, binding.targets
        gone = fleet.not_ready | evicted_from(binding) | set(filter(fleet.is_leaving, old))
        kept = {name: has for name, has in old.items() if name not in gone}
        kept |= {name: min(old[name], targets[name]) for name in gone & old.keys() & targets.keys()}
        return scaled_down(binding, kept, fleet.not_ready)

    def _has_to_move(self, before: Binding, overlap: Overlap) -> bool:
        return (
            placement_changed(before)
            or is_fresh(before)
            or overlap.size not in ("", self.size)
            or is_drained(before, self.fleet)
            or is_filtered_out(before, self.fleet)
            or (overlap.is_failback and may_fail_back(before, self.fleet, self.options))
        )

    def _runs_pods(self, binding: Binding) -> bool:
        return runs_pods(binding, self.options)


def _is_duplicated(binding: Binding) -> bool:
    return strategy_of(binding.spec.placement) is Strategy.DUPLICATED


def _gaining(binding: Binding, old: Mapping[str, int]) -> list[str]:
    nothing = 0 if is_divided(binding) else -1
    return [name for name, has in binding.targets.items() if has > old.get(name, nothing)]


def _as_before(binding: Binding, overlap: Overlap) -> Binding:
    binding = binding.with_overlap(None)
    annotations = binding.metadata.annotations | {APPLIED_PLACEMENT: overlap.placement}
    clusters = [TargetCluster(name=name, replicas=has) for name, has in overlap.old.items()]
    status = {
        "scheduler_observing_affinity_name": overlap.affinity_name,
        "last_scheduled_time": overlap.scheduled_at,
    }
    changes = {
        "metadata": binding.metadata.model_copy(update={"annotations": annotations}),
        "spec": binding.spec.model_copy(update={"clusters": clusters}),
        "status": binding.status.model_copy(update=status),
    }
    return binding.model_copy(update=changes)
