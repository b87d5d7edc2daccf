"""Answers how many more replicas, or sets, a member takes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from moorage.api.binding import DEFAULT_SCHEDULER
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.making import RoomRequest, promise
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.quota_usage import assumption
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.counting import RoomCounter, admit_unit, count_on_nodes
from moorage.estimate.room.wording import explain_pods, explain_sets

_NO_PODS = Limit("NoCapacity", "", "it has no pods, so any member with nodes or a summary takes it")


@dataclass(frozen=True, slots=True)
class Request:
    demand: Demand
    set_aside: tuple[tuple[Demand, int], ...] = ()
    """Units of other work to place, as far as they fit, before counting."""


@dataclass(frozen=True, slots=True)
class Estimate:
    count: int
    limited_by: Limit
    notes: tuple[str, ...] = ()
    """What the count assumes, such as a feature of the pod that is not modelled."""


class Estimator:
    def __init__(self, disabled_plugins: Iterable[str] = ()) -> None:
        self.counter = RoomCounter(disabled_plugins)

    def count(self, member: Member, demand: Demand) -> int:
        """The count that `estimate` gives, without the cost of explaining it."""
        return self.counter.count(member.space, demand)

    def estimate(self, member: Member, request: Request) -> Estimate:
        space = self._after_setting_aside(member.space, request)
        unit = admit_unit(space, request.demand)
        if isinstance(unit, Limit):
            return Estimate(0, unit)
        if unit and not request.demand.is_set:
            count, limit = explain_pods(space, unit[0][0])
        else:
            count = count_on_nodes(space, unit, True)
            limit = explain_sets(space, unit, count) if unit else _NO_PODS
        # Admission comes before scheduling, so a plugin wins a tie.
        opinion = self.counter.opinion(space, unit)
        if opinion and opinion[0] <= count:
            count, limit = opinion
        notes = (note for pod, _ in unit for note in self._notes(space, pod))
        return Estimate(count, limit, tuple(dict.fromkeys(notes)))

    def _after_setting_aside(self, space: FreeRoom, request: Request) -> FreeRoom:
        if request.set_aside:
            space = space.fork()
        for index, (demand, units) in enumerate(request.set_aside):
            claim = RoomRequest(f"/{index}", "", demand, {})
            units = min(units, self.counter.count(space, demand))
            space.set_hold(claim.binding, promise(self.counter, space, claim, 0, units).hold)
        return space

    def _notes(self, space: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
        spec = pod.admitted.spec
        yield from pod.admitted.notes
        if self.counter.holds_quotas:
            quotas = space.inventory.quotas.get(pod.traits.namespace, {}).values()
            yield from filter(None, (assumption(pod.admitted, q.terms.source) for q in quotas))
        if any(volume.persistent_volume_claim or volume.ephemeral for volume in spec.volumes):
            yield "its volumes are not modelled, and may tie it to fewer nodes"
        if spec.resource_claims:
            yield "its dynamic resource claims are not modelled"
        if spec.scheduling_gates:
            yield "its scheduling gates are taken to be lifted"
        if spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
            yield f"scheduler {spec.scheduler_name} is taken to follow kube-scheduler's rules"
        if len(pod.spreads) > 1:
            yield "under several spread constraints, more may fit if the scheduler chooses well"
        if pod.has_rules and space.layout.summary:
            yield "only a summary is known, so host ports and rules about other pods go unchecked"
